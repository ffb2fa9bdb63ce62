"""Direct convolution (im2col): copy each window into a row of a matrix, and multiply by the filters.

The patch matrix is kh * kw times the input, so it is built for a band of output rows at a time. Copying is fast when
it moves long runs. With many channels the runs are the channels; with few, the maps are first split into planes, one a
channel, and the runs go along the batch and the image's rows.
"""

import os
from typing import NamedTuple

import numpy as np

from fnnet.kernels.products import by_group, inner, tall
from fnnet.kernels.windows import Window, bands
from fnnet.layout import Array, Shape, channel_sums, per_column

FEW = int(os.environ.get("FEW", 16))  # fewer channels than this in a group go by planes
BAND = int(os.environ.get("DBAND", 1 << 18))  # values in a band's patch matrix, unless the filters are larger


class Saved(NamedTuple):
    padded: Array
    weight: Array
    window: Window


def cost(window: Window, shape: Shape, channels: int, groups: int) -> float:
    """An estimate of the time, in multiply-adds. Copying a value into a patch costs as much as several."""
    height, width, batch, depth = shape
    rows, columns = window.positions(height, width)
    return rows * columns * batch * window.kernel[0] * window.kernel[1] * depth * (channels / groups + 16)


def _zeros(shape: Shape, dtype: np.dtype, by_planes: bool) -> Array:
    """(H, W, N, C) zeros, stored as (C, H, W, N) if by planes."""
    return np.zeros((shape[3], *shape[:3]), dtype).transpose(1, 2, 3, 0) if by_planes else np.zeros(shape, dtype)


def _bands(weight: Array, out_shape: Shape, groups: int) -> list[slice]:
    per_row = out_shape[1] * out_shape[2] * groups * (weight.size // weight.shape[3])
    return [slice(rows.start, rows.stop) for rows in bands(out_shape[0], max(BAND, 4 * weight.size) // per_row)]


def _windows(saved: Saved, padded: Array, rows: slice, columns: int) -> Array:
    """A view of the windows for these output rows: (groups, rows, columns, N, kh, kw, C / groups)."""
    (_, _, batch, channels), (down, across, sample, channel) = padded.shape, padded.strides
    (kernel, stride, _, dilation), depth = saved.window, saved.weight.shape[2]
    shape = (channels // depth, rows.stop - rows.start, columns, batch, *kernel, depth)
    steps = (down * stride[0], across * stride[1], sample, down * dilation[0], across * dilation[1])
    return np.ndarray(shape, padded.dtype, padded.ravel("K"), rows.start * steps[0], (channel * depth, *steps, channel))


def _patches(saved: Saved, rows: slice, columns: int) -> Array:
    """(groups, windows, kh * kw * C / groups)."""
    windows = _windows(saved, saved.padded, rows, columns)
    groups, size = len(windows), saved.weight.size // saved.weight.shape[3]
    if saved.weight.shape[2] < FEW:
        return windows.transpose(0, 4, 5, 6, 1, 2, 3).copy().reshape(groups, size, -1).mT
    return np.ascontiguousarray(windows).reshape(groups, -1, size)


def forward(window: Window, weight: Array, bias: Array, x: Array) -> tuple[Array, Saved]:
    """(kh, kw, C / groups, O) filters on (H, W, N, C) maps, with any strides -> (H', W', N, O)."""
    depth, channels = weight.shape[2:]
    groups = x.shape[3] // depth
    if depth >= FEW and window.padding == (0, 0):
        padded = np.ascontiguousarray(x)
    else:
        padded = _zeros(window.padded_shape(x.shape), x.dtype, depth < FEW)
        window.unpad(padded)[...] = x
    saved, filters = Saved(padded, weight, window), by_group(weight.reshape(-1, channels), groups)
    out = np.empty((*window.positions(*x.shape[:2]), x.shape[2], channels), x.dtype)
    for rows in _bands(weight, out.shape, groups):
        tall(_patches(saved, rows, out.shape[1]), filters, by_group(out[rows].reshape(-1, channels), groups))
        band = out[rows].reshape(rows.stop - rows.start, -1)
        band += per_column(bias, band)
    return out, saved


def backward(saved: Saved, dout: Array, wants_dx: bool) -> tuple[Array | None, Array, Array]:
    """The gradients by x, weight and bias."""
    padded, weight, window = saved
    depth, channels = weight.shape[2:]
    groups = padded.shape[3] // depth
    dpadded = _zeros(padded.shape, dout.dtype, depth < FEW) if wants_dx else None
    for rows in _bands(weight, dout.shape, groups):
        dband = by_group(dout[rows].reshape(-1, channels), groups)
        part = inner(_patches(saved, rows, dout.shape[1]), dband)
        dweight = np.add(part, dweight, out=part) if rows.start else part
        if dpadded is not None:
            _add_to_windows(_windows(saved, dpadded, rows, dout.shape[1]), weight, dband)
    dbias = channel_sums(dout.reshape(-1, dout.shape[2] * channels), channels)
    return None if dpadded is None else window.unpad(dpadded), dweight.swapaxes(0, 1).reshape(weight.shape), dbias


def _add_to_windows(dwindows: Array, weight: Array, dband: Array) -> None:
    """Windows overlap, but no two put the same tap on the same pixel: so the gradient is added a tap at a time."""
    groups, *places, kh, kw, depth = dwindows.shape
    if depth < FEW:
        planes = by_group(weight.reshape(kh * kw * depth, -1), groups) @ dband.mT
        taps = planes.reshape(groups, kh, kw, depth, *places).transpose(1, 2, 0, 4, 5, 6, 3)
    else:
        taps = np.empty((kh, kw, groups, *places, depth), dband.dtype)
        filters = np.ascontiguousarray(by_group(weight, groups).mT)
        tall(dband, filters, taps.reshape(kh, kw, groups, -1, depth))
    for i, j in np.ndindex(kh, kw):
        dwindows[..., i, j, :] += taps[i, j]
