"""Convolution: out[n, o, y, x] = bias[o] + sum over c, i, j of weight[o, c, i, j] * x[n, c, y + i, x + j].

With stride s, dilation d and padding p, the pixel read is (s y + d i - p, s x + d j - p), and is zero outside the map.
With groups, each output channel sees only the input channels of its own group. Two kernels compute this, `direct` and
`winograd`; the shapes alone decide between them, so the choice is the same on every machine.
"""

from functools import lru_cache, partial
from typing import Literal, NamedTuple

import numpy as np

from fnnet.core.checks import Size, at_least, image_shape, pair, parameter, require
from fnnet.core.errors import LayerError
from fnnet.core.op import Grads, Op, Params, constructor
from fnnet.core.shapes import Array, Shape
from fnnet.init import Initializer, he
from fnnet.kernels import direct, tiling, winograd
from fnnet.kernels.groups import bundle_size, bundled, unbundled
from fnnet.kernels.layout import to_hwnc, to_nchw
from fnnet.kernels.windows import Convolution, Window
from fnnet.keys import Key

Algorithm = Literal["auto", "direct", "winograd"]
KERNELS = {"direct": direct, "winograd": winograd}


class Cache(NamedTuple):
    algorithm: str
    job: Convolution
    bundle: int
    filters: Array
    maps: Array


def forward(
    channels: int, window: Window, groups: int, algorithm: Algorithm, params: Params, x: Array
) -> tuple[Array, Cache]:
    """(N, C, H, W) -> (N, channels, H', W')."""
    job, chosen, bundle = plan(channels, window, groups, algorithm, x.shape)
    kernel, weight = KERNELS[chosen], parameter(params, "weight", (channels, job.depth // bundle, *window.kernel), x)
    filters = bundled(weight.transpose(2, 3, 1, 0), job.groups, bundle)
    maps = kernel.arranged(job, x.transpose(2, 3, 0, 1))
    out = kernel.forward(job, filters, parameter(params, "bias", (channels,), x), maps)
    return to_nchw(out), Cache(chosen, job, bundle, filters, maps)


def backward(cache: Cache, dout: Array) -> Grads:
    """Each product weight * pixel sends dout * pixel to its weight, and dout * weight to its pixel."""
    dmaps, dparams = _gradients(cache, dout, wants_dx=True)
    return Grads(to_nchw(dmaps), dparams)


def param_grads(cache: Cache, dout: Array) -> Params:
    """`backward` without the gradient by x."""
    return _gradients(cache, dout, wants_dx=False)[1]


def _gradients(cache: Cache, dout: Array, wants_dx: bool) -> tuple[Array, Params]:
    algorithm, job, bundle, filters, maps = cache
    dmaps, dfilters, dbias = KERNELS[algorithm].backward(job, filters, maps, to_hwnc(dout), wants_dx)
    return dmaps, {"weight": unbundled(dfilters, job.groups, bundle).transpose(3, 2, 0, 1), "bias": dbias}


@lru_cache(maxsize=256)
def plan(
    channels: int, window: Window, groups: int, algorithm: Algorithm, shape: Shape
) -> tuple[Convolution, str, int]:
    """For (N, C, H, W) input: the sizes, the kernel, and how many groups it takes as one.

    "auto" picks the lower estimated cost. A picture's few channels go to `direct`, which alone reads them quickly.
    """
    batch, (inputs, height, width) = shape[0], image_shape(shape[1:])
    if inputs % groups:
        raise LayerError(f"expected input channels that divide into {groups} groups, got {inputs}")
    out_shape, bundle = (*window.positions(height, width), batch, channels), bundle_size(groups, inputs // groups)
    groups //= bundle
    job = Convolution(window, (height, width, batch, inputs), out_shape, channels, groups, inputs // groups)
    if algorithm == "auto":
        pays = inputs > 4 and tiling.fits(window) and tiling.cost(job) < direct.cost(job)
        algorithm = "winograd" if pays else "direct"
    return job, algorithm, bundle


def initialize(
    channels: int, window: Window, groups: int, init: Initializer, bias: float, key: Key, shape: Shape, dtype: np.dtype
) -> tuple[Params, Shape]:
    """The weight is stored as (kh, kw, in, out), the order in which the kernels read it."""
    job, _, bundle = plan(channels, window, groups, "direct", (1, *shape))
    fan_out = window.kernel[0] * window.kernel[1] * channels // groups
    filters = init(key, (*window.kernel, job.depth // bundle, channels), job.patch // bundle, fan_out).astype(dtype)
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
        algorithm != "winograd" or tiling.fits(window),
        f'algorithm="winograd" needs dilation 1, and a kernel of 1 to {tiling.LONGEST_KERNEL} times the stride',
    )
    return Op(
        partial(forward, channels, window, groups, algorithm),
        backward,
        partial(initialize, channels, window, groups, init, bias),
        param_grads,
    )
