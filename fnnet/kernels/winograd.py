"""Winograd convolution: fewer multiplications, and nothing but matrix products.

The map is cut into tiles. The tiles and the filters are evaluated at a grid of points (see `toom_cook`), where
convolution is a plain product, and summing that over channels is one matmul for each point. A 6×6 tile of a 3×3
convolution takes 64 products instead of 324. All three transforms are linear, so backward is their transposes.

Transformed values are several times the size of the originals. So they are made for a band of tile rows and a block of
points at a time, and used while they are in the cache. Backward makes them again, but for inputs few enough to keep.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from fnnet.core import Array, Shape
from fnnet.kernels.products import (
    by_group,
    column_sums,
    flat,
    matmul_by_columns,
    matmul_by_rows,
    outputs_by_group,
    staggered,
    sum_of_products,
)
from fnnet.kernels.recording import Recorder, Recording, empty, replay
from fnnet.kernels.sizes import Sizes
from fnnet.kernels.transforms import Tiling, from_points, points_shape, to_points
from fnnet.kernels.winograd_plan import blocks, tilings

KEPT = 1 << 20  # the most values of transformed input that are kept for backward


@lru_cache(maxsize=256)
def _arranging(sizes: Sizes, dtype: np.dtype) -> tuple[Recording | None, Shape]:
    """The calls that transform the input once and for all, if it is kept, and the shape that `arranged` gives."""
    bands = [of_x for of_x, _ in tilings(sizes, dtype)]
    shape = len(bands), max(math.prod(points_shape(of_x, *sizes.shape[2:])) for of_x in bands)
    if math.prod(shape) > KEPT:
        return None, sizes.shape
    recorder = Recorder(dtype, sizes.shape, shape)
    x, kept = recorder.arguments
    for band, of_x in enumerate(bands):
        to_points(recorder, of_x, x, _inputs(recorder, sizes, kept, band, of_x))
    return recorder.finish(), shape


def _inputs(recorder: Recorder, sizes: Sizes, x: Array, band: int, tiling: Tiling) -> Array:
    """A band of the input at the points, from what `arranged` gave."""
    shape = points_shape(tiling, *sizes.shape[2:])
    if x.ndim == 2:
        return x[band, : math.prod(shape)].reshape(shape)
    to_points(recorder, tiling, x, inputs := recorder.blank(shape))
    return inputs


def _multiplier(recorder: Recorder, sizes: Sizes, filters: Array, is_forward: bool) -> Callable[..., None]:
    """A function (values, out) that, at each point, multiplies the values by the filters' own values there."""
    parts = blocks(sizes, recorder.dtype)

    @lru_cache(maxsize=1)  # a single block serves all bands
    def filters_at(block: int) -> Array:
        transform = parts[block][1]
        if is_forward:
            evaluated = staggered(recorder, (len(transform), sizes.depth, sizes.channels))
            matmul_by_columns(recorder, transform, filters.transpose(1, 2, 0), evaluated.swapaxes(0, 1))
            return by_group(evaluated, sizes.groups)
        evaluated = staggered(recorder, (len(transform), sizes.channels, sizes.depth))
        matmul_by_columns(recorder, transform, filters.reshape(-1, filters.shape[2]).T, flat(evaluated))
        return outputs_by_group(evaluated, sizes.groups)

    def multiply(values: Array, out: Array) -> None:
        for block, (points, _) in enumerate(parts):
            matmul_by_rows(
                recorder, by_group(values[points], sizes.groups), filters_at(block), by_group(out[points], sizes.groups)
            )

    return multiply


@lru_cache(maxsize=256)
def _forward(sizes: Sizes, dtype: np.dtype) -> Recording:
    recorder = Recorder(dtype, _arranging(sizes, dtype)[1], sizes.filters_shape, (sizes.channels,), sizes.out_shape)
    (x, filters, bias, out), batch = recorder.arguments, sizes.shape[2]
    multiply = _multiplier(recorder, sizes, filters, is_forward=True)
    for band, (of_x, of_out) in enumerate(tilings(sizes, dtype)):
        products = recorder.blank(points_shape(of_out, batch, sizes.channels))
        inputs = _inputs(recorder, sizes, x, band, of_x)
        multiply(inputs, products)
        # The first point reaches every pixel of its tile with weight 1, so that is the place to add the bias.
        recorder.call(np.add, products[0], bias, products[0])
        from_points(recorder, of_out, products, out)
    return recorder.finish()


@lru_cache(maxsize=256)
def _backward(sizes: Sizes, dtype: np.dtype, needs_dx: bool) -> Recording:
    gradients = sizes.shape, sizes.filters_shape, (sizes.channels,)
    recorder = Recorder(dtype, _arranging(sizes, dtype)[1], sizes.filters_shape, sizes.out_shape, *gradients)
    (x, filters, dout, dx, dfilters, dbias), batch = recorder.arguments, sizes.shape[2]
    multiply = _multiplier(recorder, sizes, filters, is_forward=False)
    for band, (of_x, of_out) in enumerate(tilings(sizes, dtype)):
        dproducts = recorder.blank(points_shape(of_out, batch, sizes.channels))
        to_points(recorder, of_out, dout, dproducts)
        column_sums(recorder, dproducts[0], dbias, adds=band > 0)
        inputs = _inputs(recorder, sizes, x, band, of_x)
        for points, transform in blocks(sizes, dtype):
            dvalues = staggered(recorder, (len(transform), sizes.channels, sizes.depth))
            left, right = by_group(dproducts[points], sizes.groups), by_group(inputs[points], sizes.groups)
            sum_of_products(recorder, left, right, outputs_by_group(dvalues, sizes.groups))
            part = recorder.blank(dfilters.shape) if band or points.start else dfilters
            matmul_by_rows(recorder, flat(dvalues).T, transform, part.reshape(-1, transform.shape[1]))
            if part is not dfilters:
                recorder.call(np.add, dfilters, part, dfilters)
        if needs_dx:
            multiply(dproducts, dinputs := recorder.blank(inputs.shape))
            from_points(recorder, of_x, dinputs, dx)
    return recorder.finish()


def arranged(sizes: Sizes, x: Array) -> Array:
    """(H, W, N, C) maps with any strides -> contiguous ones, or a row for each band of their values at the points."""
    recording, shape = _arranging(sizes, x.dtype)
    if recording is None:
        return np.ascontiguousarray(x)
    replay(recording, np.ascontiguousarray(x), kept := empty(shape, x.dtype))
    return kept


def forward(sizes: Sizes, filters: Array, bias: Array, x: Array) -> Array:
    """Filters, and maps as `arranged`, -> (H', W', N, O)."""
    out = empty(sizes.out_shape, x.dtype)
    replay(_forward(sizes, x.dtype), x, filters, bias, out)
    return out


def backward(sizes: Sizes, filters: Array, x: Array, dout: Array, needs_dx: bool) -> tuple[Array, Array, Array]:
    """The gradients by x (blank unless wanted), the filters and the bias."""
    dx, dfilters, dbias = (
        empty(sizes.shape, x.dtype),
        empty(sizes.filters_shape, x.dtype),
        np.empty(sizes.channels, x.dtype),
    )
    replay(_backward(sizes, x.dtype, needs_dx), x, filters, dout, dx, dfilters, dbias)
    return dx, dfilters, dbias
