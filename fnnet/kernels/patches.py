"""The patch matrix of direct convolution, which has a row for each window.

Copying is fast when it moves long runs. With many channels the runs are the channels. With few, the maps are first
split into planes, one a channel, and the runs go along the batch and the image's rows. The copy is then a list of
lines, one for each input row, column of the kernel and channel. An output row reads a stretch of that list which
overlaps the next row's, so the copy is only kw times the input, and not kh * kw times.
"""

import numpy as np

from fnnet.core import Array, Shape
from fnnet.kernels.layout import STAGGER, in_order, padded_shape, unpad, zeros
from fnnet.kernels.products import contiguous
from fnnet.kernels.recording import Recorder, empty
from fnnet.kernels.sizes import Sizes

FEW = 16  # fewer channels than this in a group go by planes
TALL, LONG = 5, 256  # and so do kernels this many strides tall, if an output row has this many windows
CLASH = 512  # bytes: values a multiple of this apart compete for a few sets of the cache


def _overlaps(sizes: Sizes) -> float:
    """How many output rows can share each line."""
    return max(1, sizes.window.kernel[0] / sizes.window.stride[0]) if sizes.window.dilation[0] == 1 else 1


def _by_planes(sizes: Sizes) -> bool:
    if sizes.is_pointwise:
        return False
    return sizes.depth < FEW or (_overlaps(sizes) >= TALL and sizes.out_shape[1] * sizes.shape[2] >= LONG)


def copied(sizes: Sizes) -> int:
    """How many values are copied for each window."""
    return round(sizes.groups * sizes.patch / (_overlaps(sizes) if _by_planes(sizes) else 1))


def arranged_shape(sizes: Sizes) -> Shape:
    """The shape that `arranged` gives."""
    *maps, channels = padded_shape(sizes.window, sizes.shape)
    return (channels, *maps) if _by_planes(sizes) else sizes.shape


def arranged(sizes: Sizes, x: Array) -> Array:
    """(H, W, N, C) maps with any strides -> contiguous ones, or padded planes (C, H, W, N)."""
    if not _by_planes(sizes):
        return in_order(x)
    if x.strides[2] % CLASH == 0:  # gathering from samples this far apart is slow, so first move them further apart
        samples = x.transpose(2, 3, 0, 1)
        spaced = empty((len(samples), samples[0].size + STAGGER), x.dtype)[:, STAGGER:].reshape(samples.shape)
        spaced[...] = samples
        x = spaced.transpose(2, 3, 0, 1)
    planes = zeros(arranged_shape(sizes), x.dtype)
    unpad(sizes.window, planes.transpose(1, 2, 3, 0))[...] = x
    return planes


def padded(recorder: Recorder, sizes: Sizes, x: Array) -> Array:
    """Maps as `arranged` -> padded (H, W, N, C) maps, in the same memory order."""
    if _by_planes(sizes):
        return x.transpose(1, 2, 3, 0)
    if sizes.window.padding == (0, 0):
        return x
    maps = recorder.blank(padded_shape(sizes.window, sizes.shape))
    recorder.call(np.ndarray.fill, maps, 0)
    recorder.call(np.copyto, unpad(sizes.window, maps), x)
    return maps


def windows(sizes: Sizes, maps: Array, rows: slice) -> Array:
    """A view of the windows of padded maps for these output rows: (groups, rows, columns, N, kh, kw, C / groups)."""
    (kernel, stride, _, dilation), (down, across, sample, channel) = sizes.window, maps.strides
    shape = (sizes.groups, rows.stop - rows.start, *sizes.out_shape[1:3], *kernel, sizes.depth)
    places, taps = (down * stride[0], across * stride[1], sample), (down * dilation[0], across * dilation[1], channel)
    whole = maps if maps.base is None else maps.base
    return np.ndarray(shape, maps.dtype, whole, rows.start * places[0], (channel * sizes.depth, *places, *taps))


def patches(recorder: Recorder, sizes: Sizes, maps: Array, rows: slice) -> Array:
    """(parts, groups, windows, kh * kw * C / groups) for these output rows. By planes, each row is a part."""
    if _by_planes(sizes):
        return _from_lines(recorder, sizes, maps, rows)
    return contiguous(recorder, windows(sizes, maps, rows)).reshape(1, sizes.groups, -1, sizes.patch)


def _from_lines(recorder: Recorder, sizes: Sizes, maps: Array, rows: slice) -> Array:
    (height, width), (step, sideways), _, _ = window = sizes.window
    if _overlaps(sizes) > 1:
        one_row = sizes._replace(window=window._replace(kernel=(1, width), stride=(1, sideways)))
        source = windows(one_row, maps, slice(rows.start * step, (rows.stop - 1) * step + height))
    else:
        source, step = windows(sizes, maps, rows), height
    lines, length = source.transpose(0, 1, 4, 5, 6, 2, 3), sizes.out_shape[1] * sizes.shape[2]
    copy = recorder.blank((sizes.groups, lines[0].size // length, length + STAGGER))
    recorder.call(np.copyto, copy[..., :length].reshape(lines.shape), lines)
    group, line, item = copy.strides
    shape = (rows.stop - rows.start, sizes.groups, length, sizes.patch)
    return np.ndarray(shape, recorder.dtype, copy, 0, (step * width * sizes.depth * line, group, item, line))
