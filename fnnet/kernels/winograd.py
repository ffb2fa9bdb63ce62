"""Winograd convolution: fewer multiplications, and nothing but matrix products.

The map is cut into tiles. The tiles and the filters are evaluated at a grid of points (see `toom_cook`), where
convolution is a plain product, and summing that over channels is one matmul for each point. A 6×6 tile of a 3×3
convolution takes 64 products instead of 324. All three transforms are linear, so backward is their transposes.

Transformed values are several times the size of the originals. So they are made for a band of tile rows and a block of
points at a time, used while they are in the cache, and made again in backward instead of being kept.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fnnet.kernels.products import aligned, by_group, empty, inner, staggered, tall, wide
from fnnet.kernels.tiles import Axis, Tiling, collect, spread, tiling
from fnnet.kernels.toom_cook import MOST_ON_BOTH_AXES, MOST_POINTS, matrices
from fnnet.kernels.windows import Convolution, Window, bands
from fnnet.layout import Array, Pair
from fnnet.trees import read_only

LONGEST_KERNEL = 5
CACHED = 1 << 19  # values in a band of tiles or a block of filters, if the two limits below allow
FEWEST_POINTS = 16  # in a block
FEWEST_ROWS = 64  # tiles * N in a band, so that transforming the filters for it pays
MOVE, CALLS = 24, 2e6  # in multiply-adds: moving a value through a transform, and the fixed cost of the many calls


class Plan(NamedTuple):
    """The filter transform in blocks of points, and for each band the tilings of its input and its output."""

    blocks: tuple[tuple[slice, Array], ...]
    bands: tuple[tuple[Tiling, Tiling], ...]


def fits(window: Window) -> bool:
    """Whether this kernel can do the convolution at all."""
    return window.stride == window.dilation == (1, 1) and max(window.kernel) <= LONGEST_KERNEL


def cost(job: Convolution, tile: Pair | None = None) -> float:
    """An estimate of the time, in multiply-adds."""
    (rows, columns, batch, channels), kernel, tile = job.out_shape, job.window.kernel, tile or _best_tile(job)
    points = (tile[0] + kernel[0] - 1) * (tile[1] + kernel[1] - 1)
    samples, pairs = -(-rows // tile[0]) * -(-columns // tile[1]) * batch, job.depth * channels
    return points * (samples * (pairs + MOVE * (job.shape[3] + channels)) + MOVE * pairs) + CALLS


def _best_tile(job: Convolution) -> Pair:
    """The tile that costs least. It is at least as long as the overlap, so that only neighbours share pixels."""
    kernel = job.window.kernel
    rows, columns = (range(max(1, taps - 1), MOST_POINTS - taps + 2) for taps in kernel)
    tiles = [(r, c) for r in rows for c in columns if r + c + sum(kernel) - 2 <= MOST_ON_BOTH_AXES]
    return min(tiles, key=lambda tile: cost(job, tile))


@lru_cache(maxsize=256)
def _plan(job: Convolution, dtype: np.dtype) -> Plan:
    tile, window = _best_tile(job), job.window
    axes = [matrices(tile[axis], window.kernel[axis]) for axis in (0, 1)]
    down, across = (-(-job.out_shape[axis] // tile[axis]) for axis in (0, 1))

    def band(rows: range) -> tuple[Tiling, Tiling]:
        tiles = (rows, range(across))
        inputs = [Axis(axes[i].inputs.astype(dtype), tiles[i], tile[i], window.padding[i]) for i in (0, 1)]
        outputs = [Axis(axes[i].outputs.astype(dtype), tiles[i], tile[i], 0) for i in (0, 1)]
        return tiling(inputs[0], inputs[1], job.shape), tiling(outputs[0], outputs[1], job.out_shape)

    filters = read_only(np.kron(axes[0].filters, axes[1].filters).astype(dtype))
    blocks = bands(len(filters), max(FEWEST_POINTS, CACHED // (job.depth * job.channels)))
    row = across * job.shape[2]
    rows = bands(down, max(CACHED // (len(filters) * row * max(job.shape[3], job.channels)), -(-FEWEST_ROWS // row)))
    return Plan(tuple((block, filters[block]) for block in blocks), tuple(band(range(down)[part]) for part in rows))


def _multiply(plan: Plan, values: Array, taps: Array) -> Array:
    """(points, tiles * N, in) times the filters' values at those points. `taps` is (kh * kw, groups, in, out)."""
    _, groups, depth, channels = taps.shape
    out = empty((*values.shape[:2], groups * channels), values.dtype)
    left, right, result = by_group(values, groups), taps.reshape(len(taps), -1), by_group(out, groups)
    for points, transform in plan.blocks:
        tall(left[points], wide(transform, right).reshape(-1, groups, depth, channels), result[points])
    return out


def _taps(job: Convolution, filters: Array) -> Array:
    return by_group(filters.reshape(-1, job.depth, job.channels), job.groups)


def forward(job: Convolution, filters: Array, bias: Array, x: Array) -> Array:
    """(kh, kw, C / groups, O) filters on (H, W, N, C) maps -> (H', W', N, O)."""
    plan, x, taps = _plan(job, x.dtype), np.ascontiguousarray(x), np.ascontiguousarray(_taps(job, filters))
    out = empty(job.out_shape, x.dtype)
    for of_inputs, of_outputs in plan.bands:
        products = _multiply(plan, spread(of_inputs, x), taps)
        products[0] += bias  # the first point reaches every pixel of its tile with weight 1
        collect(of_outputs, products, out)
    return out


def backward(job: Convolution, filters: Array, x: Array, dout: Array, wants_dx: bool) -> tuple[Array, Array, Array]:
    """The gradients by x (empty unless wanted), the filters and the bias."""
    plan, x, taps = _plan(job, x.dtype), np.ascontiguousarray(x), _taps(job, filters)
    dx, transposed = empty(x.shape if wants_dx else (0,), x.dtype), aligned(taps.mT)
    dtaps = dbias = None
    for of_inputs, of_outputs in plan.bands:
        dproducts = spread(of_outputs, dout)
        dbias = _plus(dbias, np.add.reduce(dproducts[0]))
        left, right = by_group(spread(of_inputs, x), job.groups), by_group(dproducts, job.groups)
        for points, transform in plan.blocks:
            at_points = staggered(len(transform), job.depth * job.channels, x.dtype)
            inner(left[points], right[points], at_points.reshape(-1, *taps.shape[1:]))
            dtaps = _plus(dtaps, wide(transform.T, at_points))
        del left, at_points
        if wants_dx:
            collect(of_inputs, _multiply(plan, dproducts, transposed), dx)
    assert dtaps is not None and dbias is not None
    return dx, np.ascontiguousarray(dtaps.reshape(taps.shape).swapaxes(1, 2)).reshape(filters.shape), dbias


def _plus(total: Array | None, part: Array) -> Array:
    return part if total is None else total + part
