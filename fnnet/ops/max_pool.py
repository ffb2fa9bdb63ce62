"""Max pooling: out = the largest value in each window.

The maximum of a window is the maximum of its rows' maxima, so the op pools along one axis at a time.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.checks import Size, image_shape
from fnnet.kernels.windows import Window, pooling_window
from fnnet.layout import Array, to_hwnc, to_nchw
from fnnet.op import Grads, Op, Params, constructor


class Cache(NamedTuple):
    padded: Array
    row_maxima: Array
    out: Array


def forward(window: Window, params: Params, x: Array) -> tuple[Array, Cache]:
    """(N, C, H, W) -> (N, C, H', W'). The padding is minus infinity."""
    window.positions(*image_shape(x.shape[1:])[1:])
    padded = window.pad(to_hwnc(x), -np.inf)
    row_maxima = window.combine(np.maximum, padded, 1)
    out = window.combine(np.maximum, row_maxima, 0)
    return to_nchw(out), Cache(padded, row_maxima, out)


def backward(window: Window, cache: Cache, dout: Array) -> Grads:
    """The first maximum of a window, in reading order, takes its whole gradient. Overlapping windows add up."""
    drow_maxima = _route(window, cache.row_maxima, cache.out, to_hwnc(dout), 0)
    return Grads(to_nchw(window.unpad(_route(window, cache.padded, cache.row_maxima, drow_maxima, 1))))


def _route(window: Window, x: Array, maxima: Array, dmaxima: Array, axis: int) -> Array:
    """Each tap takes, where it holds the maximum, what the earlier taps have left."""
    kernel, stride = window.kernel[axis], window.stride[axis]
    dx = np.empty(x.shape, x.dtype)
    dx.swapaxes(0, axis)[maxima.shape[axis] * stride if kernel >= stride else 0 :] = 0  # the first taps fill the rest
    taps, dtaps, left = window.taps(x, axis), window.taps(dx, axis), dmaxima
    for index in range(kernel - 1):
        taken = np.multiply(left, taps[index] == maxima, out=dtaps[index] if index < stride else None)
        if index >= stride:
            dtaps[index] += taken
        if index == kernel - 2 and kernel <= stride:
            np.subtract(left, taken, out=dtaps[-1])
            return dx
        left = np.subtract(left, taken, out=left if index else None)
    if kernel > stride:
        dtaps[-1] += left
    else:
        dtaps[-1][...] = left
    return dx


@constructor
def max_pool(kernel: Size, *, stride: Size | None = None, padding: Size = 0) -> Op:
    """Max pooling. The stride is the kernel by default; a smaller one makes windows overlap. Sizes round down."""
    window = pooling_window(kernel, stride, padding)
    return Op(partial(forward, window), partial(backward, window))
