"""Memory order.

Callers see images as (N, C, H, W), but the kernels store them as (H, W, N, C) and return a transposed view. In that
order a row or a column of pixels is a long contiguous run, and the channels of all pixels form one matrix. NumPy's
elementwise functions keep the order, so nothing is copied between ops.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fnnet.core import Array, Shape, Window
from fnnet.kernels.recording import Recorder, empty, recorded
from fnnet.kernels.sizes import bands

BLOCK = 128  # maps that are reordered at a time
STAGGER = 16  # values between the rows of a temporary. Rows a power of two apart compete for one set of the cache


@recorded
def _transpose(recorder: Recorder, x: Array, out: Array) -> None:
    maps, pixels = x.shape
    for block in recorder.apart(bands(maps, BLOCK)):
        for span in bands(pixels, 8 * BLOCK):
            near = recorder.blank((block.stop - block.start, span.stop - span.start + STAGGER))[:, STAGGER:]
            recorder.call(np.copyto, near, x[block, span])
            recorder.call(np.copyto, out[span, block], near.T)


def in_c_order(x: Array) -> Array:
    """`np.ascontiguousarray`, in a way that a tape can follow."""
    return x if x.flags.c_contiguous else x.copy()


def zeros(shape: Shape, dtype: np.dtype) -> Array:
    """A kernel's `np.zeros`."""
    (array := empty(shape, dtype)).fill(0)
    return array


def stacked(*values: Array) -> Array:
    """A kernel's `np.stack`."""
    rows = empty((len(values), *values[0].shape), values[0].dtype)
    for row, value in enumerate(values):
        rows[row] = value
    return rows


def repeated(x: Array, times: int, axis: int) -> Array:
    """Copies of x side by side, along a new axis."""
    copies = empty((*x.shape[:axis], times, *x.shape[axis:]), x.dtype)
    copies[...] = x[(*[slice(None)] * axis, None)]
    return copies


def in_order(maps: Array) -> Array:
    """(H, W, N, C) maps, contiguous. From (N, C, H, W) order they go by blocks, which is up to ten times as fast."""
    if maps.flags.c_contiguous:
        return maps
    x, pixels, count = to_nchw(maps), math.prod(maps.shape[:2]), math.prod(maps.shape[2:])
    if not x.flags.c_contiguous or min(pixels, count) < BLOCK // 2:
        return maps.copy()
    _transpose(x.reshape(count, pixels), out := empty((pixels, count), x.dtype))
    return out.reshape(maps.shape)


def to_hwnc(x: Array) -> Array:
    """(N, C, H, W) with any strides -> contiguous (H, W, N, C). Free for the output of a kernel."""
    return in_order(x.transpose(2, 3, 0, 1))


def to_nchw(x: Array) -> Array:
    """(H, W, N, C) -> a view as (N, C, H, W)."""
    return x.transpose(2, 3, 0, 1)


def padded_shape(window: Window, shape: Shape) -> Shape:
    """The shape of (H, W, N, C) maps with the window's padding."""
    return (shape[0] + 2 * window.padding[0], shape[1] + 2 * window.padding[1], *shape[2:])


def pad(window: Window, maps: Array, value: float = 0) -> Array:
    """(H, W, N, C) maps inside a border of `value`."""
    if window.padding == (0, 0):
        return maps
    (padded := empty(padded_shape(window, maps.shape), maps.dtype)).fill(value)
    unpad(window, padded)[...] = maps
    return padded


def unpad(window: Window, padded: Array) -> Array:
    """A view of (H, W, N, C) maps without their border."""
    top, left = window.padding
    return padded[top : padded.shape[0] - top, left : padded.shape[1] - left]


def window_places(window: Window, shape: Shape) -> Array:
    """(windows, taps): the number of each pixel in maps of (H, W, N) pixels. Padding gets the next free number."""
    numbers = np.arange(math.prod(shape)).reshape(shape)
    padded = np.pad(numbers, (*window.border[2:], (0, 0)), constant_values=numbers.size)
    windows = sliding_window_view(padded, window.span, axis=(0, 1))[:: window.stride[0], :: window.stride[1]]
    return windows[..., :: window.dilation[0], :: window.dilation[1]].reshape(-1, math.prod(window.kernel)).copy()
