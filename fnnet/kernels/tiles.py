"""Applies a small matrix to every tile of a map, along both axes, and the transpose of that.

A tile may hang over the edge of the map, into the padding. Pixels there are zero, so the tile drops those columns of
the matrix and nothing has to be padded. Neighbouring tiles with the same columns go to BLAS in one call.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from fnnet.kernels.products import wide
from fnnet.layout import Array


class Run(NamedTuple):
    """Neighbouring tiles that share a matrix. The first begins at pixel `start`, each next one `step` further."""

    matrix: Array
    tiles: slice
    start: int
    step: int


class Tiling(NamedTuple):
    """Tiles along one axis. `whole` covers each tile; `new` and `shared` part that by what earlier tiles cover."""

    points: int
    tiles: int
    whole: tuple[Run, ...]
    new: tuple[Run, ...]
    shared: tuple[Run, ...]


def tiling(matrix: Array, tiles: range, step: int, padding: int, size: int) -> Tiling:
    """Tile t of an axis of `size` pixels begins at pixel t * step - padding, and spans the matrix's columns."""
    points, span = matrix.shape

    def runs(first: int, later: int, stop: int) -> tuple[Run, ...]:
        def columns(tile: int) -> range:
            origin = tile * step - padding
            return range(max(later if tile else first, -origin), min(stop, size - origin))

        found = []
        for kept, group in groupby(tiles, columns):
            members = list(group)
            part = np.ascontiguousarray(matrix[:, list(kept)])
            part.setflags(write=False)
            start = members[0] * step - padding + kept.start
            found.append(Run(part, slice(members[0] - tiles.start, members[-1] + 1 - tiles.start), start, step))
        return tuple(found)

    overlap = span - step
    new, shared = (
        tuple(run for run in part if run.matrix.size) for part in (runs(0, overlap, span), runs(span, 0, overlap))
    )
    return Tiling(points, len(tiles), runs(0, 0, span), new, shared)


def _pixels(run: Run, x: Array) -> Array:
    """Contiguous (..., pixels, F) -> a view of the run's tiles, (..., tiles, span, F)."""
    *outer, pixel, item = x.strides
    span = run.matrix.shape[1]
    shape = (*x.shape[:-2], run.tiles.stop - run.tiles.start, span, x.shape[-1])
    return np.ndarray(shape, x.dtype, x, run.start * pixel if span else 0, (*outer, run.step * pixel, pixel, item))


def spread(rows: Tiling, columns: Tiling, x: Array) -> Array:
    """(H, W, N, C) -> (points, tiles * N, C): the value of each tile at each pair of points."""
    height, width, batch, channels = x.shape
    half = np.empty((rows.tiles, rows.points, width, batch * channels), x.dtype)
    for run in rows.whole:
        wide(run.matrix, _pixels(run, x.reshape(height, -1)), half.reshape(rows.tiles, rows.points, -1)[run.tiles])
    out = np.empty((rows.points, columns.points, rows.tiles, columns.tiles, batch * channels), x.dtype)
    for run in columns.whole:
        wide(run.matrix, _pixels(run, half), out.transpose(2, 0, 3, 1, 4)[:, :, run.tiles])
    return out.reshape(rows.points * columns.points, -1, channels)


def collect(rows: Tiling, columns: Tiling, values: Array, out: Array) -> None:
    """The transpose of `spread`. It fills the rows of `out` that these tiles reach first, and adds to the others."""
    values = values.reshape(rows.points, columns.points, rows.tiles, columns.tiles, -1)
    half = np.empty((rows.tiles, rows.points, out.shape[1], values.shape[-1]), out.dtype)
    _collect_axis(columns, values.transpose(2, 0, 3, 1, 4), half)
    _collect_axis(rows, half.reshape(rows.tiles, rows.points, -1), out.reshape(len(out), -1))


def _collect_axis(axis: Tiling, values: Array, out: Array) -> None:
    for run in axis.new:
        wide(run.matrix.T, values[..., run.tiles, :, :], _pixels(run, out))
    for run in axis.shared:
        pixels = _pixels(run, out)
        part = np.empty(pixels.shape, out.dtype)
        wide(run.matrix.T, values[..., run.tiles, :, :], part)
        pixels += part
