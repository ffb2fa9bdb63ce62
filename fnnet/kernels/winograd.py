"""Winograd convolution: fewer multiplications, and nothing but matrix products.

The map is cut into tiles. The tiles and the filters are evaluated at a grid of points (see `toom_cook`), where
convolution is a plain product, and summing that over channels is one matmul for each point. A 6×6 tile of a 3×3
convolution takes 64 products instead of 324. All three transforms are linear, so backward is their transposes.

Transformed values are several times the size of the originals. So they are made for a band of tile rows and a block of
points at a time, used while they are in the cache, and made again in backward instead of being kept.
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import product

import numpy as np

from fnnet.kernels.products import LONGEST_SUM, by_group, by_tap, column_sums, flat, inner, staggered, tall, wide
from fnnet.kernels.recording import Recorder, Recording, empty, replay
from fnnet.kernels.tiles import Axis, Tiling, at_points, collect, spread
from fnnet.kernels.toom_cook import MOST_POINTS, Matrices, growth, matrices
from fnnet.kernels.windows import Convolution, Window, bands
from fnnet.layout import Array, Pair
from fnnet.trees import read_only

LONGEST_KERNEL = 5
CACHED = 1 << 19  # values in a band of tiles or a block of filters, if the two limits below allow
FEWEST_POINTS = 16  # in a block
FEWEST_ROWS = 64  # tiles * N in a band, so that transforming the filters for it pays; with more channels, as many
MOVE, CALLS = 24, 1e6  # in multiply-adds: moving a value through a transform, and the fixed cost of the many calls
MOST_ERROR = 1.1e-5  # relative, in norm, as `_error` estimates it


def fits(window: Window) -> bool:
    """Whether this kernel can do the convolution at all."""
    axes = zip(window.kernel, window.stride, strict=True)
    return window.dilation == (1, 1) and all(stride <= taps <= LONGEST_KERNEL * stride for taps, stride in axes)


def cost(job: Convolution, tile: Pair | None = None) -> float:
    """An estimate of the time, in multiply-adds."""
    (_, _, batch, channels), tile = job.out_shape, tile or _best_tile(job)
    down, across = _points(job, tile)
    samples, pairs = math.prod(_counts(job, tile)) * batch, job.depth * channels
    transforms = (down + across) * job.shape[3] + MOVE * channels
    return down * across * (samples * (pairs + transforms) + MOVE * pairs) + CALLS


def _error(job: Convolution, tile: Pair) -> float:
    """An estimate for float32. It grows with the terms that a product sums; the constants are fitted."""
    rows = _band_height(job, tile) * _counts(job, tile)[1] * job.shape[2]
    terms = max(job.depth, job.channels // job.groups, min(rows, LONGEST_SUM))
    return math.prod(map(growth, tile, job.window.kernel, job.window.stride)) * 1.5e-8 * math.sqrt(40 + terms)


@lru_cache(maxsize=256)
def _best_tile(job: Convolution) -> Pair:
    """The cheapest tile that is exact enough. It is as long as the overlap, so that only neighbours share pixels."""
    longest = (-(-taps // stride) for taps, stride in zip(job.window.kernel, job.window.stride, strict=True))
    rows, columns = (range(max(2, taps - 1), MOST_POINTS - taps + 2) for taps in longest)
    return min(product(rows, columns), key=lambda tile: (max(MOST_ERROR, _error(job, tile)), cost(job, tile)))


def _points(job: Convolution, tile: Pair) -> list[int]:
    return [(tile[axis] - 1) * job.window.stride[axis] + job.window.kernel[axis] for axis in (0, 1)]


def _counts(job: Convolution, tile: Pair) -> list[int]:
    return [-(-job.out_shape[axis] // tile[axis]) for axis in (0, 1)]


def _band_height(job: Convolution, tile: Pair) -> int:
    """The most tile rows in a band."""
    (down, across), (_, _, batch, inputs) = _counts(job, tile), job.shape
    fit = CACHED // (math.prod(_points(job, tile)) * across * batch * max(inputs, job.channels))
    return min(down, max(fit, -(-max(FEWEST_ROWS, min(job.depth, job.channels)) // (across * batch))))


def _axes(job: Convolution) -> list[Matrices]:
    return list(map(matrices, _best_tile(job), job.window.kernel, job.window.stride))


def _bands(job: Convolution, dtype: np.dtype) -> Iterator[tuple[Tiling, Tiling]]:
    """For each band of tile rows, the tilings of its input and its output."""
    tile, axes, (_, stride, padding, _) = _best_tile(job), _axes(job), job.window
    down, across = counts = _counts(job, tile)
    for rows in bands(down, _band_height(job, tile)):
        tiles = (range(down)[rows], range(across))
        yield (
            tuple(
                Axis(axes[i].inputs.astype(dtype), tiles[i], counts[i], tile[i] * stride[i], padding[i]) for i in (0, 1)
            ),
            tuple(Axis(axes[i].outputs.astype(dtype), tiles[i], counts[i], tile[i], 0) for i in (0, 1)),
        )


def _blocks(job: Convolution, dtype: np.dtype) -> list[tuple[slice, Array]]:
    """Each block of points, and the matrix that evaluates a filter's kh * kw taps at them."""
    transform = read_only(np.kron(*(axis.filters for axis in _axes(job))).astype(dtype))
    most = max(FEWEST_POINTS, CACHED // (job.depth * job.channels))
    return [(points, transform[points]) for points in bands(len(transform), most)]


def _multiplier(r: Recorder, job: Convolution, taps: Array) -> Callable[[Array, Array], None]:
    """(values, out): at each point, out = values @ the filters' values there. `taps` is (kh * kw, in, groups * out)."""
    blocks = _blocks(job, r.dtype)

    @lru_cache(maxsize=1)  # a single block serves all bands
    def filters(block: int) -> Array:
        transform = blocks[block][1]
        evaluated = staggered(r, (len(transform), *taps.shape[1:]))
        wide(r, transform, flat(taps), flat(evaluated))
        return evaluated

    def multiply(values: Array, out: Array) -> None:
        for block, (points, _) in enumerate(blocks):
            tall(r, *(by_group(array, job.groups) for array in (values[points], filters(block), out[points])))

    return multiply


@lru_cache(maxsize=256)
def _forward(job: Convolution, dtype: np.dtype) -> Recording:
    r = Recorder(dtype, job.shape, job.filters_shape, (job.channels,), job.out_shape)
    (x, filters, bias, out), (batch, depth) = r.arguments, job.shape[2:]
    multiply = _multiplier(r, job, by_tap(filters))
    for of_x, of_out in _bands(job, dtype):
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
    for band, (of_x, of_out) in enumerate(_bands(job, dtype)):
        inputs, dproducts = r.blank(at_points(of_x, batch, depth)), r.blank(at_points(of_out, batch, job.channels))
        spread(r, of_out, dout, dproducts)
        column_sums(r, dproducts[0], dbias, adds=band > 0)
        spread(r, of_x, x, inputs)
        for points, transform in _blocks(job, dtype):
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
