"""Convolution: each output is a weighted sum over one window of the input.

    out[n, o, y, x] = bias[o] + sum over c, i, j of weight[o, c, i, j] * windows[n, c, y, x, i, j]

The letters are n for the image, o and c for the output and input channel, (y, x) for the place of the window, and
(i, j) for a pixel within it. `window` holds the kernel's size, the stride, the padding and the dilation.
The channels are cut into groups g, and an output sees only the inputs of its own group. Usually there is one group.

`forward` and `backward` below are the definition. The constructor also names a `fast=` kernel, which gives the same
results and runs in their place. To run the definition itself, as for a breakpoint or an edit, use `fn.plain(model)`.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fnnet.core import Array, Grads, LayerError, Op, Params, Shape, Window, constructor
from fnnet.core.checks import Size, at_least, image_shape, pair, require
from fnnet.init import Initializer, he
from fnnet.kernels import convolution
from fnnet.keys import Key
from fnnet.ops._weights import expect_weights, first_params


class Cache(NamedTuple):
    padded: Array
    weight: Array
    has_bias: bool


def windows_of(padded: Array, window: Window, groups: int) -> Array:
    """A view in which [n, g, c, y, x, i, j] is the pixel at stride * (y, x) + dilation * (i, j)."""
    grouped = padded.reshape(len(padded), groups, -1, *padded.shape[2:])
    every_window = sliding_window_view(grouped, window.span, axis=(3, 4), writeable=True)
    return every_window[..., :: window.stride[0], :: window.stride[1], :: window.dilation[0], :: window.dilation[1]]


def forward(window: Window, groups: int, params: Params, x: Array) -> tuple[Array, Cache]:
    """(N, C, H, W) -> (N, O, H', W')."""
    padded = np.pad(x, window.border)  # zeros around each map
    weight = np.stack(np.split(params["weight"], groups))  # [o, c, i, j] -> [g, o, c, i, j]
    out = np.einsum("gocij,ngcyxij->ngoyx", weight, windows_of(padded, window, groups), optimize=True)
    bias = params["bias"][:, None, None] if "bias" in params else 0
    return out.reshape(len(x), -1, *out.shape[3:]) + bias, Cache(padded, weight, "bias" in params)


def backward(window: Window, groups: int, cache: Cache, dout: Array) -> Grads:
    """Each product weight * pixel sends dout * pixel to its weight, and dout * weight to its pixel."""
    dgroups = np.stack(np.split(dout, groups, axis=1), axis=1)  # [n, o, y, x] -> [n, g, o, y, x]
    dweight = np.einsum("ngoyx,ngcyxij->gocij", dgroups, windows_of(cache.padded, window, groups), optimize=True)
    dwindows = np.einsum("ngoyx,gocij->ngcyxij", dgroups, cache.weight, optimize=True)
    dbias = {"bias": np.einsum("noyx->o", dout)} if cache.has_bias else {}
    dpadded = np.zeros(cache.padded.shape, dout.dtype)
    # A pixel lies in several windows, and their gradients add up. The windows are a view, so += writes into dpadded.
    # For one (i, j), each window has a different pixel, so no gradient overwrites another.
    for i, j in np.ndindex(window.kernel):
        windows_of(dpadded, window, groups)[..., i, j] += dwindows[..., i, j]
    dx = dpadded[window.inside]  # without the padding
    return Grads(dx, {"weight": np.concatenate(dweight), **dbias})  # the groups joined: [g, o, c, i, j] -> [o, c, i, j]


@lru_cache(maxsize=256)
def weight_shape(channels: int, window: Window, groups: int, shape: Shape) -> Shape:
    """(O, C / groups, kh, kw), for images of this shape, which the window must fit into."""
    inputs, height, width = image_shape(shape)
    if inputs % groups:
        raise LayerError(f"expected input channels that divide into {groups} groups, got {inputs}")
    window.positions(height, width)
    return channels, inputs // groups, *window.kernel


def initialize(
    channels: int, window: Window, groups: int, init: Initializer, bias: float, key: Key, shape: Shape, dtype: np.dtype
) -> tuple[Params, Shape]:
    """`init` draws the weights with the outputs last, as it does for an affine layer."""
    _, inputs, height, width = weight_shape(channels, window, groups, shape)
    weight = init(key, (height, width, inputs, channels), height * width * inputs, height * width * channels // groups)
    params = first_params(np.einsum("ijco->ocij", weight), channels, bias, dtype)
    return params, (channels, *window.positions(*shape[1:]))


@constructor
def conv2d(
    channels: int,
    kernel: Size,
    *,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
    algorithm: convolution.Algorithm = "auto",
    init: Initializer = he,
    bias: bool | float = 0.0,
) -> Op:
    """A convolution with `channels` filters. `init` draws the weights, and `algorithm` chooses the fast kernel.

    `bias=False` leaves the bias out, `True` starts it at zero, and a number starts it at that number.
    """
    at_least(1, channels=channels, groups=groups)
    require(channels % groups == 0, f"channels must divide into groups, got {channels} and {groups}")
    window = Window(
        pair("kernel", kernel), pair("stride", stride), pair("padding", padding, 0), pair("dilation", dilation)
    )
    return Op(
        partial(forward, window, groups),
        partial(backward, window, groups),
        partial(initialize, channels, window, groups, init, bias),
        expects=partial(expect_weights, partial(weight_shape, channels, window, groups), channels, bias),
        fast=convolution.functions(window, groups, algorithm),
    )
