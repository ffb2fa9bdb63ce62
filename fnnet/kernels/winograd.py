"""Winograd convolution: fewer multiplications, and nothing but matrix products.

The map is cut into tiles. The tiles and the filters are evaluated at a grid of points (see `toom_cook`), where
convolution is a plain product, and summing that over channels is one matmul for each point. A 6×6 tile of a 3×3
convolution takes 64 products instead of 324. All three transforms are linear, so backward is their transposes.
Large maps go through in bands of tile rows, which bounds the temporaries.
"""

import os
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fnnet.kernels.products import by_group, inner, tall, wide
from fnnet.kernels.tiles import Tiling, collect, spread, tiling
from fnnet.kernels.toom_cook import MOST_POINTS, matrices
from fnnet.kernels.windows import Window, bands
from fnnet.layout import Array, Pair, Shape, channel_sums, per_column

LONGEST_KERNEL = 5
BAND = int(os.environ.get("WBAND", 1 << 19))  # values in a band's temporaries, unless the filters are larger
KEPT = int(os.environ.get("WKEPT", 1 << 21))  # transformed inputs up to this size are cached; larger ones are made again in backward


class Band(NamedTuple):
    inputs: tuple[Tiling, Tiling]
    outputs: tuple[Tiling, Tiling]


class Plan(NamedTuple):
    filters: Array
    bands: tuple[Band, ...]
    keeps_inputs: bool


class Saved(NamedTuple):
    x: Array
    filters: Array
    inputs: tuple[Array, ...]
    window: Window


def fits(window: Window) -> bool:
    """Whether this kernel can do the convolution at all."""
    return window.stride == window.dilation == (1, 1) and max(window.kernel) <= LONGEST_KERNEL


def cost(window: Window, shape: Shape, channels: int, groups: int, tile: Pair) -> float:
    """An estimate of the time, in multiply-adds. Moving a value through a transform costs as much as several."""
    height, width, batch, depth = shape
    rows, columns = window.positions(height, width)
    points = (tile[0] + window.kernel[0] - 1) * (tile[1] + window.kernel[1] - 1)
    samples, pairs = -(-rows // tile[0]) * -(-columns // tile[1]) * batch, depth * channels // groups
    return points * (samples * (pairs + 24 * (depth + channels)) + 24 * pairs) + 3e6


def best_tile(window: Window, shape: Shape, channels: int, groups: int) -> Pair:
    """The tile that costs least. It is at least as long as the overlap, so that only neighbours share pixels."""
    rows, columns = (range(max(1, taps - 1), MOST_POINTS - taps + 2) for taps in window.kernel)
    return min(((r, c) for r in rows for c in columns), key=lambda tile: cost(window, shape, channels, groups, tile))


@lru_cache(maxsize=256)
def _plan(window: Window, shape: Shape, channels: int, groups: int, dtype: np.dtype) -> Plan:
    tile, size = best_tile(window, shape, channels, groups), window.positions(*shape[:2])
    axes = [matrices(tile[axis], window.kernel[axis]) for axis in (0, 1)]
    counts = [-(-size[axis] // tile[axis]) for axis in (0, 1)]

    def tilings(axis: int, tiles: range) -> tuple[Tiling, Tiling]:
        return (
            tiling(axes[axis].inputs.astype(dtype), tiles, tile[axis], window.padding[axis], shape[axis]),
            tiling(axes[axis].outputs.astype(dtype), tiles, tile[axis], 0, size[axis]),
        )

    filters = np.kron(axes[0].filters, axes[1].filters).astype(dtype)
    filters.setflags(write=False)
    batch, depth = shape[2:]
    per_row = len(filters) * counts[1] * batch
    most = max(BAND, 4 * len(filters) * depth * channels // groups) // (per_row * max(depth, channels))
    inputs, outputs = tilings(1, range(counts[1]))
    rows = [tilings(0, tiles) for tiles in bands(counts[0], most)]
    parts = tuple(Band((row[0], inputs), (row[1], outputs)) for row in rows)
    return Plan(filters, parts, per_row * counts[0] * depth <= KEPT)


def forward(window: Window, weight: Array, bias: Array, x: Array) -> tuple[Array, Saved]:
    """(kh, kw, C / groups, O) filters on (H, W, N, C) maps -> (H', W', N, O)."""
    depth, channels = weight.shape[2:]
    groups = x.shape[3] // depth
    plan = _plan(window, x.shape, channels, groups, x.dtype)
    filters = np.empty((len(plan.filters), depth, channels), x.dtype)
    wide(plan.filters, weight.reshape(-1, depth * channels), filters.reshape(len(filters), -1))
    out, kept = np.empty((*window.positions(*x.shape[:2]), x.shape[2], channels), x.dtype), []
    for band in plan.bands:
        inputs = spread(*band.inputs, x)
        products = np.empty((*inputs.shape[:2], channels), x.dtype)
        tall(by_group(inputs, groups), by_group(filters, groups), by_group(products, groups))
        products[0] += bias  # the first point reaches every pixel of its tile with weight 1
        collect(*band.outputs, products, out)
        if plan.keeps_inputs:
            kept.append(inputs)
    return out, Saved(x, filters, tuple(kept), window)


def backward(saved: Saved, dout: Array, wants_dx: bool) -> tuple[Array | None, Array, Array]:
    """The gradients by x, weight and bias."""
    x, filters, kept, window = saved
    points, depth, channels = filters.shape
    groups = x.shape[3] // depth
    plan = _plan(window, x.shape, channels, groups, x.dtype)
    dx = np.empty(x.shape, x.dtype) if wants_dx else None
    dbias = np.zeros(channels, x.dtype)
    for index, band in enumerate(plan.bands):
        inputs = kept[index] if kept else spread(*band.inputs, x)
        dproducts = spread(*band.outputs, dout)
        dbias += channel_sums(dproducts[0], channels)
        part = inner(by_group(inputs, groups), by_group(dproducts, groups))
        dfilters = np.add(part, dfilters, out=part) if index else part
        if dx is not None:
            dinputs = np.empty(inputs.shape, x.dtype)
            tall(by_group(dproducts, groups), by_group(filters, groups).mT, by_group(dinputs, groups))
            collect(*band.inputs, dinputs, dx)
    dweight = np.empty((*window.kernel, groups, depth, channels // groups), x.dtype)
    wide(plan.filters.T, dfilters.reshape(points, -1), dweight.reshape(-1, depth * channels))
    return dx, dweight.swapaxes(2, 3).reshape(*window.kernel, depth, channels), dbias
