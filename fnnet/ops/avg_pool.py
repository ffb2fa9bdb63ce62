"""Average pooling: out[n, c, y, x] = the mean of window (y, x) of map c."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fnnet.core import Array, Grads, Op, Params, Shape, Window, constructor, pooling_window
from fnnet.core.checks import Size
from fnnet.kernels import pooling


def windows_of(padded: Array, window: Window) -> Array:
    """A view in which [n, c, y, x, i, j] is the pixel at stride * (y, x) + (i, j)."""
    every_window = sliding_window_view(padded, window.kernel, axis=(2, 3), writeable=True)
    return every_window[:, :, :: window.stride[0], :: window.stride[1]]


def forward(window: Window, params: Params, x: Array) -> tuple[Array, Shape]:
    """(N, C, H, W) -> (N, C, H', W'). The padding is zero, and counts."""
    padded = np.pad(x, window.border)
    return windows_of(padded, window).mean(axis=(4, 5)), padded.shape


def backward(window: Window, padded_shape: Shape, dout: Array) -> Grads:
    """Each window shares its gradient equally among its pixels. Overlapping windows add up."""
    dpadded = np.zeros(padded_shape, dout.dtype)
    for i, j in np.ndindex(window.kernel):
        windows_of(dpadded, window)[..., i, j] += dout / (window.kernel[0] * window.kernel[1])
    return Grads(dpadded[window.inside])


@constructor
def avg_pool(kernel: Size, *, stride: Size | None = None, padding: Size = 0) -> Op:
    """Average pooling. The stride is the kernel by default. Sizes round down."""
    window = pooling_window(kernel, stride, padding)
    return Op(partial(forward, window), partial(backward, window), expects=window.expects, fast=pooling.average(window))
