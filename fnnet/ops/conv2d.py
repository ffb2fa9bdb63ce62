"""Convolution: out[n, o, y, x] = bias[o] + sum over c, i, j of weight[o, c, i, j] * x[n, c, y + i, x + j].

With stride s, dilation d and padding p, the pixel read is (s y + d i - p, s x + d j - p), and is zero outside the map.
With groups, each output channel sees only the input channels of its own group. Two kernels compute this, `direct` and
`winograd`; the shapes alone decide between them, so the choice is the same on every machine.
"""

from functools import lru_cache, partial
from typing import Literal, NamedTuple

import numpy as np

from fnnet.checks import Size, at_least, image_shape, pair, parameter, require
from fnnet.errors import LayerError
from fnnet.init import Initializer, he
from fnnet.kernels import direct, winograd
from fnnet.kernels.windows import Convolution, Window
from fnnet.keys import Key
from fnnet.layout import Array, Shape, to_hwnc, to_nchw
from fnnet.op import Grads, Op, Params, constructor

Algorithm = Literal["auto", "direct", "winograd"]
KERNELS = {"direct": direct, "winograd": winograd}


class Cache(NamedTuple):
    algorithm: str
    job: Convolution
    filters: Array
    maps: Array


def forward(
    channels: int, window: Window, groups: int, algorithm: Algorithm, params: Params, x: Array
) -> tuple[Array, Cache]:
    """(N, C, H, W) -> (N, channels, H', W')."""
    job, chosen = plan(channels, window, groups, algorithm, x.shape)
    kernel, weight = KERNELS[chosen], parameter(params, "weight", (channels, job.depth, *window.kernel), x)
    filters, maps = np.ascontiguousarray(weight.transpose(2, 3, 1, 0)), kernel.arranged(job, x.transpose(2, 3, 0, 1))
    out = kernel.forward(job, filters, parameter(params, "bias", (channels,), x), maps)
    return to_nchw(out), Cache(chosen, job, filters, maps)


def backward(cache: Cache, dout: Array) -> Grads:
    """Each product weight * pixel sends dout * pixel to its weight, and dout * weight to its pixel."""
    dmaps, dparams = _gradients(cache, dout, wants_dx=True)
    return Grads(to_nchw(dmaps), dparams)


def param_grads(cache: Cache, dout: Array) -> Params:
    """`backward` without the gradient by x."""
    return _gradients(cache, dout, wants_dx=False)[1]


def _gradients(cache: Cache, dout: Array, wants_dx: bool) -> tuple[Array, Params]:
    algorithm, job, filters, maps = cache
    dmaps, dfilters, dbias = KERNELS[algorithm].backward(job, filters, maps, to_hwnc(dout), wants_dx)
    return dmaps, {"weight": dfilters.transpose(3, 2, 0, 1), "bias": dbias}


@lru_cache(maxsize=256)
def plan(channels: int, window: Window, groups: int, algorithm: Algorithm, shape: Shape) -> tuple[Convolution, str]:
    """The sizes for (N, C, H, W) input, and the kernel: for "auto", the one with the lower estimated cost."""
    batch, (inputs, height, width) = shape[0], image_shape(shape[1:])
    if inputs % groups:
        raise LayerError(f"expected input channels that divide into {groups} groups, got {inputs}")
    out_shape = (*window.positions(height, width), batch, channels)
    job = Convolution(window, (height, width, batch, inputs), out_shape, channels, groups, inputs // groups)
    if algorithm == "auto":
        algorithm = "winograd" if winograd.fits(window) and winograd.cost(job) < direct.cost(job) else "direct"
    return job, algorithm


def initialize(
    channels: int, window: Window, groups: int, init: Initializer, bias: float, key: Key, shape: Shape, dtype: np.dtype
) -> tuple[Params, Shape]:
    """The weight is stored as (kh, kw, in, out), the order in which the kernels read it."""
    job, _ = plan(channels, window, groups, "direct", (1, *shape))
    fan_out = window.kernel[0] * window.kernel[1] * channels // groups
    filters = init(key, (*window.kernel, job.depth, channels), job.patch, fan_out).astype(dtype)
    params = {"weight": filters.transpose(3, 2, 0, 1), "bias": np.full(channels, bias, dtype)}
    return params, (channels, *job.out_shape[:2])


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
        f'algorithm="winograd" needs dilation 1, and a kernel of 1 to {winograd.LONGEST_KERNEL} times the stride',
    )
    return Op(
        partial(forward, channels, window, groups, algorithm),
        backward,
        partial(initialize, channels, window, groups, init, bias),
        param_grads,
    )
