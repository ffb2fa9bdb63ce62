"""One training step, as a pure function (state, batch) -> state."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fnnet.core import DivergedError, Op, Params, Shapes, arrays
from fnnet.core.checks import at_least, checked
from fnnet.core.statistics import tracked
from fnnet.core.walk import trace
from fnnet.data import as_batch
from fnnet.display import as_call, keywords
from fnnet.execution.shards import backpropagate_in_shards
from fnnet.execution.threads import steady
from fnnet.keys import Key, key
from fnnet.metrics import Tally, tally
from fnnet.optim import Optimizer
from fnnet.training import norms
from fnnet.trees import Tree


class TrainState(NamedTuple):
    """All that a step needs of the past. `tally` adds up the steps so far, and what follows it is of the last one."""

    params: Params
    opt_state: Tree
    key: Key
    step: int = 0
    tally: Tally = Tally()
    loss: float | None = None
    grad_norms: Mapping[str, float] | None = None

    def __repr__(self) -> str:
        return as_call("TrainState", (f"{field}," for field in keywords(self._asdict())))


@checked
def initial_state(
    model: Op, optimizer: Optimizer, shape: Shapes, *, seed: int, dtype: DTypeLike = np.float32
) -> TrainState:
    """The state before the first step, for inputs of `shape`, which leaves the batch axis out."""
    params, _ = model.init(key(seed).derive("init"), shape, dtype)
    return TrainState(params, optimizer.init(params), key(seed).derive("step"))


@checked
def train_step(
    model: Op,
    loss: Op,
    optimizer: Optimizer,
    *,
    augment: Callable | None = None,
    shards: int | None = None,
    workers: int | None = None,
    grad_norms: bool = False,
) -> Callable[[TrainState, Any], TrainState]:
    """The function to fold over (inputs, targets) batches: `loss_and_grads`, and then the optimizer's update.

    `augment(key, batch) -> batch` may change inputs and targets together, as `mixup` does. It gets a new key each step.
    Each batch is cut into `shards`, which run on up to `workers` threads. Shards change the bits; workers never do.
    With `grad_norms`, the state holds the norm of each layer's gradient, as it was before the optimizer saw it.
    """
    at_least(1, shards=shards, workers=workers)
    return partial(_step, model, loss, optimizer, augment, shards, workers, grad_norms)


def _step(
    model: Op, loss: Op, optimizer: Optimizer, augment: Any, shards: Any, workers: Any, with_norms: bool,
    state: TrainState, batch: Any,
) -> TrainState:  # fmt: skip
    batch = as_batch(*(augment(state.key.derive("augment", state.step), batch) if augment else batch))
    key = state.key.derive(state.step)
    with steady(workers):
        value, grads, out, seen = backpropagate_in_shards(shards, workers, model, loss, state.params, batch, key)
        if not math.isfinite(value):
            raise DivergedError(
                f"the loss became {value} at step {state.step + 1}{_culprit(model, state, batch.images)}"
            )
        params, opt_state = optimizer.step(state.params, state.opt_state, *grads)
        totals = state.tally.plus(tally(loss, value, out, batch.labels))
        sizes = norms.grad_norms(model, *grads) if with_norms else None
        return TrainState(tracked(params, seen), opt_state, state.key, state.step + 1, totals, value, sizes)


def _culprit(model: Op, state: TrainState, x: Any) -> str:
    """Names the first place whose values are not all finite."""
    outputs = [(f"layer {layer.name or layer.op.kind}", out) for layer, out in trace(model, state.params, x)]
    places = (name for name, out in [("the input", x), *outputs] if not all(np.isfinite(a).all() for a in arrays(out)))
    return next((f", first in {name}" for name in places), "")
