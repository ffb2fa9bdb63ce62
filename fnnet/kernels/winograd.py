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
from fnnet.kernels import winograd_depthwise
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
from fnnet.kernels.recording import Recorder, Recording, results
from fnnet.kernels.sizes import Sizes
from fnnet.kernels.transforms import Tiling, from_points, points_shape, to_points
from fnnet.kernels.winograd_plan import blocks, tilings

KEPT = 1 << 19  # the most values of transformed input that are kept for backward


@lru_cache(maxsize=256)
def _kept_shape(sizes: Sizes) -> Shape | None:
    """A row for each band of the input at the points, or None if that is too much to keep."""
    values = [math.prod(points_shape(of_x, *sizes.shape[2:])) for of_x, _ in tilings(sizes, np.dtype(float))]
    return (len(values), max(values)) if len(values) * max(values) <= KEPT else None


def _band(sizes: Sizes, kept: Array, band: int, tiling: Tiling) -> Array:
    shape = points_shape(tiling, *sizes.shape[2:])
    return kept[band, : math.prod(shape)].reshape(shape)


def _multiplier(recorder: Recorder, sizes: Sizes, filters: Array, is_forward: bool) -> Callable[..., None]:
    """A function (values, out) that, at each point, multiplies the values by the filters' own values there."""
    parts = blocks(sizes, recorder.dtype)
    if sizes.is_depthwise:
        return winograd_depthwise.multiplier(recorder, sizes, filters, parts[0][1])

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
        for block, (points, _) in enumerate(recorder.apart(parts)):
            matmul_by_rows(
                recorder, by_group(values[points], sizes.groups), filters_at(block), by_group(out[points], sizes.groups)
            )

    if len(parts) == 1:
        filters_at(0)
    return multiply


def _filter_gradient(recorder: Recorder, sizes: Sizes, dproducts: Array, inputs: Array) -> Array:
    """The gradient by the filters' values at some points: (points, O, C / groups)."""
    if sizes.is_depthwise:
        return winograd_depthwise.filter_gradient(recorder, dproducts, inputs)
    dvalues = staggered(recorder, (len(inputs), sizes.channels, sizes.depth))
    left, right = by_group(dproducts, sizes.groups), by_group(inputs, sizes.groups)
    sum_of_products(recorder, left, right, outputs_by_group(dvalues, sizes.groups))
    return dvalues


@lru_cache(maxsize=256)
def _forward(sizes: Sizes, dtype: np.dtype) -> Recording:
    keeps = _kept_shape(sizes)
    recorder = Recorder(dtype, sizes.shape, sizes.filters_shape, (sizes.channels,), sizes.out_shape, keeps or (0,))
    (x, filters, bias, out, kept), batch = recorder.arguments, sizes.shape[2]
    multiply = _multiplier(recorder, sizes, filters, is_forward=True)
    for band, (of_x, of_out) in enumerate(recorder.apart(list(tilings(sizes, dtype)))):
        inputs = _band(sizes, kept, band, of_x) if keeps else recorder.blank(points_shape(of_x, *sizes.shape[2:]))
        to_points(recorder, of_x, x, inputs)
        multiply(inputs, products := recorder.blank(points_shape(of_out, batch, sizes.channels)))
        if sizes.has_bias:  # the first point reaches every pixel of its tile with weight 1, so the bias is added there
            recorder.call(np.add, products[0], bias, products[0])
        from_points(recorder, of_out, products, out)
    return recorder.finish()


@lru_cache(maxsize=256)
def _backward(sizes: Sizes, dtype: np.dtype, x_shape: Shape, needs_dx: bool) -> Recording:
    gradients = sizes.shape, sizes.filters_shape, (sizes.channels,)
    recorder = Recorder(dtype, x_shape, sizes.filters_shape, sizes.out_shape, *gradients)
    (x, filters, dout, dx, dfilters, dbias), batch = recorder.arguments, sizes.shape[2]
    multiply = _multiplier(recorder, sizes, filters, is_forward=False) if needs_dx else None
    for band, (of_x, of_out) in enumerate(recorder.apart(list(tilings(sizes, dtype)))):
        to_points(recorder, of_out, dout, dproducts := recorder.blank(points_shape(of_out, batch, sizes.channels)))
        if sizes.has_bias:
            column_sums(recorder, dproducts[0], dbias, adds=band > 0)
        if x.ndim == 2:
            inputs = _band(sizes, x, band, of_x)
        else:
            to_points(recorder, of_x, x, inputs := recorder.blank(points_shape(of_x, *sizes.shape[2:])))
        for points, transform in recorder.apart(blocks(sizes, dtype)):
            dvalues = _filter_gradient(recorder, sizes, dproducts[points], inputs[points])
            part = recorder.blank(dfilters.shape) if band or points.start else dfilters
            matmul_by_rows(recorder, flat(dvalues).T, transform, part.reshape(-1, transform.shape[1]))
            if part is not dfilters:
                recorder.call(np.add, dfilters, part, dfilters)
        if multiply:
            multiply(dproducts, dinputs := recorder.blank(inputs.shape))
            from_points(recorder, of_x, dinputs, dx)
    return recorder.finish()


def forward(sizes: Sizes, filters: Array, bias: Array | None, x: Array) -> tuple[Array, Array]:
    """(H, W, N, C) maps -> (H', W', N, O), and for backward, the maps or their values at the points."""
    out, kept = results(_forward(sizes, x.dtype), x, filters, bias)
    return out, kept if kept.size else x


def backward(sizes: Sizes, filters: Array, x: Array, dout: Array, needs_dx: bool) -> list[Array]:
    """The gradients by x (blank unless wanted), the filters and the bias."""
    return results(_backward(sizes, x.dtype, x.shape, needs_dx), x, filters, dout)
