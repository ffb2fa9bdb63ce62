"""One training step, as a pure function (state, batch) -> state."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fnnet.core.checks import at_least, checked
from fnnet.core.errors import DivergedError
from fnnet.core.op import Op, Params
from fnnet.core.shapes import Shapes, arrays
from fnnet.core.walk import trace
from fnnet.data import as_batch
from fnnet.execution.shards import Sharded
from fnnet.execution.threads import one_blas_thread
from fnnet.keys import Key, key
from fnnet.metrics import Tally, tally
from fnnet.optim import Optimizer
from fnnet.trees import Tree


class TrainState(NamedTuple):
    """All that a step needs of the past. `tally` adds up the steps so far, and `loss` is that of the last one."""

    params: Params
    opt_state: Tree
    key: Key
    step: int = 0
    tally: Tally = Tally()
    loss: float | None = None


def _backpropagate(model: Any, loss: Op, params: Params, x: Any, targets: Any, key: Any) -> tuple[Any, ...]:
    """Forward through the model and the loss, and back through both: (loss, gradients, output, the model's cache)."""
    out, cache = model.forward(params, x, key=key)
    value, loss_cache = loss.forward({}, (out, targets))
    dout = loss.backward(loss_cache, 1.0).x
    return value, model.param_grads(cache, dout), out, cache


@checked
def loss_and_grads(model: Op, loss: Op, params: Mapping, batch: Any, *, key: Key | None = None) -> tuple[Any, Params]:
    """The loss on a batch of (inputs, targets), and its gradient by each parameter. A key means training."""
    value, grads, _, _ = _backpropagate(model, loss, params, *as_batch(*batch), key)
    return value, grads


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
) -> Callable[[TrainState, Any], TrainState]:
    """The function to fold over (inputs, targets) batches: `loss_and_grads`, and then the optimizer's update.

    `augment(key, batch) -> batch` may change inputs and targets together, as `mixup` does. It gets a new key each step.
    Each batch is cut into `shards`, which run on up to `workers` threads. Shards change the bits; workers never do.
    """
    at_least(1, shards=shards, workers=workers)
    return partial(_step, Sharded(model, shards, workers), loss, optimizer, augment)


def _step(sharded: Sharded, loss: Op, optimizer: Optimizer, augment: Any, state: TrainState, batch: Any) -> TrainState:
    x, targets = as_batch(*(augment(state.key.derive("augment", state.step), batch) if augment else batch))
    with one_blas_thread, np.errstate(all="ignore"):
        value, grads, out, shards = _backpropagate(
            sharded, loss, state.params, x, targets, state.key.derive(state.step)
        )
        if not np.isfinite(value):
            raise DivergedError(f"the loss became {value} at step {state.step + 1}{_culprit(sharded.model, state, x)}")
        params, opt_state = optimizer.step(state.params, state.opt_state, *grads, workers=sharded.workers)
        params = sharded.model.track(params, *(cache for _, cache in shards))
        totals = state.tally.plus(tally(loss, value, out, targets))
    return TrainState(params, opt_state, state.key, state.step + 1, totals, float(value))


def _culprit(model: Op, state: TrainState, x: Any) -> str:
    """Names the first place whose values are not all finite."""
    outputs = [(f"layer {layer.name or layer.op.kind}", out) for layer, out in trace(model, state.params, x)]
    places = (name for name, out in [("the input", x), *outputs] if not all(np.isfinite(a).all() for a in arrays(out)))
    return next((f", first in {name}" for name in places), "")
