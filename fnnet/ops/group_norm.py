"""Group normalisation: out = weight * (x - mean) / sqrt(variance + eps) + bias.

The channels are cut into groups. The mean and variance are those of one group of one sample, over all its pixels, so
the batch plays no part, and training and inference are the same. Each channel has its own weight and bias.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.core import Array, Grads, LayerError, Op, Params, constructor
from fnnet.core.checks import at_least
from fnnet.kernels import group_norm as kernel
from fnnet.ops._channels import UNCHANGED, along_channels, channel_sums, expect_channels, first_channels


class Cache(NamedTuple):
    normal: Array
    deviation: Array
    weight: Array


def group_mean(groups: int, x: Array) -> Array:
    """For each channel of each sample, the mean of its group. A long sum in float32 would lose digits."""
    of_channels = x.mean(axis=tuple(range(2, x.ndim)), keepdims=True, dtype=np.float64)
    of_groups = of_channels.reshape(len(x), groups, -1).mean(axis=2)
    return of_groups.repeat(x.shape[1] // groups, axis=1).reshape(of_channels.shape).astype(x.dtype)


def forward(groups: int, eps: float, params: Params, x: Array) -> tuple[Array, Cache]:
    """(N, C, H, W) or (N, C) -> the same."""
    centred = x - group_mean(groups, x)
    deviation = np.sqrt(group_mean(groups, centred**2) + eps)
    normal, weight = centred / deviation, along_channels(params["weight"], x)
    return weight * normal + along_channels(params["bias"], x), Cache(normal, deviation, weight)


def backward(groups: int, cache: Cache, dout: Array) -> Grads:
    """x acts directly, through the mean and through the variance. Each of them gives a term of dx."""
    normal, dnormal = cache.normal, dout * cache.weight
    dx = (dnormal - group_mean(groups, dnormal) - normal * group_mean(groups, dnormal * normal)) / cache.deviation
    return Grads(dx, {"weight": channel_sums(dout * normal), "bias": channel_sums(dout)})


def expects(groups: int, params: Params, x: Array) -> None:
    """The groups are of equal size. A group of one value would be normalised to zero, whatever the input."""
    expect_channels(UNCHANGED, params, x)
    if x.shape[1] % groups:
        raise LayerError(f"expected channels that divide into {groups} groups, got {x.shape[1]}")
    if x[0].size == groups:
        raise LayerError(f"each of its {groups} groups needs more than one value; use fewer groups")


@constructor
def group_norm(groups: int, *, eps: float = 1e-5) -> Op:
    """Normalises each group of channels within each sample. Unlike `batch_norm`, it works with any batch size."""
    at_least(1, groups=groups)
    at_least(0, eps=eps)
    pair = partial(forward, groups, eps), partial(backward, groups)
    fast = kernel.functions(groups, eps)
    return Op(*pair, partial(first_channels, UNCHANGED), expects=partial(expects, groups), fast=fast)
