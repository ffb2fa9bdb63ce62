"""Max pooling: out = the largest value in each window.

The maximum of a window is the maximum of its rows' maxima, so the op pools along one axis at a time.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.core.checks import Size, image_shape
from fnnet.core.op import Grads, Op, Params, constructor
from fnnet.core.shapes import Array, Shape
from fnnet.kernels.layout import to_hwnc, to_nchw
from fnnet.kernels.windows import Window, fold, pooling_window
from fnnet.keys import Key


class Winners(NamedTuple):
    """Along one axis: the input's shape, and for each tap of the window but the last, where it holds the maximum."""

    shape: Shape
    masks: Array


Cache = Array | tuple[Winners, Winners]  # the input, or what backward needs of it


def forward(window: Window, params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, Cache]:
    """(N, C, H, W) -> (N, C, H', W'). The padding is minus infinity.

    A key says that backward will follow. The winners are then found at once, and the far larger input let go.
    """
    window.positions(*image_shape(x.shape[1:])[1:])
    padded = window.pad(to_hwnc(x), -np.inf)
    if key is None:
        return to_nchw(window.combine(np.maximum, window.combine(np.maximum, padded, 0), 1)), x
    out, winners = _contest(window, padded)
    return to_nchw(out), winners


def backward(window: Window, cache: Cache, dout: Array) -> Grads:
    """The first maximum of a window, in reading order, takes its whole gradient. Overlapping windows add up."""
    across, down = cache if isinstance(cache, tuple) else _contest(window, window.pad(to_hwnc(cache), -np.inf))[1]
    return Grads(to_nchw(window.unpad(_route(window, 1, across, _route(window, 0, down, to_hwnc(dout))))))


def _contest(window: Window, maps: Array) -> tuple[Array, tuple[Winners, Winners]]:
    winners = []
    for axis in (1, 0):
        shape, taps = maps.shape, window.taps(maps, axis)
        maps = fold(np.maximum, taps)
        winners.append(Winners(shape, taps[:-1] == maps))
    return maps, (winners[0], winners[1])


def _route(window: Window, axis: int, winners: Winners, dmaxima: Array) -> Array:
    """Each tap takes, where it holds the maximum, what the earlier taps have left. The last takes the rest."""
    kernel, stride, (shape, masks) = window.kernel[axis], window.stride[axis], winners
    dx = np.empty(shape, dmaxima.dtype)
    tiled = dmaxima.shape[axis] * stride if kernel >= max(2, stride) else 0
    if tiled < shape[axis]:
        dx.swapaxes(0, axis)[tiled:] = 0
    taps, left = window.taps(dx, axis), dmaxima
    for index in range(kernel - 1):
        tap = taps[index]
        if index < stride:  # the first taps tile the axis, so they can write instead of add
            taken = np.multiply(left, masks[index], out=tap)
        else:
            tap += (taken := left * masks[index])
        if index + 2 == kernel <= stride:
            np.subtract(left, taken, out=taps[-1])
            return dx
        left = np.subtract(left, taken, out=left if index else None)
    last = taps[-1]
    last += left
    return dx


@constructor
def max_pool(kernel: Size, *, stride: Size | None = None, padding: Size = 0) -> Op:
    """Max pooling. The stride is the kernel by default; a smaller one makes windows overlap. Sizes round down."""
    window = pooling_window(kernel, stride, padding)
    return Op(partial(forward, window), partial(backward, window))
