"""Transposed convolution: each input pixel adds a weighted copy of the kernel to one window of the output.

    windows[n, o, y, x, i, j] += sum over c of x[n, c, y, x] * weight[c, o, i, j]

The letters are those of `conv2d`, whose backward pass this is. A stride moves the windows apart, and so enlarges the
maps. The padding is cut off the output.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.core import Array, Grads, LayerError, Op, Pair, Params, Shape, Window, constructor
from fnnet.core.checks import Size, at_least, image_shape, pair, require
from fnnet.init import Initializer, he
from fnnet.kernels import transposed
from fnnet.keys import Key
from fnnet.ops._weights import expect_weights, first_params
from fnnet.ops.avg_pool import windows_of


class Cache(NamedTuple):
    x: Array
    params: Params


def forward(window: Window, extra: Pair, params: Params, x: Array) -> tuple[Array, Cache]:
    """(N, C, H, W) -> (N, O, H', W'). The output gets `extra` rows at the bottom, and columns at the right."""
    shares = np.einsum("ncyx,coij->noyxij", x, params["weight"], optimize=True)
    size = np.subtract(x.shape[2:], 1) * window.stride + window.kernel + extra
    padded = np.zeros((*shares.shape[:2], *size), x.dtype)
    for i, j in np.ndindex(window.kernel):  # where windows overlap, their shares add up
        windows_of(padded, window)[..., i, j] += shares[..., i, j]
    bias = params["bias"][:, None, None] if "bias" in params else 0
    return padded[window.inside] + bias, Cache(x, params)


def backward(window: Window, cache: Cache, dout: Array) -> Grads:
    """Each pixel gathers the gradient from its window, which is an ordinary convolution."""
    dwindows = windows_of(np.pad(dout, window.border), window)
    dx = np.einsum("noyxij,coij->ncyx", dwindows, cache.params["weight"], optimize=True)
    dweight = np.einsum("noyxij,ncyx->coij", dwindows, cache.x, optimize=True)
    dbias = {"bias": np.einsum("noyx->o", dout)} if "bias" in cache.params else {}
    return Grads(dx, {"weight": dweight, **dbias})


def _out_size(window: Window, extra: Pair, shape: Shape) -> Pair:
    _, height, width = image_shape(shape)
    size = np.subtract((height, width), 1) * window.stride + window.kernel + extra - np.multiply(2, window.padding)
    if size.min() < 1:
        raise LayerError(f"its padding of {window.padding} leaves no output for maps of {height}×{width}")
    return int(size[0]), int(size[1])


def weight_shape(channels: int, window: Window, extra: Pair, shape: Shape) -> Shape:
    """(C, O, kh, kw), for images of this shape, which must leave some output."""
    _out_size(window, extra, shape)
    return shape[0], channels, *window.kernel


def initialize(
    channels: int, window: Window, extra: Pair, init: Initializer, bias: float, key: Key, shape: Shape, dtype: np.dtype
) -> tuple[Params, Shape]:
    """An output pixel lies in kernel / stride windows along each axis, so that many pixels count for its fan-in."""
    size, (height, width) = _out_size(window, extra, shape), window.kernel
    overlaps = max(1, height / window.stride[0]) * max(1, width / window.stride[1])
    weight = init(key, (height, width, shape[0], channels), round(shape[0] * overlaps), height * width * channels)
    return first_params(np.einsum("ijco->coij", weight), channels, bias, dtype), (channels, *size)


@constructor
def conv_transpose2d(
    channels: int,
    kernel: Size,
    *,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    init: Initializer = he,
    bias: bool | float = 0.0,
) -> Op:
    """Learned upsampling, to the size (H - 1) * stride + kernel - 2 * padding + output_padding, as in PyTorch.

    With `stride=2`, a kernel of 2 doubles the maps, and so does a kernel of 4 with `padding=1`.
    """
    at_least(1, channels=channels)
    window = Window(pair("kernel", kernel), pair("stride", stride), pair("padding", padding, 0))
    extra = pair("output_padding", output_padding, 0)
    require(np.less(extra, window.stride).all(), f"output_padding must be less than the stride, got {output_padding}")
    return Op(
        partial(forward, window, extra),
        partial(backward, window),
        partial(initialize, channels, window, extra, init, bias),
        expects=partial(expect_weights, partial(weight_shape, channels, window, extra), channels, bias),
        fast=transposed.functions(window, extra),
    )
