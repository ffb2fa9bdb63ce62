"""The patch matrix of direct convolution, which has a row for each window.

Copying is fast when it moves long runs. With many channels the runs are the channels. With few, the maps are first
split into planes, one a channel, and the runs go along the batch and the image's rows. The copy is then a list of
lines, one for each input row, column of the kernel and channel. An output row reads a stretch of that list which
overlaps the next row's, so the copy is only kw times the input, and not kh * kw times.
"""

import numpy as np

from fnnet.core.shapes import Array, Shape
from fnnet.kernels.products import STAGGER
from fnnet.kernels.recording import Recorder
from fnnet.kernels.windows import Convolution

FEW = 16  # fewer channels than this in a group go by planes
TALL, LONG = 5, 256  # and so do kernels this many strides tall, if an output row has this many windows
CLASH = 512  # bytes: values a multiple of this apart compete for a few sets of the cache


def _overlaps(job: Convolution) -> float:
    """How many output rows can share each line."""
    return max(1, job.window.kernel[0] / job.window.stride[0]) if job.window.dilation[0] == 1 else 1


def _by_planes(job: Convolution) -> bool:
    return job.depth < FEW or (_overlaps(job) >= TALL and job.out_shape[1] * job.shape[2] >= LONG)


def copied(job: Convolution) -> int:
    """How many values are copied for each window."""
    return round(job.groups * job.patch / (_overlaps(job) if _by_planes(job) else 1))


def arranged_shape(job: Convolution) -> Shape:
    """The shape that `arranged` gives."""
    *maps, channels = job.window.padded_shape(job.shape)
    return (channels, *maps) if _by_planes(job) else job.shape


def arranged(job: Convolution, x: Array) -> Array:
    """(H, W, N, C) maps with any strides -> contiguous ones, or padded planes (C, H, W, N)."""
    if not _by_planes(job):
        return np.ascontiguousarray(x)
    if x.strides[2] % CLASH == 0:  # gathering from samples this far apart is slow, so first move them further apart
        samples = x.transpose(2, 3, 0, 1)
        spaced = np.empty((len(samples), samples[0].size + STAGGER), x.dtype)[:, STAGGER:].reshape(samples.shape)
        spaced[...] = samples
        x = spaced.transpose(2, 3, 0, 1)
    planes = np.zeros(arranged_shape(job), x.dtype)
    job.window.unpad(planes.transpose(1, 2, 3, 0))[...] = x
    return planes


def padded(r: Recorder, job: Convolution, x: Array) -> Array:
    """Maps as `arranged` -> padded (H, W, N, C) maps, in the same memory order."""
    if _by_planes(job):
        return x.transpose(1, 2, 3, 0)
    if job.window.padding == (0, 0):
        return x
    maps = r.blank(job.window.padded_shape(job.shape))
    r.call(np.ndarray.fill, maps, 0)
    r.call(np.copyto, job.window.unpad(maps), x)
    return maps


def windows(job: Convolution, maps: Array, rows: slice) -> Array:
    """A view of the windows of padded maps for these output rows: (groups, rows, columns, N, kh, kw, C / groups)."""
    (kernel, stride, _, dilation), (down, across, sample, channel) = job.window, maps.strides
    shape = (job.groups, rows.stop - rows.start, *job.out_shape[1:3], *kernel, job.depth)
    places, taps = (down * stride[0], across * stride[1], sample), (down * dilation[0], across * dilation[1], channel)
    whole = maps if maps.base is None else maps.base
    return np.ndarray(shape, maps.dtype, whole, rows.start * places[0], (channel * job.depth, *places, *taps))


def patches(r: Recorder, job: Convolution, maps: Array, rows: slice) -> Array:
    """(parts, groups, windows, kh * kw * C / groups) for these output rows. By planes, each row is a part."""
    if _by_planes(job):
        return _from_lines(r, job, maps, rows)
    copy = source = windows(job, maps, rows)
    if not source.flags.c_contiguous:  # that of a 1×1 kernel may be
        r.call(np.copyto, copy := r.blank(source.shape), source)
    return copy.reshape(1, job.groups, -1, job.patch)


def _from_lines(r: Recorder, job: Convolution, maps: Array, rows: slice) -> Array:
    (height, width), (step, sideways), _, _ = window = job.window
    if _overlaps(job) > 1:
        one_row = job._replace(window=window._replace(kernel=(1, width), stride=(1, sideways)))
        source = windows(one_row, maps, slice(rows.start * step, (rows.stop - 1) * step + height))
    else:
        source, step = windows(job, maps, rows), height
    lines, length = source.transpose(0, 1, 4, 5, 6, 2, 3), job.out_shape[1] * job.shape[2]
    copy = r.blank((job.groups, lines[0].size // length, length + STAGGER))
    r.call(np.copyto, copy[..., :length].reshape(lines.shape), lines)
    group, line, item = copy.strides
    shape = (rows.stop - rows.start, job.groups, length, job.patch)
    return np.ndarray(shape, r.dtype, copy, 0, (step * width * job.depth * line, group, item, line))
