"""Inference and evaluation: in shards of a bounded size, on threads, holding no caches."""

from collections.abc import Callable, Mapping
from functools import reduce
from itertools import product

import numpy as np

from fnnet.core.checks import Size, at_least, checked, pair, require
from fnnet.core.op import Op, run_layer, walk
from fnnet.core.shapes import Array
from fnnet.data import Dataset, to_float
from fnnet.execution.shards import for_inference
from fnnet.execution.threads import parallel_map
from fnnet.metrics import Tally, ensemble, tally
from fnnet.ops.center_crop import margins
from fnnet.trees import dtype_of, read_only

SMALL = 1 << 12  # values in an input whose caches are not worth dropping


def _output(model: Op, params: Mapping, x: Array) -> Array:
    return model.forward(params, x)[0] if x.size <= SMALL else walk(model, params, run_layer, x)


def _over_shards(function: Callable[[Array], Array], x: Array, workers: int | None) -> Array:
    if workers is not None:
        at_least(1, workers=workers)
    parts = parallel_map(lambda rows: function(x[rows]), for_inference(x.shape), workers)
    return read_only(parts[0] if len(parts) == 1 else np.concatenate(parts))


@checked
def apply(model: Op, params: Mapping, x: np.ndarray, *, workers: int | None = None) -> Array:
    """The model's output at inference, for any number of float images."""
    return _over_shards(lambda part: _output(model, params, part), x, workers)


@checked
def predict(
    model: Op, params: Mapping, images: np.ndarray, *, ten_crop: Size | None = None, workers: int | None = None
) -> Array:
    """`apply` for the images of a data set: bytes are converted a shard at a time.

    With `ten_crop`, the logits are those of the mean prediction over `ten_crops` of that size.
    """
    dtype = dtype_of(params)

    def run(part: Array) -> Array:
        x = to_float(part, dtype)
        if ten_crop is None:
            return _output(model, params, x)
        return ensemble([_output(model, params, view) for view in ten_crops(x, ten_crop)])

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
    """The `loss`, `error` and `accuracy` on a data set, as a fold over its shards."""
    require(len(data), "the data set is empty")
    dtype = dtype_of(params)

    def run(rows: slice) -> Tally:
        out = _output(model, params, to_float(data.images[rows], dtype))
        return tally(loss.forward({}, (out, data.labels[rows]))[0], out, data.labels[rows])

    return reduce(Tally.plus, parallel_map(run, for_inference(data.images.shape), workers))
