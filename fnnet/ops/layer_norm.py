"""Layer normalisation: out = weight * (x - mean) / sqrt(variance + eps) + bias.

The mean and variance are those of one sample, over all its values. Each feature or channel has its own weight and bias.
"""

from functools import partial

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor
from fnnet.core.checks import at_least
from fnnet.kernels import group_norm as kernel
from fnnet.ops._channels import UNCHANGED, along_channels, channel_sums, expect_channels, first_channels
from fnnet.ops.group_norm import Cache, group_mean


def mean(per_pixel: bool, x: Array) -> Array:
    """The mean of each pixel's channels, or of each sample, whose channels are then a single group."""
    return x.mean(axis=1, keepdims=True) if per_pixel else group_mean(1, x)


def forward(per_pixel: bool, eps: float, params: Params, x: Array) -> tuple[Array, Cache]:
    """(N, C) or (N, C, H, W) -> the same."""
    centred = x - mean(per_pixel, x)
    deviation = np.sqrt(mean(per_pixel, centred**2) + eps)
    normal, weight = centred / deviation, along_channels(params["weight"], x)
    return weight * normal + along_channels(params["bias"], x), Cache(normal, deviation, weight)


def backward(per_pixel: bool, cache: Cache, dout: Array) -> Grads:
    """x acts directly, through the mean and through the variance. Each of them gives a term of dx."""
    normal, dnormal = cache.normal, dout * cache.weight
    dx = (dnormal - mean(per_pixel, dnormal) - normal * mean(per_pixel, dnormal * normal)) / cache.deviation
    return Grads(dx, {"weight": channel_sums(dout * normal), "bias": channel_sums(dout)})


@constructor
def layer_norm(*, per_pixel: bool = False, eps: float = 1e-5) -> Op:
    """Normalises each sample. With `per_pixel`, it normalises each pixel over its channels, as ConvNeXt does."""
    at_least(0, eps=eps)
    pair = partial(forward, per_pixel, eps), partial(backward, per_pixel)
    fast = None if per_pixel else kernel.functions(1, eps)
    return Op(*pair, partial(first_channels, UNCHANGED), expects=partial(expect_channels, UNCHANGED), fast=fast)
