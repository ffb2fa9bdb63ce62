"""How Winograd's kernel cuts a convolution up: into tiles, bands of tile rows, and blocks of points.

Larger tiles need fewer products, but round worse and waste more over the edge. Only the shapes decide.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

import numpy as np

from fnnet.core import Array, Pair, Window
from fnnet.kernels.products import LANES, LONGEST_SUM, lanes
from fnnet.kernels.sizes import Sizes, bands
from fnnet.kernels.toom_cook import MOST_POINTS, Matrices, growth, matrices
from fnnet.kernels.transforms import Axis, Tiling
from fnnet.trees import read_only

LONGEST_KERNEL = 7
CACHED = 1 << 19  # values in a band of tiles or a block of filters, if the two limits below allow
FEWEST_POINTS = 16  # in a block
FEWEST_ROWS = 64  # tiles * N in a band, so that transforming the filters for it pays; with more channels, as many
MOVE, CALLS = 24, 1e6  # in multiply-adds: moving a value through a transform, and the fixed cost of the many calls
MOST_ERROR = 1.1e-5  # relative, in norm, as `_error` estimates it


def fits(window: Window) -> bool:
    """Whether this kernel can do the convolution at all."""
    axes = zip(window.kernel, window.stride, strict=True)
    return window.dilation == (1, 1) and all(stride <= taps <= LONGEST_KERNEL * stride for taps, stride in axes)


def cost(sizes: Sizes, tile: Pair | None = None) -> float:
    """An estimate of the time, in multiply-adds."""
    (_, _, batch, channels), tile = sizes.out_shape, tile or _best_tile(sizes)
    down, across = _points(sizes, tile)
    samples, pairs = (
        math.prod(_counts(sizes, tile)) * batch,
        sizes.depth * sizes.groups * lanes(channels // sizes.groups),
    )
    if sizes.is_depthwise:
        return down * across * (samples * (down + across + 2 * MOVE) + MOVE * 8) * channels
    transforms = (down + across) * sizes.shape[3] + MOVE * channels
    return down * across * (samples * (pairs + transforms) + MOVE * pairs) + CALLS


def _error(sizes: Sizes, tile: Pair) -> float:
    """An estimate for float32. It grows with the terms that a product sums; the constants are fitted."""
    rows = _band_height(sizes, tile) * _counts(sizes, tile)[1] * sizes.shape[2]
    terms = max(sizes.depth, sizes.channels // sizes.groups, min(rows, LONGEST_SUM))
    return math.prod(map(growth, tile, sizes.window.kernel, sizes.window.stride)) * 1.5e-8 * math.sqrt(40 + terms)


@lru_cache(maxsize=256)
def _best_tile(sizes: Sizes) -> Pair:
    """The cheapest tile that is exact enough."""
    longest = (-(-taps // stride) for taps, stride in zip(sizes.window.kernel, sizes.window.stride, strict=True))
    rows, columns = (range(2, MOST_POINTS - taps + 2) for taps in longest)
    return min(product(rows, columns), key=lambda tile: (max(MOST_ERROR, _error(sizes, tile)), cost(sizes, tile)))


def _points(sizes: Sizes, tile: Pair) -> list[int]:
    return [(tile[axis] - 1) * sizes.window.stride[axis] + sizes.window.kernel[axis] for axis in (0, 1)]


def _counts(sizes: Sizes, tile: Pair) -> list[int]:
    return [-(-sizes.out_shape[axis] // tile[axis]) for axis in (0, 1)]


def _band_height(sizes: Sizes, tile: Pair) -> int:
    """The most tile rows in a band."""
    (down, across), (_, _, batch, inputs) = _counts(sizes, tile), sizes.shape
    fit = CACHED // (math.prod(_points(sizes, tile)) * across * batch * max(inputs, sizes.channels))
    if sizes.is_depthwise:  # its filters cost next to nothing
        return min(down, max(1, fit // 4))
    return min(down, max(fit, -(-max(FEWEST_ROWS, min(sizes.depth, sizes.channels)) // (across * batch))))


def _axes(sizes: Sizes) -> list[Matrices]:
    return list(map(matrices, _best_tile(sizes), sizes.window.kernel, sizes.window.stride))


def tilings(sizes: Sizes, dtype: np.dtype) -> Iterator[tuple[Tiling, Tiling]]:
    """For each band of tile rows, the tilings of its input and its output."""
    tile, (_, stride, padding, _) = _best_tile(sizes), sizes.window
    inputs, _, outputs = ([matrix.astype(dtype) for matrix in both] for both in zip(*_axes(sizes), strict=True))
    down, across = counts = _counts(sizes, tile)
    for rows in bands(down, _band_height(sizes, tile)):
        tiles = (range(down)[rows], range(across))
        yield (
            tuple(map(Axis, inputs, tiles, counts, (tile[0] * stride[0], tile[1] * stride[1]), padding)),
            tuple(map(Axis, outputs, tiles, counts, tile, (0, 0))),
        )


def blocks(sizes: Sizes, dtype: np.dtype) -> list[tuple[slice, Array]]:
    """Each block of points, and the matrix that evaluates a filter's kh * kw taps at them."""
    transform = np.kron(*(axis.filters for axis in _axes(sizes))).astype(dtype)
    most = len(transform) if sizes.is_depthwise else max(FEWEST_POINTS, CACHED // (sizes.depth * sizes.channels))
    # The weights enter the product transposed. OpenBLAS is twice as quick if the other factor is transposed too.
    # It then fills its vectors with points, so the blocks are whole vectors long.
    step = most if most >= len(transform) else most // LANES * LANES
    parts = (slice(start, start + step) for start in range(0, len(transform), step))
    return [(points, read_only(np.asfortranarray(transform[points]))) for points in parts]
