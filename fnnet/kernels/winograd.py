"""Winograd convolution: fewer multiplications, and nothing but matrix products.

The map is cut into tiles. The tiles and the filters are evaluated at a grid of points (see `toom_cook`), where
convolution is a plain product, and summing that over channels is one matmul for each point. A 6×6 tile of a 3×3
convolution takes 64 products instead of 324. All three transforms are linear, so backward is their transposes.

Transformed values are several times the size of the originals. So they are made for a band of tile rows and a block of
points at a time, used while they are in the cache, and made again in backward instead of being kept.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from fnnet.core.shapes import Array
from fnnet.kernels.products import by_group, by_tap, column_sums, flat, inner, staggered, tall, wide
from fnnet.kernels.recording import Recorder, Recording, empty, replay
from fnnet.kernels.tiles import at_points, collect, spread
from fnnet.kernels.tiling import blocks, tilings
from fnnet.kernels.windows import Convolution


def _multiplier(r: Recorder, job: Convolution, taps: Array) -> Callable[[Array, Array], None]:
    """(values, out): at each point, out = values @ the filters' values there. `taps` is (kh * kw, in, groups * out)."""
    parts = blocks(job, r.dtype)

    @lru_cache(maxsize=1)  # a single block serves all bands
    def filters(block: int) -> Array:
        transform = parts[block][1]
        evaluated = staggered(r, (len(transform), *taps.shape[1:]))
        wide(r, transform, flat(taps), flat(evaluated))
        return evaluated

    def multiply(values: Array, out: Array) -> None:
        for block, (points, _) in enumerate(parts):
            tall(r, *(by_group(array, job.groups) for array in (values[points], filters(block), out[points])))

    return multiply


@lru_cache(maxsize=256)
def _forward(job: Convolution, dtype: np.dtype) -> Recording:
    r = Recorder(dtype, job.shape, job.filters_shape, (job.channels,), job.out_shape)
    (x, filters, bias, out), (batch, depth) = r.arguments, job.shape[2:]
    multiply = _multiplier(r, job, by_tap(filters))
    for of_x, of_out in tilings(job, dtype):
        inputs, products = r.blank(at_points(of_x, batch, depth)), r.blank(at_points(of_out, batch, job.channels))
        spread(r, of_x, x, inputs)
        multiply(inputs, products)
        r.call(np.add, products[0], bias, products[0])  # the first point reaches every pixel of its tile with weight 1
        collect(r, of_out, products, out)
    return r.finish()


@lru_cache(maxsize=256)
def _backward(job: Convolution, dtype: np.dtype, wants_dx: bool) -> Recording:
    r = Recorder(dtype, job.shape, job.filters_shape, job.out_shape, job.shape, job.filters_shape, (job.channels,))
    (x, filters, dout, dx, dfilters, dbias), (batch, depth) = r.arguments, job.shape[2:]
    taps, dtaps = by_tap(filters), by_tap(dfilters)
    transposed = r.blank((len(taps), job.channels // job.groups, depth))
    multiply = _multiplier(r, job, transposed)
    for band, (of_x, of_out) in enumerate(tilings(job, dtype)):
        inputs, dproducts = r.blank(at_points(of_x, batch, depth)), r.blank(at_points(of_out, batch, job.channels))
        spread(r, of_out, dout, dproducts)
        column_sums(r, dproducts[0], dbias, adds=band > 0)
        spread(r, of_x, x, inputs)
        for points, transform in blocks(job, dtype):
            dvalues = staggered(r, (len(transform), *taps.shape[1:]))
            inner(r, *(by_group(array, job.groups) for array in (inputs[points], dproducts[points], dvalues)))
            wide(r, transform.T, flat(dvalues), flat(dtaps), adds=band > 0 or points.start > 0)
        if wants_dx:
            if band == 0:
                r.call(np.copyto, by_group(transposed, job.groups), by_group(taps, job.groups).mT)
            multiply(dproducts, dinputs := r.blank(inputs.shape))
            collect(r, of_x, dinputs, dx)
    return r.finish()


def arranged(job: Convolution, x: Array) -> Array:
    """(H, W, N, C) maps with any strides, as `forward` and `backward` read them."""
    return np.ascontiguousarray(x)


def forward(job: Convolution, filters: Array, bias: Array, x: Array) -> Array:
    """Contiguous (kh, kw, C / groups, O) filters on (H, W, N, C) maps -> (H', W', N, O)."""
    out = empty(job.out_shape, x.dtype)
    replay(_forward(job, x.dtype), x, filters, bias, out)
    return out


def backward(job: Convolution, filters: Array, x: Array, dout: Array, wants_dx: bool) -> tuple[Array, Array, Array]:
    """The gradients by x (blank unless wanted), the filters and the bias."""
    dx, dfilters, dbias = empty(job.shape, x.dtype), empty(filters.shape, x.dtype), np.empty(job.channels, x.dtype)
    replay(_backward(job, x.dtype, wants_dx), x, filters, dout, dx, dfilters, dbias)
    return dx, dfilters, dbias
