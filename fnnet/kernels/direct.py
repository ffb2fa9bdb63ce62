"""Direct convolution (im2col): copy each window into a row of a matrix, and multiply by the filters.

The patch matrix is several times the input, so it is built for a band of output rows at a time, and built again in
backward instead of being kept.
"""

from functools import lru_cache

import numpy as np

from fnnet.core import Array
from fnnet.kernels.layout import padded_shape, unpad
from fnnet.kernels.patches import arranged_shape, copied, padded, patches, windows
from fnnet.kernels.products import (
    by_group,
    column_sums,
    contiguous,
    lanes,
    matmul,
    matmul_by_rows,
    outputs_by_group,
    sum_of_products,
)
from fnnet.kernels.recording import Recorder, Recording, results
from fnnet.kernels.sizes import Sizes, bands

CACHED = 1 << 20  # values in a band's patch matrix, unless the filters are larger
SHORT = 256  # with no more outputs for each channel than this, the bias is added as it is
MOVE = 28  # in multiply-adds: copying a value into a patch


def cost(sizes: Sizes) -> float:
    """An estimate of the time, in multiply-adds."""
    rows, columns, batch, channels = sizes.out_shape
    return rows * columns * batch * sizes.groups * sizes.patch * (lanes(channels // sizes.groups) + MOVE)


def _bands(sizes: Sizes, values: int) -> list[slice]:
    """Bands of output rows, for this many values a window."""
    rows, columns, batch, channels = sizes.out_shape
    if sizes.is_pointwise:  # nothing is copied, but the bias is added to what is still in the cache
        return bands(rows, max(1, CACHED // 8 // (columns * batch * channels)) if sizes.has_bias else rows)
    return bands(rows, max(CACHED, 4 * sizes.patch * channels) // (columns * batch * values))


def _matrices(sizes: Sizes, a: Array, *parts: int) -> Array:
    """Filters or output maps -> a view with a matrix for each group, and a column for each of its channels."""
    return by_group(a.reshape(*parts, -1, sizes.channels), sizes.groups)


@lru_cache(maxsize=256)
def _forward(sizes: Sizes, dtype: np.dtype) -> Recording:
    recorder = Recorder(dtype, arranged_shape(sizes), sizes.filters_shape, (sizes.channels,), sizes.out_shape)
    x, filters, bias, out = recorder.arguments
    maps, biases, filters = padded(recorder, sizes, x), bias, contiguous(recorder, filters.T)
    if sizes.has_bias and out.size > SHORT * sizes.channels:  # NumPy broadcasts a long row much faster than a short one
        recorder.call(np.copyto, biases := recorder.blank(sizes.out_shape[1:]), bias)
    for rows in recorder.apart(_bands(sizes, copied(sizes))):
        matrix = patches(recorder, sizes, maps, rows)
        matmul_by_rows(recorder, matrix, _matrices(sizes, filters), _matrices(sizes, out[rows], len(matrix)))
        if sizes.has_bias:
            recorder.call(np.add, out[rows], biases, out[rows])
    return recorder.finish()


@lru_cache(maxsize=256)
def _backward(sizes: Sizes, dtype: np.dtype, needs_dx: bool) -> Recording:
    gradients = padded_shape(sizes.window, sizes.shape), sizes.filters_shape, (sizes.channels,)
    recorder = Recorder(dtype, arranged_shape(sizes), sizes.filters_shape, sizes.out_shape, *gradients)
    x, filters, dout, dpadded, dfilters, dbias = recorder.arguments
    maps, sums = padded(recorder, sizes, x), recorder.blank(sizes.out_shape[2:])
    total = recorder.blank(filters.T.shape)
    for rows in recorder.apart(_bands(sizes, copied(sizes))):
        matrix, part = patches(recorder, sizes, maps, rows), recorder.blank(total.shape) if rows.start else total
        sum_of_products(recorder, matrix, _matrices(sizes, dout[rows], len(matrix)), _matrices(sizes, part))
        if rows.start:
            recorder.call(np.add, total, part, total)
        if sizes.has_bias:
            column_sums(recorder, dout[rows].reshape(-1, sums.size), sums.reshape(-1), adds=rows.start > 0)
    recorder.call(np.copyto, dfilters, total.T)
    if sizes.has_bias:
        column_sums(recorder, sums, dbias)
    if needs_dx and _dx_by_planes(sizes):
        _add_to_planes(recorder, sizes, filters, dout, dpadded)
    elif needs_dx:
        taps = outputs_by_group(contiguous(recorder, filters.transpose(2, 0, 1)), sizes.groups)
        _add_to_windows(recorder, sizes, taps, dout, dpadded)
    return recorder.finish()


def _dx_by_planes(sizes: Sizes) -> bool:
    """Whether there are so few input channels that they make poor runs."""
    return sizes.shape[3] <= 4 and sizes.groups == 1 and not sizes.is_pointwise


def _add_to_planes(recorder: Recorder, sizes: Sizes, filters: Array, dout: Array, dpadded: Array) -> None:
    """The taps are added down the rows first, in long runs. Only what is left is added across, in short ones."""
    (kernel, stride, _, dilation), (_, columns, batch, channels) = sizes.window, sizes.out_shape
    by_tap = contiguous(recorder, filters.transpose(2, 1, 0)).reshape(-1, channels)
    lines = recorder.blank((kernel[1], sizes.depth, len(dpadded), columns, batch))
    recorder.call(np.ndarray.fill, lines, 0)
    for rows in _bands(sizes, 8 * sizes.patch):
        shares = recorder.blank((rows.stop - rows.start, kernel[0], *lines.shape[:2], columns, batch))
        matmul(
            recorder,
            by_tap,
            dout[rows].reshape(len(shares), -1, channels).mT,
            shares.reshape(len(shares), len(by_tap), -1),
        )
        for i in range(kernel[0]):
            pixels = lines[:, :, rows.start * stride[0] + i * dilation[0] :: stride[0]][:, :, : len(shares)]
            recorder.call(np.add, pixels, shares[:, i].transpose(1, 2, 0, 3, 4), pixels)
    planes = dpadded.reshape(sizes.depth, *dpadded.shape[:3])
    recorder.call(np.ndarray.fill, planes, 0)
    for j, line in enumerate(lines):
        pixels = planes[:, :, j * dilation[1] :: stride[1]][:, :, :columns]
        recorder.call(np.add, pixels, line, pixels)


def _add_to_windows(recorder: Recorder, sizes: Sizes, taps: Array, dout: Array, dpadded: Array) -> None:
    """Windows overlap, but no two put the same tap on the same pixel: so the gradient is added a tap at a time."""
    if sizes.is_pointwise:
        pixels = by_group(dpadded.reshape(-1, sizes.shape[3]), sizes.groups)
        return matmul_by_rows(recorder, _matrices(sizes, dout), taps[0], pixels)
    recorder.call(np.ndarray.fill, dpadded, 0)
    for rows in _bands(sizes, sizes.groups * sizes.patch):
        dwindows = windows(sizes, dpadded, rows)
        shares = recorder.blank((len(taps), dout[rows].size // sizes.channels, sizes.shape[3]))
        matmul_by_rows(recorder, _matrices(sizes, dout[rows]), taps, by_group(shares, sizes.groups))
        for (i, j), share in zip(np.ndindex(sizes.window.kernel), by_group(shares, sizes.groups), strict=True):
            pixels = dwindows[..., i, j, :]
            recorder.call(np.add, pixels, share.reshape(pixels.shape), pixels)


def forward(sizes: Sizes, filters: Array, bias: Array | None, x: Array) -> tuple[Array, Array]:
    """Maps as `patches.arranged` gives them -> (H', W', N, O), and the maps for backward."""
    return results(_forward(sizes, x.dtype), x, filters, bias)[0], x


def backward(sizes: Sizes, filters: Array, x: Array, dout: Array, needs_dx: bool) -> list[Array]:
    """The gradients by x (blank unless wanted), the filters and the bias."""
    dpadded, dfilters, dbias = results(_backward(sizes, x.dtype, needs_dx), x, filters, dout)
    if _dx_by_planes(sizes):
        dpadded = dpadded.reshape(sizes.depth, *dpadded.shape[:3]).transpose(1, 2, 3, 0)
    return [unpad(sizes.window, dpadded), dfilters, dbias]
