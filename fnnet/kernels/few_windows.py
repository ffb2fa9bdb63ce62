"""The forward convolution of a small input, such as one image, with as few NumPy calls as possible.

One `take` gathers the windows, from a list of places that depends only on the sizes. That gives each window tap by
tap, while the weights lie channel by channel, so the smaller of the two is reordered. One product then does the rest.
"""

import math
from functools import partial

import numpy as np

from fnnet.execution.calls import take
from fnnet.kernels.layout import window_places
from fnnet.kernels.products import SHARED, contiguous, matmul, matmul_by_rows, multiplies_in_place
from fnnet.kernels.recording import Recorder, Recording
from fnnet.kernels.sizes import Sizes
from fnnet.trees import read_only

SETUP = 20_000  # gathering this many values takes as long as the other kernels need to get going
MOST = 1 << 19  # values to gather, which bounds the memory of the lists of places


def suits(sizes: Sizes) -> bool:
    """Whether the input is small enough."""
    rows, columns, batch, channels = sizes.out_shape
    gathered = rows * columns * batch * sizes.patch
    return gathered < min(2 * channels * sizes.patch + SETUP, MOST)


def cost(sizes: Sizes) -> float:
    """An estimate of the time, in multiply-adds."""
    return math.prod(sizes.out_shape) * sizes.patch


def recording(sizes: Sizes, dtype: np.dtype) -> Recording:
    """The calls on (H, W, N, C) maps, the weights, the bias, and the (H', W', N, O) output."""
    recorder = Recorder(dtype, sizes.shape, sizes.filters_shape, (sizes.channels,), sizes.out_shape)
    (x, filters, bias, out), places, (channels, depth, taps) = (
        recorder.arguments,
        window_places(sizes.window, sizes.shape[:3]),
        sizes.filters_shape,
    )
    pixels = recorder.blank((x.size // depth + 1, depth))
    recorder.call(np.ndarray.fill, pixels[-1], 0)
    recorder.call(np.ndarray.__setitem__, pixels[:-1], ..., x.reshape(-1, depth))
    if len(places) > channels:
        recorder.call(partial(take, places), pixels, windows := recorder.blank((*places.shape, depth)))
        matrix = contiguous(recorder, filters.T).reshape(-1, channels)
    elif multiplies_in_place():  # there, a product with the identity transposes twice as fast as a copy
        recorder.call(partial(take, places), pixels, by_tap := recorder.blank((*places.shape, depth)))
        identity = read_only(np.eye(taps, dtype=dtype, order="F"))
        recorder.call(np.matmul, by_tap.mT, identity, windows := recorder.blank(by_tap.mT.shape))
        matrix = filters.reshape(channels, -1).T
    else:
        places = places[:, None] * depth + np.arange(depth)[:, None]
        recorder.call(partial(take, places), pixels.reshape(-1), windows := recorder.blank(places.shape))
        matrix = filters.reshape(channels, -1).T
    windows, pixels = windows.reshape(len(places), -1), out.reshape(-1, channels)
    if windows.size * channels > SHARED and not matrix.flags.c_contiguous:  # BLAS reads large weights best on the left
        matmul(recorder, matrix.T, windows.T, by_channel := recorder.blank(pixels.T.shape))
        recorder.call(np.copyto, pixels, by_channel.T)
    else:
        matmul_by_rows(recorder, windows, matrix, pixels)
    if not sizes.has_bias:
        return recorder.finish()
    if len(places) > 100:  # NumPy broadcasts a long row much faster than a short one
        recorder.call(np.ndarray.__setitem__, biases := recorder.blank(out.shape[1:]), ..., bias)
        bias = biases
    recorder.call(np.add, out, bias, out)
    return recorder.finish()
