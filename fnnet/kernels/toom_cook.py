"""The three matrices of Winograd's (Toom-Cook) short convolution.

Convolving is multiplying polynomials, and a product of degree n - 1 is fixed by its values at n points. So evaluate
both factors at n points, multiply the n pairs of values, and interpolate. Correlation is the transpose of that:

    out = outputsᵀ @ ((filters @ weight) * (inputs @ x))

which makes `tile` outputs of a `taps`-long filter from tile + taps - 1 products, instead of tile * taps.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from fnnet.layout import Array

# Spread evenly around 0, 1 and infinity, which keeps rounding low. The last point is always infinity.
POINTS = (1, 0, -1, 2, -0.5, 0.5, -2)
NINE_POINTS = (1, -1, 0.25, -0.25, 0.625, -0.625, 2, -2)
MOST_POINTS = 9
MOST_ON_BOTH_AXES = 16  # rounding grows geometrically with the points; up to here float32 stays well within 2e-5


class Matrices(NamedTuple):
    """Each has a row for each point. The first point is 1, so the first row of `outputs` is all ones."""

    inputs: Array
    filters: Array
    outputs: Array


def _vandermonde(points: int, terms: int) -> Array:
    """Evaluates a polynomial of `terms` coefficients at the points. At infinity that is the leading coefficient."""
    finite = NINE_POINTS if points == 9 else POINTS[: points - 1]
    return np.vstack([np.vander(np.array(finite, float), terms, increasing=True), np.eye(terms)[-1]])


@cache
def matrices(tile: int, taps: int) -> Matrices:
    """The matrices, in float64, for `tile` outputs of a filter with `taps` taps."""
    points = tile + taps - 1
    interpolate = np.linalg.inv(_vandermonde(points, points))
    interpolate[np.abs(interpolate) < 1e-12] = 0
    return Matrices(interpolate.T, _vandermonde(points, taps), _vandermonde(points, tile))
