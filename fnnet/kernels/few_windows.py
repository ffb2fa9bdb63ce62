"""The forward convolution of a small input, such as one image, as one product with the weights as they lie.

Here it is cheaper to gather the windows in the weights' order than to reorder the weights. One `take` does that for
all channels, from a list of places that depends only on the sizes. Padding is read from a zero after each channel.
"""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fnnet.core.shapes import Array
from fnnet.kernels.products import stacks_for
from fnnet.kernels.sizes import Sizes

SETUP = 20_000  # gathering this many values takes as long as the other kernels need to get going


def suits(sizes: Sizes) -> bool:
    """Whether gathering the windows is cheaper than reordering the weights for another kernel."""
    rows, columns, batch, channels = sizes.out_shape
    return (rows * columns * batch - 2 * channels) * sizes.patch < SETUP


@lru_cache(maxsize=256)
def _plan(sizes: Sizes) -> tuple[Array, int]:
    """For each tap and window, the place of its pixel in a channel; and into how many parts the product is cut."""
    window, (height, width, batch, _) = sizes.window, sizes.shape
    numbers = np.arange(height * width * batch).reshape(height, width, batch)
    padded = np.pad(numbers, (*window.border[2:], (0, 0)), constant_values=numbers.size)
    windows = sliding_window_view(padded, window.span, axis=(0, 1))[:: window.stride[0], :: window.stride[1]]
    places = windows[..., :: window.dilation[0], :: window.dilation[1]].transpose(3, 4, 0, 1, 2).flatten()
    stacks = stacks_for(sizes.channels, len(places) * sizes.depth, 4, 4)
    return places, stacks[0].parts if len(stacks) == 1 else 1


def forward(sizes: Sizes, weight: Array, bias: Array | None, x: Array) -> Array:
    """(N, C, H, W) -> (N, O, H', W')."""
    (places, parts), (height, width, batch, inputs), channels = _plan(sizes), sizes.shape, sizes.channels
    planes = np.zeros((inputs, height * width * batch + 1), x.dtype)
    planes[:, :-1].reshape(inputs, height, width, batch)[...] = x.transpose(1, 2, 3, 0)
    windows = planes.take(places, axis=1, mode="wrap").reshape(weight.size // channels, -1)
    if windows.shape[1] > channels:
        out = windows.T @ weight.reshape(channels, -1).T
    else:
        out = (weight.reshape(parts, channels // parts, -1) @ windows).reshape(channels, -1).T
    if bias is not None:
        out += bias
    return out.reshape(sizes.out_shape).transpose(2, 3, 0, 1)
