"""Applies a small matrix to every tile of a map, along both axes, and the transpose of that.

A tile may hang over the edge of the map, into the padding. Pixels there are zero, so the tile drops those columns of
the matrix and nothing has to be padded. Neighbouring tiles with the same columns go to BLAS in one call. Where
there is little to compute, all tiles of an axis are joined into one, whose matrix is mostly zeros but needs one call.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from fnnet.core import Array, Shape
from fnnet.kernels.products import flat, matmul_by_columns
from fnnet.kernels.recording import Recorder
from fnnet.trees import read_only

JOINED = 4_000_000  # the most multiply-adds in an axis whose tiles are joined


class Axis(NamedTuple):
    """Tile t begins at pixel t * step - padding, and spans the columns of the matrix, which has a row a point.

    The map has `total` tiles on this axis, of which `tiles` are to be transformed.
    """

    matrix: Array
    tiles: range
    total: int
    step: int
    padding: int


Tiling = tuple[Axis, ...]  # rows, then columns


def points_shape(tiling: Tiling, batch: int, channels: int) -> Shape:
    """The shape for the value of each tile at each pair of points: (points, tiles * N, C)."""
    rows, columns = tiling
    return len(rows.matrix) * len(columns.matrix), len(rows.tiles) * len(columns.tiles) * batch, channels


def to_points(recorder: Recorder, tiling: Tiling, x: Array, values: Array) -> None:
    """From (H, W, N, C) maps to their values `points_shape`."""
    for axis, pixels, points in _stages(recorder, tiling, x, values):
        span = range(axis.matrix.shape[1])
        for matrix, of_pixels, of_points in _runs(axis, pixels, points, span, span):
            matmul_by_columns(recorder, read_only(matrix), of_pixels, of_points)


def from_points(recorder: Recorder, tiling: Tiling, values: Array, out: Array) -> None:
    """The transpose of `to_points`. Each tile writes the pixels that are new, and adds to those of earlier tiles."""
    for axis, pixels, points in reversed(_stages(recorder, tiling, out, values)):
        span = range(axis.matrix.shape[1])
        overlap = len(span) - axis.step
        shared = (span[:overlap][start : start + axis.step] for start in range(0, overlap, axis.step))
        for adds, first, later in ((False, span, span[overlap:]), *((True, range(0), part) for part in shared)):
            for matrix, of_pixels, of_points in _runs(axis, pixels, points, first, later):
                if matrix.size:
                    matmul_by_columns(recorder, read_only(matrix.T.copy()), of_points, of_pixels, adds)
        end = axis.total * axis.step + overlap - axis.padding
        if axis.tiles.stop == axis.total and end < pixels.shape[-2]:  # a stride can leave the last pixels out
            recorder.call(np.copyto, pixels[..., max(0, end) :, :], 0)


def _stages(recorder: Recorder, tiling: Tiling, maps: Array, values: Array) -> list[tuple[Axis, Array, Array]]:
    """Each axis, with its (..., pixels, F) and its (..., tiles, points, F). Halfway, only the rows are transformed."""
    (height, width), cell, points = maps.shape[:2], maps[0, 0].size, len(tiling[0].matrix)
    rows = _joined(tiling[0], height * width * cell)
    half = recorder.blank((len(rows.tiles), points, len(rows.matrix) // points, width, cell))
    columns = _joined(tiling[1], half.size)
    grid = values.reshape(points, len(columns.matrix), len(columns.tiles), half.shape[2], len(rows.tiles), cell)
    return [
        (rows, flat(maps), half.reshape(len(rows.tiles), len(rows.matrix), -1)),
        (columns, half, grid.transpose(4, 0, 3, 2, 1, 5)),
    ]


def _joined(axis: Axis, values: int) -> Axis:
    """The axis as one tile, with a row for each point of each old tile, if that is cheap for so many values."""
    (points, span), count = axis.matrix.shape, axis.total
    if len(axis.tiles) < count or points * count * values > JOINED:
        return axis
    matrix = np.zeros((points, count, (count - 1) * axis.step + span), axis.matrix.dtype)
    for tile in axis.tiles:
        matrix[:, tile, tile * axis.step :][:, :span] = axis.matrix
    return Axis(matrix.reshape(points * count, -1), range(1), 1, count * axis.step, axis.padding)


def _runs(axis: Axis, pixels: Array, points: Array, first: range, later: range) -> Iterator[tuple[Array, Array, Array]]:
    """Groups tiles by the columns they use: those of `first` (in tile 0) or of `later` that lie inside the map."""

    def columns(tile: int) -> range:
        origin, wanted = tile * axis.step - axis.padding, later if tile else first
        return range(max(wanted.start, -origin), min(wanted.stop, pixels.shape[-2] - origin))

    *outer, pixel, item = pixels.strides
    for kept, group in groupby(axis.tiles, columns):
        tiles = list(group)
        start = tiles[0] * axis.step - axis.padding + kept.start if kept else 0
        shape = (*pixels.shape[:-2], len(tiles), len(kept), pixels.shape[-1])
        of_pixels = np.ndarray(shape, pixels.dtype, pixels, start * pixel, (*outer, axis.step * pixel, pixel, item))
        of_points = points[..., tiles[0] - axis.tiles.start : tiles[-1] + 1 - axis.tiles.start, :, :]
        yield axis.matrix[:, list(kept)].copy(), of_pixels, of_points
