"""Depthwise convolution, where each output channel has one input channel to itself.

There is no sum over channels, so a matrix product has nothing to work on. But in (H, W, N, C) order a pixel of all
samples and channels is one long run, and the filters can be repeated to its length. Each of the three results is then
a single `einsum` over a view of the windows.
"""

from functools import lru_cache
from itertools import product

import numpy as np

from fnnet.core import Array, Pair, Shape
from fnnet.execution.calls import sum_over_pairs
from fnnet.kernels.layout import in_order
from fnnet.kernels.products import column_sums
from fnnet.kernels.recording import Recorder, Recording, empty, replay
from fnnet.kernels.sizes import Sizes, bands

MOST_TAPS = 9  # for each input pixel. With more, Winograd's kernel is faster
LONGEST_SUM = 4096  # `einsum` adds its terms one by one, and rounding grows with their number


def suits(sizes: Sizes) -> bool:
    """Whether this kernel can do the convolution, and is the fastest."""
    (height, width), (down, across), _, dilation = sizes.window
    is_small = height * width <= MOST_TAPS * down * across
    return sizes.is_depthwise and is_small and dilation == (1, 1) and height >= down and width >= across


def _padded(recorder: Recorder, maps: Array, border: Pair) -> Array:
    """(H, W, N, C) maps -> (H, W, N * C), inside a border of zeros."""
    (height, width), (top, left) = maps.shape[:2], border
    padded = recorder.blank((height + 2 * top, width + 2 * left, maps[0, 0].size))
    for strip in (padded[:top], padded[top + height :], padded[:, :left], padded[:, left + width :]):
        if strip.size:
            recorder.call(np.ndarray.fill, strip, 0)
    recorder.call(np.copyto, padded[top : top + height, left : left + width], maps.reshape(height, width, -1))
    return padded


def _windows(padded: Array, taps: Shape, places: Shape, stride: Pair, corner: Pair = (0, 0)) -> Array:
    """A view as (kh, kw, rows, columns, N * C)."""
    down, across, item = padded.strides
    strides = down, across, down * stride[0], across * stride[1], item
    start = corner[0] * down + corner[1] * across
    return np.ndarray((*taps[:2], *places[:2], padded.shape[2]), padded.dtype, padded, start, strides)


def _repeated(recorder: Recorder, sizes: Sizes, filters: Array) -> Array:
    """(C, 1, taps) -> (kh, kw, 1, 1, N * C)."""
    recorder.call(np.copyto, by_tap := recorder.blank(filters.T.shape), filters.T)
    recorder.call(np.copyto, repeated := recorder.blank((len(by_tap), *sizes.shape[2:])), by_tap)
    return repeated.reshape(*sizes.window.kernel, 1, 1, -1)


@lru_cache(maxsize=256)
def _forward(sizes: Sizes, dtype: np.dtype) -> Recording:
    recorder = Recorder(dtype, sizes.shape, sizes.filters_shape, (sizes.channels,), sizes.out_shape)
    (x, filters, bias, out), (kernel, stride, padding, _) = recorder.arguments, sizes.window
    taps, windows = (
        _repeated(recorder, sizes, filters),
        _windows(_padded(recorder, x, padding), kernel, out.shape, stride),
    )
    recorder.call(sum_over_pairs, windows, taps, out.reshape(windows.shape[2:]))
    if sizes.has_bias:
        recorder.call(np.copyto, biases := recorder.blank(out.shape[2:]), bias)
        recorder.call(np.add, out, biases, out)
    return recorder.finish()


@lru_cache(maxsize=256)
def _backward(sizes: Sizes, dtype: np.dtype, needs_dx: bool) -> Recording:
    gradients = sizes.shape, sizes.filters_shape, (sizes.channels,)
    recorder = Recorder(dtype, sizes.shape, sizes.filters_shape, sizes.out_shape, *gradients)
    (x, filters, dout, dx, dfilters, dbias), (kernel, stride, padding, _) = recorder.arguments, sizes.window
    windows = _windows(_padded(recorder, x, padding), kernel, dout.shape, stride).transpose(2, 3, 0, 1, 4)
    parts = bands(len(dout), LONGEST_SUM // dout.shape[1])
    sums = recorder.blank((len(parts), *windows.shape[2:]))
    for rows, part in zip(parts, sums, strict=True):
        recorder.call(sum_over_pairs, windows[rows], dout.reshape(*dout.shape[:2], 1, 1, -1)[rows], part)
    by_sample = sums.reshape(len(parts), -1, *sizes.shape[2:])
    recorder.call(np.add.reduce, by_sample, (0, 2), None, by_tap := recorder.blank(dfilters[:, 0].T.shape))
    recorder.call(np.copyto, dfilters[:, 0], by_tap.T)
    if sizes.has_bias:
        column_sums(recorder, dout.reshape(-1, dout[0, 0].size), (each := recorder.blank(dout.shape[2:])).reshape(-1))
        column_sums(recorder, each, dbias)
    if needs_dx:
        _input_gradient(recorder, sizes, _repeated(recorder, sizes, filters), dout, dx.reshape(*dx.shape[:2], -1))
    return recorder.finish()


def _input_gradient(recorder: Recorder, sizes: Sizes, taps: Array, dout: Array, dx: Array) -> None:
    """With a stride of 2, even and odd pixels meet different taps. Each kind is a convolution with those, reversed."""
    kernel, stride, padding, _ = sizes.window
    border = -(-kernel[0] // stride[0]), -(-kernel[1] // stride[1])
    padded = _padded(recorder, dout, border)
    for top, left in product(range(min(stride[0], len(dx))), range(min(stride[1], dx.shape[1]))):
        (row, i), (column, j) = divmod(top + padding[0], stride[0]), divmod(left + padding[1], stride[1])
        own, pixels = taps[i :: stride[0], j :: stride[1]][::-1, ::-1], dx[top :: stride[0], left :: stride[1]]
        corner = border[0] + row + 1 - own.shape[0], border[1] + column + 1 - own.shape[1]
        recorder.call(sum_over_pairs, _windows(padded, own.shape, pixels.shape, (1, 1), corner), own, pixels)


def arranged(sizes: Sizes, x: Array) -> Array:
    """(H, W, N, C) maps with any strides -> contiguous ones."""
    return in_order(x)


def forward(sizes: Sizes, filters: Array, bias: Array | None, x: Array) -> tuple[Array, Array]:
    """Filters, and maps as `arranged`, -> (H', W', N, C), and the maps for backward."""
    replay(_forward(sizes, x.dtype), x, filters, bias, out := empty(sizes.out_shape, x.dtype))
    return out, x


def backward(sizes: Sizes, filters: Array, x: Array, dout: Array, needs_dx: bool) -> tuple[Array, Array, Array]:
    """The gradients by x (blank unless wanted), the filters and the bias."""
    dx, dfilters, dbias = (
        empty(sizes.shape, x.dtype),
        np.empty(sizes.filters_shape, x.dtype),
        np.empty(sizes.channels, x.dtype),
    )
    replay(_backward(sizes, x.dtype, needs_dx), x, filters, dout, dx, dfilters, dbias)
    return dx, dfilters, dbias
