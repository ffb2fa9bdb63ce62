"""Max pooling: out = the largest value in each window.

The maximum of a window is the maximum of its rows' maxima, so the op pools along one axis at a time.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.checks import Size, image_shape
from fnnet.kernels.windows import Window, pooling_window
from fnnet.keys import Key
from fnnet.layout import Array, Pair, to_hwnc, to_nchw
from fnnet.op import Grads, Op, Params, constructor


class Maps(NamedTuple):
    padded: Array
    row_maxima: Array
    out: Array


class Winners(NamedTuple):
    """For each axis, and each tap of the window but the last, where that tap holds the maximum."""

    padded_size: Pair
    down: tuple[Array, ...]
    across: tuple[Array, ...]


def forward(window: Window, params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, Maps | Winners]:
    """(N, C, H, W) -> (N, C, H', W'). The padding is minus infinity.

    A key says that backward will follow. The winners are then found at once, and the far larger maps let go.
    """
    window.positions(*image_shape(x.shape[1:])[1:])
    padded = window.pad(to_hwnc(x), -np.inf)
    row_maxima = window.combine(np.maximum, padded, 1)
    maps = Maps(padded, row_maxima, window.combine(np.maximum, row_maxima, 0))
    return to_nchw(maps.out), maps if key is None else _winners(window, maps)


def backward(window: Window, cache: Maps | Winners, dout: Array) -> Grads:
    """The first maximum of a window, in reading order, takes its whole gradient. Overlapping windows add up."""
    (height, width), down, across = _winners(window, cache) if isinstance(cache, Maps) else cache
    drow_maxima = _route(window, 0, height, down, to_hwnc(dout))
    return Grads(to_nchw(window.unpad(_route(window, 1, width, across, drow_maxima))))


def _winners(window: Window, maps: Maps) -> Winners:
    across = tuple([tap == maps.row_maxima for tap in window.taps(maps.padded, 1)[:-1]])
    down = tuple([tap == maps.out for tap in window.taps(maps.row_maxima, 0)[:-1]])
    return Winners(maps.padded.shape[:2], down, across)


def _route(window: Window, axis: int, size: int, winners: tuple[Array, ...], dmaxima: Array) -> Array:
    """Each tap takes, where it holds the maximum, what the earlier taps have left. The last takes the rest."""
    kernel, stride = window.kernel[axis], window.stride[axis]
    dx = np.empty((*dmaxima.shape[:axis], size, *dmaxima.shape[axis + 1 :]), dmaxima.dtype)
    dx.swapaxes(0, axis)[dmaxima.shape[axis] * stride if kernel >= stride and winners else 0 :] = 0
    taps, left = window.taps(dx, axis), dmaxima
    for index, wins in enumerate(winners):
        if index < stride:  # the first taps tile the axis, so they can write instead of add
            taken = np.multiply(left, wins, out=taps[index])
        else:
            taps[index] += (taken := left * wins)
        if index + 2 == kernel <= stride:
            np.subtract(left, taken, out=taps[-1])
            return dx
        left = np.subtract(left, taken, out=left if index else None)
    taps[-1] += left
    return dx


@constructor
def max_pool(kernel: Size, *, stride: Size | None = None, padding: Size = 0) -> Op:
    """Max pooling. The stride is the kernel by default; a smaller one makes windows overlap. Sizes round down."""
    window = pooling_window(kernel, stride, padding)
    return Op(partial(forward, window), partial(backward, window))
