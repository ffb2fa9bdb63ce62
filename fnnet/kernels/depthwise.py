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
from fnnet.kernels.products import column_sums
from fnnet.kernels.recording import Recorder, Recording, results
from fnnet.kernels.sizes import Sizes, bands

MOST_TAPS = 9  # for each input pixel. With more, Winograd's kernel is faster
CACHED = 1 << 18  # values in a band
LONGEST_SUM = 4096  # `einsum` adds its terms one by one, and rounding grows with their number


def suits(sizes: Sizes) -> bool:
    """Whether this kernel can do the convolution, and is the fastest."""
    (height, width), (down, across), _, dilation = sizes.window
    is_small = height * width <= MOST_TAPS * down * across
    return sizes.is_depthwise and is_small and dilation == (1, 1) and height >= down and width >= across


def _bands(sizes: Sizes, rows: int) -> list[slice]:
    """Bands of output rows whose input stays in the cache."""
    _, width, batch, channels = sizes.shape
    return bands(rows, min(CACHED // (sizes.window.stride[0] * width * batch * channels), LONGEST_SUM // width))


def _padded(recorder: Recorder, maps: Array, rows: range, border: int) -> Array:
    """These rows of (H, W, N, C) maps as (rows, W, N * C), with zeros for those outside, and a border at each side."""
    padded = recorder.blank((len(rows), maps.shape[1] + 2 * border, maps[0, 0].size))
    top, bottom = (min(max(0, edge - rows.start), len(rows)) for edge in (0, len(maps)))
    inside = padded[top:bottom, border : border + maps.shape[1]]
    for strip in (padded[:top], padded[bottom:], padded[:, :border], padded[:, border + maps.shape[1] :]):
        if strip.size:
            recorder.call(np.ndarray.fill, strip, 0)
    if inside.size:
        recorder.call(np.copyto, inside, maps[rows.start + top : rows.start + bottom].reshape(inside.shape))
    return padded


def _windows(padded: Array, taps: Shape, places: Shape, stride: Pair, corner: Pair = (0, 0)) -> Array:
    """A view as (kh, kw, rows, columns, N * C)."""
    down, across, item = padded.strides
    strides = down, across, down * stride[0], across * stride[1], item
    start = corner[0] * down + corner[1] * across
    return np.ndarray((*taps[:2], *places[:2], padded.shape[2]), padded.dtype, padded, start, strides)


def _input_windows(recorder: Recorder, sizes: Sizes, x: Array, rows: slice) -> Array:
    """The windows of a band of output rows."""
    kernel, stride, (top, left), _ = sizes.window
    reach = range(rows.start * stride[0] - top, (rows.stop - 1) * stride[0] + kernel[0] - top)
    return _windows(_padded(recorder, x, reach, left), kernel, (rows.stop - rows.start, sizes.out_shape[1]), stride)


def _repeated(recorder: Recorder, sizes: Sizes, filters: Array) -> Array:
    """(C, 1, taps) -> (kh, kw, 1, 1, N * C)."""
    recorder.call(np.copyto, by_tap := recorder.blank(filters.T.shape), filters.T)
    recorder.call(np.copyto, repeated := recorder.blank((len(by_tap), *sizes.shape[2:])), by_tap)
    return repeated.reshape(*sizes.window.kernel, 1, 1, -1)


@lru_cache(maxsize=256)
def _forward(sizes: Sizes, dtype: np.dtype) -> Recording:
    recorder = Recorder(dtype, sizes.shape, sizes.filters_shape, (sizes.channels,), sizes.out_shape)
    x, filters, bias, out = recorder.arguments
    taps, biases = _repeated(recorder, sizes, filters), recorder.blank(out.shape[2:])
    if sizes.has_bias:
        recorder.call(np.copyto, biases, bias)
    for rows in recorder.apart(_bands(sizes, len(out))):
        windows = _input_windows(recorder, sizes, x, rows)
        recorder.call(sum_over_pairs, windows, taps, out[rows].reshape(windows.shape[2:]))
        if sizes.has_bias:
            recorder.call(np.add, out[rows], biases, out[rows])
    return recorder.finish()


@lru_cache(maxsize=256)
def _backward(sizes: Sizes, dtype: np.dtype, needs_dx: bool) -> Recording:
    gradients = sizes.shape, sizes.filters_shape, (sizes.channels,)
    recorder = Recorder(dtype, sizes.shape, sizes.filters_shape, sizes.out_shape, *gradients)
    (x, filters, dout, dx, dfilters, dbias), parts = recorder.arguments, _bands(sizes, sizes.out_shape[0])
    sums = recorder.blank((len(parts), *sizes.window.kernel, dout[0, 0].size))
    for rows, part in zip(recorder.apart(parts), sums, strict=True):
        windows = _input_windows(recorder, sizes, x, rows).transpose(2, 3, 0, 1, 4)
        recorder.call(sum_over_pairs, windows, dout.reshape(*dout.shape[:2], 1, 1, -1)[rows], part)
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
    kernel, (down, across), padding, _ = sizes.window
    above, border = (kernel[0] - 1) // down, -(-kernel[1] // across)
    for rows in recorder.apart(_bands(sizes, -(-len(dx) // down))):
        reach = range(rows.start + padding[0] // down - above, rows.stop + (padding[0] + down - 1) // down)
        padded = _padded(recorder, dout, reach, border)
        for top, left in product(range(down), range(across)):
            (row, i), (column, j) = divmod(top + padding[0], down), divmod(left + padding[1], across)
            own, pixels = taps[i::down, j::across][::-1, ::-1], dx[top::down, left::across][rows]
            corner = rows.start + row + 1 - own.shape[0] - reach.start, border + column + 1 - own.shape[1]
            if pixels.size:
                recorder.call(sum_over_pairs, _windows(padded, own.shape, pixels.shape, (1, 1), corner), own, pixels)


def forward(sizes: Sizes, filters: Array, bias: Array | None, x: Array) -> tuple[Array, Array]:
    """(H, W, N, C) maps -> (H', W', N, C), and the maps for backward."""
    return results(_forward(sizes, x.dtype), x, filters, bias)[0], x


def backward(sizes: Sizes, filters: Array, x: Array, dout: Array, needs_dx: bool) -> list[Array]:
    """The gradients by x (blank unless wanted), the filters and the bias."""
    return results(_backward(sizes, x.dtype, needs_dx), x, filters, dout)
