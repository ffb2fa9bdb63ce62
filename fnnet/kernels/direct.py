"""Direct convolution (im2col): copy each window into a row of a matrix, and multiply by the filters.

The patch matrix is kh * kw times the input, so it is built for a band of output rows at a time, and built again in
backward instead of being kept. Copying is fast when it moves long runs. With many channels the runs are the channels;
with few, the maps are first split into planes, one a channel, and the runs go along the batch and the image's rows.
"""

from functools import lru_cache

import numpy as np

from fnnet.kernels.products import by_group, column_sums, flat, inner, tall
from fnnet.kernels.recording import Recorder, Recording, empty, replay
from fnnet.kernels.windows import Convolution, bands
from fnnet.layout import Array, Shape

FEW = 16  # fewer channels than this in a group go by planes
CACHED = 1 << 20  # values in a band's patch matrix, unless the filters are larger
MOVE = 20  # in multiply-adds: copying a value into a patch


def cost(job: Convolution) -> float:
    """An estimate of the time, in multiply-adds."""
    rows, columns, batch, channels = job.out_shape
    return rows * columns * batch * job.patch * (channels + MOVE * job.groups)


def _bands(job: Convolution) -> list[slice]:
    rows, columns, batch, channels = job.out_shape
    return bands(rows, max(CACHED, 4 * job.patch * channels) // (columns * batch * job.groups * job.patch))


def _stored_shape(job: Convolution) -> Shape:
    """The padded maps in memory: (H, W, N, C), or by planes (C, H, W, N)."""
    shape = job.window.padded_shape(job.shape)
    return (shape[3], *shape[:3]) if job.depth < FEW else shape


def _interior(job: Convolution, stored: Array) -> Array:
    """A view of padded maps as (H, W, N, C), without the padding."""
    return job.window.unpad(stored.transpose(1, 2, 3, 0) if job.depth < FEW else stored)


def _padded(job: Convolution, x: Array) -> Array:
    stored = np.zeros(_stored_shape(job), x.dtype)
    _interior(job, stored)[...] = x
    return stored


def _windows(job: Convolution, stored: Array, rows: slice) -> Array:
    """A view of the windows for these output rows: (groups, rows, columns, N, kh, kw, C / groups)."""
    (kernel, stride, _, dilation), (down, across, sample, channel) = job.window, _interior(job, stored).strides
    shape = (job.groups, rows.stop - rows.start, *job.out_shape[1:3], *kernel, job.depth)
    places, taps = (down * stride[0], across * stride[1], sample), (down * dilation[0], across * dilation[1], channel)
    return np.ndarray(shape, stored.dtype, stored, rows.start * places[0], (channel * job.depth, *places, *taps))


def _patches(r: Recorder, job: Convolution, stored: Array, rows: slice) -> Array:
    """(groups, windows, kh * kw * C / groups)."""
    windows = _windows(job, stored, rows)
    windows = windows.transpose(0, 4, 5, 6, 1, 2, 3) if job.depth < FEW else windows
    copy = r.blank(windows.shape)
    r.call(np.copyto, copy, windows)
    return copy.reshape(job.groups, job.patch, -1).mT if job.depth < FEW else copy.reshape(job.groups, -1, job.patch)


def _matrices(job: Convolution, a: Array) -> Array:
    """Filters or output maps -> a view with a matrix for each group, and a column for each of its channels."""
    return by_group(a.reshape(-1, job.channels), job.groups)


@lru_cache(maxsize=256)
def _forward(job: Convolution, dtype: np.dtype) -> Recording:
    r = Recorder(dtype, _stored_shape(job), job.taps_shape, (job.channels,), job.out_shape)
    padded, taps, bias, out = r.arguments
    biases = r.blank(job.out_shape[1:])  # NumPy broadcasts a long row much faster than a short one
    r.call(np.copyto, biases, bias)
    for rows in _bands(job):
        tall(r, _patches(r, job, padded, rows), _matrices(job, taps), _matrices(job, out[rows]))
        r.call(np.add, flat(out[rows]), biases.reshape(-1), flat(out[rows]))
    return r.finish()


@lru_cache(maxsize=256)
def _backward(job: Convolution, dtype: np.dtype, wants_dx: bool) -> Recording:
    stored = _stored_shape(job)
    r = Recorder(dtype, stored, job.taps_shape, job.out_shape, stored, job.taps_shape, (job.channels,))
    padded, taps, dout, dpadded, dtaps, dbias = r.arguments
    sums = r.blank(job.out_shape[2:])
    transposed = r.blank(by_group(taps, job.groups).mT.shape)
    if wants_dx and job.depth >= FEW:
        r.call(np.copyto, transposed, by_group(taps, job.groups).mT)
    for rows in _bands(job):
        dband, part = _matrices(job, dout[rows]), r.blank(taps.shape) if rows.start else dtaps
        inner(r, _patches(r, job, padded, rows), dband, _matrices(job, part))
        if rows.start:
            r.call(np.add, dtaps, part, dtaps)
        column_sums(r, dout[rows].reshape(-1, sums.size), sums.reshape(-1), adds=rows.start > 0)
        if wants_dx:
            _add_to_windows(r, job, taps, transposed, dband, _windows(job, dpadded, rows))
    column_sums(r, sums, dbias)
    return r.finish()


def _add_to_windows(
    r: Recorder, job: Convolution, taps: Array, transposed: Array, dband: Array, dwindows: Array
) -> None:
    """Windows overlap, but no two put the same tap on the same pixel: so the gradient is added a tap at a time."""
    places = dwindows.shape[1:4]
    if job.depth < FEW:
        planes = r.blank((job.groups, len(taps), job.depth, *places))
        r.call(np.matmul, _matrices(job, taps), dband.mT, planes.reshape(job.groups, job.patch, -1))
        shares = planes.transpose(1, 0, 3, 4, 5, 2)
    else:
        shares = r.blank((len(taps), job.groups, *places, job.depth))
        tall(r, dband, transposed, shares.reshape(len(taps), job.groups, -1, job.depth))
    for (i, j), share in zip(np.ndindex(job.window.kernel), shares, strict=True):
        r.call(np.add, dwindows[..., i, j, :], share, dwindows[..., i, j, :])


def forward(job: Convolution, filters: Array, bias: Array, x: Array) -> Array:
    """Contiguous (kh, kw, C / groups, O) filters on (H, W, N, C) maps -> (H', W', N, O)."""
    out = empty(job.out_shape, x.dtype)
    replay(_forward(job, x.dtype), _padded(job, x), filters, np.ascontiguousarray(bias), out)
    return out


def backward(job: Convolution, filters: Array, x: Array, dout: Array, wants_dx: bool) -> tuple[Array, Array, Array]:
    """The gradients by x (blank unless wanted), the filters and the bias."""
    dpadded = (np.zeros if wants_dx else np.empty)(_stored_shape(job), x.dtype)
    dfilters, dbias = empty(filters.shape, x.dtype), np.empty(job.channels, x.dtype)
    replay(_backward(job, x.dtype, wants_dx), _padded(job, x), filters, dout, dpadded, dfilters, dbias)
    return _interior(job, dpadded), dfilters, dbias
