"""Cuts a batch into shards, and runs them on threads. Only shapes and settings decide the cut, so the bits repeat."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from toolz import concat, mapcat, partition_all

from fnnet.core import Op, Params
from fnnet.core.contract import Cache, is_statistic
from fnnet.core.shapes import Shape, arrays, map_arrays, rows_of
from fnnet.core.statistics import Measurement, measurements
from fnnet.core.walk import run_layer, walk
from fnnet.execution.deferred import deferring
from fnnet.execution.replays import replayed
from fnnet.execution.threads import parallel_map
from fnnet.keys import Key
from fnnet.training.backpropagation import backpropagate
from fnnet.trees import leaves

MOST_IN_TRAINING = 128
MOST_IN_INFERENCE = 64
VALUES_IN_INFERENCE = 1 << 21
SHARDS_IN_A_CHUNK = 16


def _slices(shape: Shape, shards: int) -> list[slice]:
    samples, fewest = shape[0], 8 if math.prod(shape[1:]) < 1 << 14 else 2  # fewer are not worth a thread
    shards = max(1, min(shards, samples // fewest))
    return [slice(samples * shard // shards, samples * (shard + 1) // shards) for shard in range(shards)]


def for_training(shape: Shape, shards: int | None = None) -> list[slice]:
    """By default two shards, or as many pairs as keep each to 128 samples. A small batch gets fewer.

    >>> [len(for_training((samples, 1, 28, 28))) for samples in (10, 128, 512)]
    [1, 2, 4]
    """
    return _slices(shape, shards or 2 * math.ceil(shape[0] / (2 * MOST_IN_TRAINING)))


def for_inference(shape: Shape) -> list[slice]:
    """Shards of a bounded size, so that memory does not grow with the number of samples."""
    most = max(2, min(MOST_IN_INFERENCE, VALUES_IN_INFERENCE // max(1, math.prod(shape[1:]))))
    return _slices(shape, 2 * math.ceil(shape[0] / (2 * most)))


def chunks(x: Any) -> list[slice]:
    """Parts of a data set whose outputs fit in memory at once: up to 1,024 samples, and fewer of large ones."""
    return [
        slice(run[0].start, run[-1].stop) for run in partition_all(SHARDS_IN_A_CHUNK, for_inference(arrays(x)[0].shape))
    ]


def _joined(*parts: np.ndarray) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _infer(model: Op, params: Params, x: Any, key: None) -> Any:
    return walk(model, params, run_layer, x)


def infer(model: Op, params: Params, x: Any) -> Any:
    """The model's output for one shard, at inference. Unlike `forward`, this keeps no caches."""
    return replayed(_infer, (model,), params, (x,), None)


def map_shards(function: Callable[[Any], Any], x: Any, workers: int | None) -> Any:
    """`function(x)` at inference, a shard at a time."""
    shards = for_inference(arrays(x)[0].shape)
    if len(shards) == 1:
        return map_arrays(np.ndarray.copy, parallel_map(function, [x], workers)[0])  # it may be a view of x
    return map_arrays(_joined, *parallel_map(lambda rows: function(rows_of(x, rows)), shards, workers))


class Pass(NamedTuple):
    """What a batch gives, forward and back. The gradients are a tree for each shard, and the optimizer adds them up."""

    loss: float
    grads: list[Params]
    out: Any
    seen: list[Measurement]


def _shard(model: Op, loss: Op, params: Params, batch: Any, share: float, key: Key) -> tuple:
    value, grads, out, cache = backpropagate(model, loss, params, batch, key, share)
    return value, grads, out, measurements(cache) if any(map(is_statistic, leaves(params))) else []


def backpropagate_in_shards(
    shards: int | None, workers: int | None, model: Op, loss: Op, params: Params, batch: Any, key: Key
) -> Pass:
    """`backpropagate` on threads. A mean over samples is a weighted mean over shards, so these are independent."""
    shape = arrays(batch)[0].shape
    slices = for_training(shape, shards)
    if not loss.is_mean:
        value, grads, out, caches = backpropagate(_Together(model, slices, workers), loss, params, batch, key)
        return Pass(float(value), grads, out, list(mapcat(measurements, caches)))
    ops = deferring(model), loss

    def run(index: int) -> tuple:
        rows = slices[index]
        share = (rows.stop - rows.start) / shape[0]
        value, *rest = replayed(_shard, ops, params, (rows_of(batch, rows), share), key.derive(index))
        return share * float(value), *rest

    values, trees, outs, seen = zip(*parallel_map(run, range(len(slices)), workers), strict=True)
    return Pass(sum(values), list(trees), map_arrays(_joined, *outs), list(concat(seen)))


class _Together(NamedTuple):
    """Stands in for the model under any other loss. The shards meet halfway, so that the loss sees the whole batch."""

    model: Op
    slices: list[slice]
    workers: int | None

    def forward(self, params: Params, x: Any, *, key: Key) -> tuple[Any, tuple[Cache, ...]]:
        def run(index: int) -> tuple[Any, Cache]:
            return self.model.forward(params, rows_of(x, self.slices[index]), key=key.derive(index))

        outs, caches = zip(*parallel_map(run, range(len(self.slices)), self.workers), strict=True)
        return map_arrays(_joined, *outs), caches

    def param_grads(self, caches: tuple[Cache, ...], dout: Any) -> list[Params]:
        def run(index: int) -> Params:
            return self.model.param_grads(caches[index], rows_of(dout, self.slices[index]))

        return parallel_map(run, range(len(self.slices)), self.workers)
