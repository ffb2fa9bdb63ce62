"""Inference and evaluation, which hold no caches."""

from collections.abc import Mapping
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np
from toolz import groupby, valmap

from fnnet.core import Array, Op, arrays, map_arrays
from fnnet.core.checks import Size, at_least, checked, pair, require
from fnnet.core.shapes import rows_of
from fnnet.core.walk import trace
from fnnet.data import Dataset, to_float
from fnnet.execution.shards import for_inference, infer, map_shards
from fnnet.execution.threads import parallel_map, steady
from fnnet.metrics import Tally, ensemble, tally
from fnnet.ops.center_crop import margins
from fnnet.trees import FrozenDict, dtype_of, read_only


def _in_c_order(out: Any) -> Any:
    return read_only(map_arrays(np.ascontiguousarray, out))


def _over_shards(function: Any, x: Any, workers: int | None) -> Any:
    if workers is not None:
        at_least(1, workers=workers)
    if isinstance(x, tuple) or not x.ndim:
        counts = {np.shape(array)[:1] for array in arrays(x)}
        require(len(counts) == 1 and () not in counts, "expected arrays with a row for each sample, and equally many")
    return _in_c_order(map_shards(function, x, workers))


@checked
def apply(model: Op, params: Mapping, x: np.ndarray | tuple, *, workers: int | None = None) -> Any:
    """The model's output at inference, for any number of float images."""
    return _over_shards(partial(infer, model, params), x, workers)


@checked
def predict(
    model: Op, params: Mapping, images: np.ndarray | tuple, *, ten_crop: Size | None = None, workers: int | None = None
) -> Any:
    """`apply` for the images of a data set: bytes are converted a shard at a time.

    With `ten_crop`, the logits are those of the mean prediction over `ten_crops` of that size.
    """
    dtype = dtype_of(params)

    def run(shard: Any) -> Any:
        x = to_float(shard, dtype)
        if ten_crop is None:
            return infer(model, params, x)
        return ensemble([infer(model, params, view) for view in ten_crops(x, ten_crop)])

    return _over_shards(run, images, workers)


def ten_crops(x: Array, size: Size) -> list[Array]:
    """AlexNet's views of each image: its four corners and its centre, and the mirror of each."""
    height, width = pair("size", size)
    rows, columns = margins((height, width), x.shape[1:])
    corners = [*product((0, rows), (0, columns)), (rows // 2, columns // 2)]
    crops = [x[:, :, top : top + height, left : left + width] for top, left in corners]
    return crops + [crop[..., ::-1] for crop in crops]


@checked
def evaluate(model: Op, loss: Op, params: Mapping, data: Dataset, *, workers: int | None = None) -> Tally:
    """The `loss`, `error` and `accuracy` on a whole data set.

    A mean or a weighted mean is put together from those of the shards. Any other loss is given all outputs at once.
    """
    require(len(data), "the data set is empty")
    at_least(1, workers=workers)
    dtype = dtype_of(params)

    def score(out: Any, targets: Any) -> Tally:
        with steady():
            return tally(loss, loss.forward({}, (out, targets))[0], out, targets)

    def of_shard(rows: slice) -> tuple[Tally, float]:
        out, targets = infer(model, params, to_float(rows_of(data.images, rows), dtype)), rows_of(data.labels, rows)
        return score(out, targets), loss.divisor(out, targets) if loss.divisor else rows.stop - rows.start

    if not (loss.is_mean or loss.divisor):
        return score(predict(model, params, data.images, workers=workers), data.labels)
    parts, divisors = zip(*parallel_map(of_shard, for_inference(arrays(data.images)[0].shape), workers), strict=True)
    mean = sum(part.loss * (divisor or 1) for part, divisor in zip(parts, divisors, strict=True)) / (sum(divisors) or 1)
    return reduce(Tally.plus, parts)._replace(total_loss=mean * len(data))


@checked
def activations(model: Op, params: Mapping, x: np.ndarray | tuple) -> FrozenDict:
    """Each layer's output at inference, by its dotted name. A layer that runs several times gives a tuple of them."""
    outputs = groupby(lambda call: call[0].name, trace(model, params, x))
    each = {name: calls[0][1] if len(calls) == 1 else tuple(out for _, out in calls) for name, calls in outputs.items()}
    return FrozenDict(valmap(_in_c_order, each))
