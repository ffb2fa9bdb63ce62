"""Convolution: out[n, o, y, x] = bias[o] + sum over c, i, j of weight[o, c, i, j] * x[n, c, y + i, x + j].

With stride s, dilation d and padding p, the pixel read is (s y + d i - p, s x + d j - p), and is zero outside the map.
With groups, each output channel sees only the input channels of its own group. Two kernels compute this, `direct` and
`winograd`; the shapes alone decide between them, so the choice is the same on every machine.
"""

from functools import lru_cache, partial
from typing import Literal

import numpy as np

from fnnet.checks import Size, at_least, image_shape, pair, parameter, require
from fnnet.errors import LayerError
from fnnet.init import Initializer, he
from fnnet.kernels import direct, winograd
from fnnet.kernels.windows import Window
from fnnet.keys import Key
from fnnet.layout import Array, Shape, to_hwnc, to_nchw
from fnnet.op import Grads, Op, Params, constructor

Algorithm = Literal["auto", "direct", "winograd"]
Cache = direct.Saved | winograd.Saved


def forward(
    channels: int, window: Window, groups: int, algorithm: Algorithm, params: Params, x: Array
) -> tuple[Array, Cache]:
    """(N, C, H, W) -> (N, channels, H', W')."""
    weight = parameter(params, "weight", _weight_shape(channels, window, groups, x.shape[1:]), x)
    filters, bias = np.ascontiguousarray(weight.transpose(2, 3, 1, 0)), parameter(params, "bias", (channels,), x)
    maps = x.transpose(2, 3, 0, 1)
    cache: Cache
    if (choose(window, maps.shape, channels, groups) if algorithm == "auto" else algorithm) == "winograd":
        out, cache = winograd.forward(window, filters, bias, np.ascontiguousarray(maps))
    else:
        out, cache = direct.forward(window, filters, bias, maps)
    return to_nchw(out), cache


def backward(cache: Cache, dout: Array) -> Grads:
    """Each product weight * pixel sends dout * pixel to its weight, and dout * weight to its pixel."""
    dx, dparams = _gradients(cache, dout, wants_dx=True)
    assert dx is not None
    return Grads(to_nchw(dx), dparams)


def param_grads(cache: Cache, dout: Array) -> Params:
    """`backward` without the gradient by x."""
    return _gradients(cache, dout, wants_dx=False)[1]


def _gradients(cache: Cache, dout: Array, wants_dx: bool) -> tuple[Array | None, Params]:
    if isinstance(cache, winograd.Saved):
        dx, dfilters, dbias = winograd.backward(cache, to_hwnc(dout), wants_dx)
    else:
        dx, dfilters, dbias = direct.backward(cache, to_hwnc(dout), wants_dx)
    return dx, {"weight": dfilters.transpose(3, 2, 0, 1), "bias": dbias}


@lru_cache(maxsize=256)
def choose(window: Window, shape: Shape, channels: int, groups: int) -> Algorithm:
    """The kernel with the lower estimated cost on (H, W, N, C) maps."""
    job = (window, shape, channels, groups)
    wins = winograd.fits(window) and winograd.cost(*job, winograd.best_tile(*job)) < direct.cost(*job)
    return "winograd" if wins else "direct"


def _weight_shape(channels: int, window: Window, groups: int, shape: Shape) -> Shape:
    depth = image_shape(shape)[0]
    if depth % groups:
        raise LayerError(f"expected input channels that divide into {groups} groups, got {depth}")
    return (channels, depth // groups, *window.kernel)


def initialize(
    channels: int, window: Window, groups: int, init: Initializer, bias: float, key: Key, shape: Shape, dtype: np.dtype
) -> tuple[Params, Shape]:
    """The weight is stored as (kh, kw, in, out), the order in which the kernels read it."""
    _, depth, kh, kw = _weight_shape(channels, window, groups, shape)
    filters = init(key, (kh, kw, depth, channels), kh * kw * depth, kh * kw * channels // groups).astype(dtype)
    params = {"weight": filters.transpose(3, 2, 0, 1), "bias": np.full(channels, bias, dtype)}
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
    algorithm: Algorithm = "auto",
    init: Initializer = he,
    bias: float = 0.0,
) -> Op:
    """A convolution with `channels` filters. `init` draws the weights, and the biases start at `bias`."""
    at_least(1, channels=channels, groups=groups)
    require(channels % groups == 0, f"channels must divide into groups, got {channels} and {groups}")
    window = Window(
        pair("kernel", kernel), pair("stride", stride), pair("padding", padding, 0), pair("dilation", dilation)
    )
    require(
        algorithm != "winograd" or winograd.fits(window),
        f'algorithm="winograd" needs stride 1, dilation 1 and a kernel of at most {winograd.LONGEST_KERNEL}; use "auto"',
    )
    return Op(
        partial(forward, channels, window, groups, algorithm),
        backward,
        partial(initialize, channels, window, groups, init, bias),
        param_grads,
    )
