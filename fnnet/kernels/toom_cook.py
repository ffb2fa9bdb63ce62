"""The three matrices of Winograd's (Toom-Cook) short convolution.

Convolving is multiplying polynomials, and a product of degree n - 1 is fixed by its values at n points. So evaluate
both factors at n points, multiply the n pairs of values, and interpolate. Correlation is the transpose of that:

    out = outputsᵀ @ ((filters @ weight) * (inputs @ x))

which makes `tile` outputs of a `taps`-long filter from tile + taps - 1 products, instead of tile * taps.

With stride s, tap i only ever meets the pixels i, i + s, i + 2s and so on. So a strided correlation is the sum of s
plain ones, its phases, each of every s-th tap with every s-th pixel. Their points are simply listed one after another.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from fnnet.core import Array

# For each number of points, all but the last, which is infinity. The longer lists come from minimising `growth`.
POINTS = {count: (1, 0, -1, 2, -0.5, 0.5, -2)[: count - 1] for count in (1, 2, 3, 4, 5, 6, 8)} | {
    7: (1, -1, 0.25, -0.25, 1.75, -1.75),
    9: (1, -1, 0.25, -0.25, 0.6875, -0.6875, 2.25, -2.25),
    10: (1, 0.75, 0.3125, -0.0625, -0.5, -0.875, -1.375, 2.0625, -2.875),
}
MOST_POINTS = max(POINTS)


class Matrices(NamedTuple):
    """Each has a row for each point. The first point is 1, so the first row of `outputs` is all ones."""

    inputs: Array
    filters: Array
    outputs: Array


def _vandermonde(points: int, terms: int) -> Array:
    """Evaluates a polynomial of `terms` coefficients at the points. At infinity that is the leading coefficient."""
    return np.vstack([np.vander(np.array(POINTS[points], float), terms, increasing=True), np.eye(terms)[-1]])


def _phase(tile: int, pixels: Array, taps: Array) -> Matrices:
    """The rows of `pixels` and `taps` pick those of this phase."""
    points = len(pixels)
    interpolate = np.linalg.inv(_vandermonde(points, points))
    interpolate[np.abs(interpolate) < 1e-12] = 0
    return Matrices(interpolate.T @ pixels, _vandermonde(points, len(taps)) @ taps, _vandermonde(points, tile))


@cache
def matrices(tile: int, taps: int, stride: int) -> Matrices:
    """The matrices, in float64, for `tile` outputs of a filter with `taps` taps. There is a point for each pixel."""
    all_pixels, all_taps = np.eye((tile - 1) * stride + taps), np.eye(taps)
    phases = [_phase(tile, all_pixels[first::stride], all_taps[first::stride]) for first in range(stride)]
    return Matrices(*map(np.vstack, zip(*phases, strict=True)))


@cache
def growth(tile: int, taps: int, stride: int) -> float:
    """How many times larger the values at the points are than the outputs, and so their rounding errors."""
    squares = np.prod([(matrix**2).sum(axis=1) for matrix in matrices(tile, taps, stride)], axis=0)
    return float(np.sqrt(squares.sum() / (tile * taps)))
