"""Direct convolution (im2col): copy each window into a row of a matrix, and multiply by the filters.

The patch matrix is kh * kw times the input, so it is built for a band of output rows at a time, and built again in
backward instead of being kept. Copying is fast when it moves long runs. With many channels the runs are the channels;
with few, the maps are first split into planes, one a channel, and the runs go along the batch and the image's rows.
"""

from functools import lru_cache

import numpy as np

from fnnet.kernels.products import STAGGER, by_group, by_tap, column_sums, inner, tall
from fnnet.kernels.recording import Recorder, Recording, empty, replay
from fnnet.kernels.windows import Convolution, bands
from fnnet.layout import Array, Shape

FEW = 16  # fewer channels than this in a group go by planes
CACHED = 1 << 20  # values in a band's patch matrix, unless the filters are larger
SHORT = 256  # with no more outputs for each channel than this, the bias is added as it is
CLASH = 512  # bytes: values a multiple of this apart compete for a few sets of the cache
MOVE = 20  # in multiply-adds: copying a value into a patch


def cost(job: Convolution) -> float:
    """An estimate of the time, in multiply-adds."""
    rows, columns, batch, channels = job.out_shape
    return rows * columns * batch * job.patch * (channels + MOVE * job.groups)


def _bands(job: Convolution) -> list[slice]:
    rows, columns, batch, channels = job.out_shape
    copied = job.patch // job.window.kernel[0] * job.window.stride[0] if _shares_rows(job) else job.patch
    return bands(rows, max(CACHED, 4 * job.patch * channels) // (columns * batch * job.groups * copied))


def _shares_rows(job: Convolution) -> bool:
    return job.depth < FEW and job.window.dilation[0] == 1 and job.window.stride[0] < job.window.kernel[0]


def _stored_shape(job: Convolution) -> Shape:
    """The padded maps in memory: (H, W, N, C), or by planes (C, H, W, N)."""
    shape = job.window.padded_shape(job.shape)
    return (shape[3], *shape[:3]) if job.depth < FEW else shape


def _interior(job: Convolution, stored: Array) -> Array:
    """A view of padded maps as (H, W, N, C), without the padding."""
    return job.window.unpad(stored.transpose(1, 2, 3, 0) if job.depth < FEW else stored)


def arranged(job: Convolution, x: Array) -> Array:
    """(H, W, N, C) maps with any strides, as `forward` and `backward` read them: contiguous, or as padded planes."""
    if job.depth >= FEW:
        return np.ascontiguousarray(x)
    if x.strides[2] % CLASH == 0:  # gathering from samples this far apart is slow, so first move them further apart
        samples = x.transpose(2, 3, 0, 1)
        spaced = np.empty((len(samples), samples[0].size + STAGGER), x.dtype)[:, STAGGER:].reshape(samples.shape)
        spaced[...] = samples
        x = spaced.transpose(2, 3, 0, 1)
    planes = np.zeros(_stored_shape(job), x.dtype)
    _interior(job, planes)[...] = x
    return planes


def _arranged_shape(job: Convolution) -> Shape:
    return _stored_shape(job) if job.depth < FEW else job.shape


def _padded(r: Recorder, job: Convolution, x: Array) -> Array:
    if x.shape == _stored_shape(job):
        return x
    stored = r.blank(_stored_shape(job))
    r.call(np.ndarray.fill, stored, 0)
    r.call(np.copyto, _interior(job, stored), x)
    return stored


def _windows(job: Convolution, stored: Array, rows: slice) -> Array:
    """A view of the windows for these output rows: (groups, rows, columns, N, kh, kw, C / groups)."""
    (kernel, stride, _, dilation), (down, across, sample, channel) = job.window, _interior(job, stored).strides
    shape = (job.groups, rows.stop - rows.start, *job.out_shape[1:3], *kernel, job.depth)
    places, taps = (down * stride[0], across * stride[1], sample), (down * dilation[0], across * dilation[1], channel)
    return np.ndarray(shape, stored.dtype, stored, rows.start * places[0], (channel * job.depth, *places, *taps))


def _patches(r: Recorder, job: Convolution, stored: Array, rows: slice) -> Array:
    """(parts, groups, windows, kh * kw * C / groups). By planes, each output row is a part."""
    if job.depth >= FEW:
        copy = windows = _windows(job, stored, rows)
        if not windows.flags.c_contiguous:  # those of a 1×1 kernel may be
            r.call(np.copyto, copy := r.blank(windows.shape), windows)
        return copy.reshape(1, job.groups, -1, job.patch)
    (taps, across), (stride, sideways), _, _ = window = job.window
    if _shares_rows(job):
        one_row = job._replace(window=window._replace(kernel=(1, across), stride=(1, sideways)))
        windows = _windows(one_row, stored, slice(rows.start * stride, (rows.stop - 1) * stride + taps))
    else:
        windows, stride = _windows(job, stored, rows), taps
    lines, places = windows.transpose(0, 1, 4, 5, 6, 2, 3), job.out_shape[1] * job.shape[2]
    copy = r.blank((job.groups, lines[0].size // places, places + STAGGER))
    r.call(np.copyto, copy[..., :places].reshape(lines.shape), lines)
    group, line, item = copy.strides
    shape = (rows.stop - rows.start, job.groups, places, job.patch)
    return np.ndarray(shape, r.dtype, copy, 0, (stride * across * job.depth * line, group, item, line))


def _matrices(job: Convolution, a: Array, *parts: int) -> Array:
    """Filters or output maps -> a view with a matrix for each group, and a column for each of its channels."""
    return by_group(a.reshape(*parts, -1, job.channels), job.groups)


@lru_cache(maxsize=256)
def _forward(job: Convolution, dtype: np.dtype) -> Recording:
    r = Recorder(dtype, _arranged_shape(job), job.filters_shape, (job.channels,), job.out_shape)
    x, filters, bias, out = r.arguments
    padded, biases = _padded(r, job, x), bias
    if out.size > SHORT * job.channels:  # NumPy broadcasts a long row much faster than a short one
        r.call(np.copyto, biases := r.blank(job.out_shape[1:]), bias)
    for rows in _bands(job):
        patches = _patches(r, job, padded, rows)
        tall(r, patches, _matrices(job, filters), _matrices(job, out[rows], len(patches)))
        r.call(np.add, out[rows], biases, out[rows])
    return r.finish()


@lru_cache(maxsize=256)
def _backward(job: Convolution, dtype: np.dtype, wants_dx: bool) -> Recording:
    r = Recorder(
        dtype,
        _arranged_shape(job),
        job.filters_shape,
        job.out_shape,
        _stored_shape(job),
        job.filters_shape,
        (job.channels,),
    )
    x, filters, dout, dpadded, dfilters, dbias = r.arguments
    taps, dtaps = by_tap(filters), by_tap(dfilters)
    padded, sums = _padded(r, job, x), r.blank(job.out_shape[2:])
    transposed = r.blank(by_group(taps, job.groups).mT.shape)
    if wants_dx and job.depth >= FEW:
        r.call(np.copyto, transposed, by_group(taps, job.groups).mT)
    for rows in _bands(job):
        patches, part = _patches(r, job, padded, rows), r.blank(taps.shape) if rows.start else dtaps
        inner(r, patches, _matrices(job, dout[rows], len(patches)), _matrices(job, part))
        if rows.start:
            r.call(np.add, dtaps, part, dtaps)
        column_sums(r, dout[rows].reshape(-1, sums.size), sums.reshape(-1), adds=rows.start > 0)
        if wants_dx:
            _add_to_windows(r, job, taps, transposed, _matrices(job, dout[rows]), _windows(job, dpadded, rows))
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
    replay(_forward(job, x.dtype), x, filters, bias, out)
    return out


def backward(job: Convolution, filters: Array, x: Array, dout: Array, wants_dx: bool) -> tuple[Array, Array, Array]:
    """The gradients by x (blank unless wanted), the filters and the bias."""
    dpadded = (np.zeros if wants_dx else np.empty)(_stored_shape(job), x.dtype)
    dfilters, dbias = empty(filters.shape, x.dtype), np.empty(job.channels, x.dtype)
    replay(_backward(job, x.dtype, wants_dx), x, filters, dout, dpadded, dfilters, dbias)
    return _interior(job, dpadded), dfilters, dbias
