"""Max pooling: out[n, c, y, x] = the largest value in window (y, x) of map c."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fnnet.core import Array, Grads, Op, Params, Shape, Window, constructor, pooling_window
from fnnet.core.checks import Size
from fnnet.kernels import pooling


class Cache(NamedTuple):
    padded_shape: Shape
    winners: Array


def forward(window: Window, params: Params, x: Array) -> tuple[Array, Cache]:
    """(N, C, H, W) -> (N, C, H', W'). The padding is minus infinity, so that it never wins."""
    padded = np.pad(x, window.border, constant_values=-np.inf)
    windows = sliding_window_view(padded, window.kernel, axis=(2, 3))[:, :, :: window.stride[0], :: window.stride[1]]
    candidates = windows.reshape(*windows.shape[:4], -1)  # the pixels of each window, in reading order
    return candidates.max(axis=-1), Cache(padded.shape, candidates.argmax(axis=-1))


def backward(window: Window, cache: Cache, dout: Array) -> Grads:
    """Send each window's gradient to the position of its maximum. In a tie, the first position gets all of it."""
    n, c, down, across = np.indices(dout.shape)  # for each window: its image, its channel, and its place (y, x)
    i, j = np.unravel_index(cache.winners, window.kernel)  # and the place of the maximum within it
    row, column = down * window.stride[0] + i, across * window.stride[1] + j
    dpadded = np.zeros(cache.padded_shape, dout.dtype)
    # Where windows overlap, one pixel can win several. np.add.at adds up all of their gradients, which += would not.
    np.add.at(dpadded, (n, c, row, column), dout)
    return Grads(dpadded[window.inside])  # without the padding


@constructor
def max_pool(kernel: Size, *, stride: Size | None = None, padding: Size = 0) -> Op:
    """Max pooling. The stride is the kernel by default; a smaller one makes windows overlap. Sizes round down."""
    window = pooling_window(kernel, stride, padding)
    return Op(partial(forward, window), partial(backward, window), expects=window.expects, fast=pooling.maximum(window))
