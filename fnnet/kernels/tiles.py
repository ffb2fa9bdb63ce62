"""Applies a small matrix to every tile of a map, along both axes, and the transpose of that.

A tile may hang over the edge of the map, into the padding. Pixels there are zero, so the tile drops those columns of
the matrix and nothing has to be padded. Neighbouring tiles with the same columns go to BLAS in one call.

Working out the views for those calls takes longer than the calls, and holds up the other threads. So it is done once
for each shape, on blank arrays, and what `spread` and `collect` run is a short list of recorded products.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from fnnet.kernels.products import cut_columns, empty
from fnnet.layout import Array, Shape
from fnnet.trees import read_only


class Axis(NamedTuple):
    """Tile t begins at pixel t * step - padding, and spans the columns of the matrix, which has a row a point."""

    matrix: Array
    tiles: range
    step: int
    padding: int


class View(NamedTuple):
    """How to look at any contiguous array of one shape."""

    shape: Shape
    offset: int
    strides: Shape


class Product(NamedTuple):
    """target = matrix @ source, or target += matrix @ source."""

    matrix: Array
    source: View
    target: View
    adds: bool = False


class Tiling(NamedTuple):
    """The products that lead from the map to `half`, transformed along H, and on to `values`; and those back."""

    half: Shape
    values: Shape
    spread: tuple[tuple[Product, ...], ...]
    collect: tuple[tuple[Product, ...], ...]


def spread(tiling: Tiling, x: Array) -> Array:
    """Contiguous (H, W, N, C) -> (points, tiles * N, C): the value of each tile at each pair of points."""
    half, values = empty(tiling.half, x.dtype), empty(tiling.values, x.dtype)
    _run(tiling.spread[0], x, half)
    _run(tiling.spread[1], half, values)
    return values


def collect(tiling: Tiling, values: Array, out: Array) -> None:
    """The transpose of `spread`. It fills the rows of `out` that no earlier tile reaches, and adds to the others."""
    half = empty(tiling.half, out.dtype)
    _run(tiling.collect[1], values, half)
    _run(tiling.collect[0], half, out)


def _run(products: tuple[Product, ...], source: Array, target: Array) -> None:
    dtype = source.dtype
    for matrix, read, write, adds in products:
        operand = np.ndarray(read[0], dtype, source, read[1], read[2])
        result = np.ndarray(write[0], dtype, target, write[1], write[2])
        if adds:
            result += matrix @ operand
        else:
            np.matmul(matrix, operand, result)


def tiling(rows: Axis, columns: Axis, shape: Shape) -> Tiling:
    """Records the products for (H, W, N, C) maps."""
    (height, width, batch, channels), dtype = shape, rows.matrix.dtype
    (down, across), points = (len(rows.tiles), len(columns.tiles)), (len(rows.matrix), len(columns.matrix))
    half = np.empty((down, points[0], width, batch * channels), dtype)
    values = np.empty((*points, down, across, batch * channels), dtype)
    stages = (
        _record(rows, np.empty((height, half[0, 0].size), dtype), half.reshape(down, points[0], -1)),
        _record(columns, half, values.transpose(2, 0, 3, 1, 4)),
    )
    return Tiling(half.shape, (points[0] * points[1], down * across * batch, channels), *zip(*stages, strict=True))


def _record(axis: Axis, pixels: Array, points: Array) -> tuple[tuple[Product, ...], tuple[Product, ...]]:
    """The products from (..., pixels, F) to (..., tiles, points, F), and those back.

    On the way back, each tile writes the pixels that are new, and adds to those it shares with the tile before.
    """
    span = axis.matrix.shape[1]
    overlap = span - axis.step
    there = tuple(Product(*run) for run in _runs(axis, pixels, points, range(span), range(span)))
    back = tuple(
        Product(read_only(matrix.T.copy()), at_points, at_pixels, adds)
        for adds, first, later in ((False, range(span), range(overlap, span)), (True, range(0), range(overlap)))
        for matrix, at_pixels, at_points in _runs(axis, pixels, points, first, later)
        if matrix.size
    )
    return there, back


def _runs(axis: Axis, pixels: Array, points: Array, first: range, later: range) -> Iterator[tuple[Array, View, View]]:
    """Groups tiles by the columns they use: those of `first` (in tile 0) or of `later` that lie inside the map."""

    def columns(tile: int) -> range:
        origin, wanted = tile * axis.step - axis.padding, later if tile else first
        return range(max(wanted.start, -origin), min(wanted.stop, pixels.shape[-2] - origin))

    *outer, pixel, item = pixels.strides
    for kept, group in groupby(axis.tiles, columns):
        tiles, matrix = list(group), read_only(axis.matrix[:, list(kept)].copy())
        start = tiles[0] * axis.step - axis.padding + kept.start if kept else 0
        shape = (*pixels.shape[:-2], len(tiles), len(kept), pixels.shape[-1])
        at_pixels = np.ndarray(shape, pixels.dtype, pixels, start * pixel, (*outer, axis.step * pixel, pixel, item))
        at_points = points[..., tiles[0] - axis.tiles.start : tiles[-1] + 1 - axis.tiles.start, :, :]
        yield matrix, _view(cut_columns(at_pixels, matrix), pixels), _view(cut_columns(at_points, matrix), points)


def _view(view: Array, base: Array) -> View:
    return View(view.shape, view.ctypes.data - base.ctypes.data if view.size else 0, view.strides)
