"""One training step, as a pure function (state, batch) -> state."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fnnet.core.checks import at_least, checked, require
from fnnet.core.errors import DivergedError
from fnnet.core.moments import pooled_cache
from fnnet.core.op import Cache, Layer, Op, Params, run_layer, walk
from fnnet.core.shapes import Array, Shape
from fnnet.execution.shards import for_training
from fnnet.execution.threads import parallel_map
from fnnet.keys import Key, key
from fnnet.metrics import Tally, tally
from fnnet.optim import Optimizer
from fnnet.trees import Tree


class TrainState(NamedTuple):
    """All that a step needs of the past. `tally` adds up the loss and mistakes of the steps so far."""

    params: Params
    opt_state: Tree
    key: Key
    step: int = 0
    tally: Tally = Tally()


class _Shard(NamedTuple):
    grads: Params
    tally: Tally
    statistics: Cache


@checked
def initial_state(
    model: Op, optimizer: Optimizer, shape: Shape, *, seed: int, dtype: DTypeLike = np.float32
) -> TrainState:
    """The state before the first step, for inputs of `shape`, which leaves the batch axis out."""
    params, _ = model.init(key(seed).derive("init"), shape, dtype)
    return TrainState(params, optimizer.init(params), key(seed).derive("step"))


@checked
def train_step(
    model: Op, loss: Op, optimizer: Optimizer, *, shards: int | None = None, workers: int | None = None
) -> Callable[[TrainState, Any], TrainState]:
    """The function to fold over (images, labels) batches.

    Each batch is cut into `shards`, which run on up to `workers` threads. Shards change the bits; workers never do.
    """
    at_least(1, shards=1 if shards is None else shards, workers=1 if workers is None else workers)
    return partial(_step, model, loss, optimizer, shards, workers)


def _step(
    model: Op, loss: Op, optimizer: Optimizer, shards: int | None, workers: int | None, state: TrainState, batch: Any
) -> TrainState:
    images, labels = map(np.asarray, batch)
    require(len(images) == len(labels), f"the batch has {len(images)} images but {len(labels)} labels")

    def run(numbered: tuple[int, slice]) -> _Shard:
        index, rows = numbered
        out, cache = model.forward(state.params, images[rows], key=state.key.derive(state.step, index))
        value, loss_cache = loss.forward({}, (out, labels[rows]))
        if not np.isfinite(value):
            raise _diverged(model, state, images[rows], value)
        dout, _ = loss.backward(loss_cache, len(out) / len(images))
        return _Shard(model.param_grads(cache, dout), tally(value, out, labels[rows]), pooled_cache(model, [cache]))

    done = parallel_map(run, list(enumerate(for_training(images.shape, shards))), workers)
    params, opt_state = optimizer.step(state.params, state.opt_state, *(shard.grads for shard in done), workers=workers)
    if model.track:
        params = model.track(params, pooled_cache(model, [shard.statistics for shard in done]))
    totals = reduce(Tally.plus, (shard.tally for shard in done), state.tally)
    return TrainState(params, opt_state, state.key, state.step + 1, totals)


def _diverged(model: Op, state: TrainState, images: Array, value: np.floating) -> DivergedError:
    """Finds the first place that is not finite."""
    culprits = [] if np.isfinite(images).all() else ["the input"]

    def visit(layer: Layer, x: Array) -> Array:
        out = run_layer(layer, x)
        culprits.extend([] if np.isfinite(out).all() else [f"layer {layer.name or layer.op.kind}"])
        return out

    walk(model, state.params, visit, images)
    place = f", first in {culprits[0]}" if culprits else ""
    return DivergedError(f"the loss became {value} at step {state.step + 1}{place}")
