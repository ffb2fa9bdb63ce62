"""Direct convolution (im2col): copy each window into a row of a matrix, and multiply by the filters.

The patch matrix is kh * kw times the input, so it is built for a band of output rows at a time, and built again in
backward instead of being kept. Copying is fast when it moves long runs. With many channels the runs are the channels;
with few, the maps are first split into planes, one a channel, and the runs go along the batch and the image's rows.
"""

from functools import lru_cache

import numpy as np

from fnnet.kernels.products import aligned, by_group, empty, inner, tall
from fnnet.kernels.windows import Convolution, bands
from fnnet.layout import Array, channel_sums, per_column

FEW = 16  # fewer channels than this in a group go by planes
CACHED = 1 << 20  # values in a band's patch matrix, unless the filters are larger
MOVE = 20  # in multiply-adds: copying a value into a patch


def cost(job: Convolution) -> float:
    """An estimate of the time, in multiply-adds."""
    rows, columns, batch, channels = job.out_shape
    return rows * columns * batch * job.patch * (channels + MOVE * job.groups)


@lru_cache(maxsize=256)
def _bands(job: Convolution) -> list[slice]:
    rows, columns, batch, channels = job.out_shape
    return bands(rows, max(CACHED, 4 * job.patch * channels) // (columns * batch * job.groups * job.patch))


def _padded_zeros(job: Convolution, dtype: np.dtype) -> Array:
    """(H, W, N, C) with room for the padding, stored as (C, H, W, N) if it goes by planes."""
    shape = job.window.padded_shape(job.shape)
    return np.zeros((shape[3], *shape[:3]), dtype).transpose(1, 2, 3, 0) if job.depth < FEW else np.zeros(shape, dtype)


def _padded(job: Convolution, x: Array) -> Array:
    padded = _padded_zeros(job, x.dtype)
    job.window.unpad(padded)[...] = x
    return padded


def _windows(job: Convolution, padded: Array, rows: slice) -> Array:
    """A view of the windows for these output rows: (groups, rows, columns, N, kh, kw, C / groups)."""
    (kernel, stride, _, dilation), (down, across, sample, channel) = job.window, padded.strides
    shape = (job.groups, rows.stop - rows.start, *job.out_shape[1:3], *kernel, job.depth)
    places, taps = (down * stride[0], across * stride[1], sample), (down * dilation[0], across * dilation[1], channel)
    strides = (channel * job.depth, *places, *taps)
    return np.ndarray(shape, padded.dtype, padded.ravel("K"), rows.start * places[0], strides)


def _patches(job: Convolution, padded: Array, rows: slice) -> Array:
    """(groups, windows, kh * kw * C / groups)."""
    windows = _windows(job, padded, rows)
    if job.depth < FEW:
        return aligned(windows.transpose(0, 4, 5, 6, 1, 2, 3)).reshape(job.groups, job.patch, -1).mT
    return windows.copy().reshape(job.groups, -1, job.patch)


def _matrices(job: Convolution, a: Array) -> Array:
    """Filters or output maps -> a view with a matrix for each group, and a column for each of its channels."""
    return by_group(a.reshape(-1, job.channels), job.groups)


def forward(job: Convolution, filters: Array, bias: Array, x: Array) -> Array:
    """(kh, kw, C / groups, O) filters on (H, W, N, C) maps -> (H', W', N, O)."""
    padded, out = _padded(job, x), empty(job.out_shape, x.dtype)
    for rows in _bands(job):
        tall(_patches(job, padded, rows), _matrices(job, filters), _matrices(job, out[rows]))
        band = out[rows].reshape(rows.stop - rows.start, -1)
        band += per_column(bias, band)
    return out


def backward(job: Convolution, filters: Array, x: Array, dout: Array, wants_dx: bool) -> tuple[Array, Array, Array]:
    """The gradients by x (empty unless wanted), the filters and the bias."""
    padded, dfilters = _padded(job, x), np.zeros(filters.shape, x.dtype)
    total = _matrices(job, dfilters)
    for rows in _bands(job):
        total += inner(_patches(job, padded, rows), _matrices(job, dout[rows]), empty(total.shape, x.dtype))
    dbias = channel_sums(dout.reshape(-1, dout.shape[2] * job.channels), job.channels)
    return _input_gradient(job, filters, dout) if wants_dx else np.empty(0), dfilters, dbias


def _input_gradient(job: Convolution, filters: Array, dout: Array) -> Array:
    """Windows overlap, but no two put the same tap on the same pixel: so the gradient is added a tap at a time."""
    dpadded, kernel = _padded_zeros(job, dout.dtype), job.window.kernel
    transposed = aligned(by_group(filters, job.groups).mT)
    for rows in _bands(job):
        dwindows, dband = _windows(job, dpadded, rows), _matrices(job, dout[rows])
        places = dwindows.shape[1:4]
        if job.depth < FEW:
            planes = _matrices(job, filters) @ dband.mT
            taps = planes.reshape(job.groups, *kernel, job.depth, *places).transpose(1, 2, 0, 4, 5, 6, 3)
        else:
            taps = empty((*kernel, job.groups, *places, job.depth), dout.dtype)
            tall(dband, transposed, taps.reshape(*kernel, job.groups, -1, job.depth))
        for i, j in np.ndindex(kernel):
            tap = dwindows[..., i, j, :]
            tap += taps[i, j]
    return job.window.unpad(dpadded)
