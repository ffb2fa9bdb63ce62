"""Batch normalisation: out = weight * (x - mean) / sqrt(variance + eps) + bias, for each channel.

In training the mean and variance are those of the batch, over all its samples and pixels. At inference they are
running statistics, which live in the params, have no gradient, and are updated by `track`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor
from fnnet.core.checks import at_least, require
from fnnet.core.statistics import Measurement, Moments, measured
from fnnet.kernels import normalization
from fnnet.keys import Key
from fnnet.ops._channels import expect_channels, first_channels

STARTS = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}


class Cache(NamedTuple):
    normal: Array
    deviation: Array
    weight: Array
    moments: Moments | None  # None at inference


def forward(eps: float, params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, Cache]:
    """(N, C, H, W) or (N, C) -> the same. A key means training."""
    values = np.moveaxis(x, 1, -1)  # with the channels last, one number for each channel broadcasts over the rest
    if key is None:
        mean, variance, moments = params["running_mean"], params["running_var"], None
    else:
        rows = values.reshape(-1, x.shape[1]).astype(np.float64)  # a long sum in float32 would lose digits
        mean, variance = rows.mean(axis=0).astype(x.dtype), rows.var(axis=0).astype(x.dtype)
        moments = measured(len(rows), mean, variance)
    deviation = np.sqrt(variance + eps)
    normal = (values - mean) / deviation
    out = params["weight"] * normal + params["bias"]
    return np.moveaxis(out, -1, 1), Cache(normal, deviation, params["weight"], moments)


def backward(cache: Cache, dout: Array) -> Grads:
    """In training, x also acts through the mean and through the variance. Each of them adds a term to dx."""
    dy, samples_and_pixels = np.moveaxis(dout, 1, -1), tuple(range(dout.ndim - 1))  # dy is dout with the channels last
    dbias, dweight = dy.sum(axis=samples_and_pixels), (dy * cache.normal).sum(axis=samples_and_pixels)
    if cache.moments is None:  # at inference, the mean and the variance are constants
        through_mean = through_variance = 0
    else:
        through_mean, through_variance = dbias / cache.moments.samples, cache.normal * dweight / cache.moments.samples
    dx = (dy - through_mean - through_variance) * cache.weight / cache.deviation
    return Grads(np.moveaxis(dx, -1, 1), {"weight": dweight, "bias": dbias})


def track(momentum: float, params: Params, batch: Measurement) -> Params:
    """Moves the running statistics the share `momentum` of the way to the batch's, with its variance unbiased."""
    count, mean, variance = batch.moments
    targets = {"running_mean": mean, "running_var": variance * (count / (count - 1))}
    return {**params, **{name: params[name] + momentum * (value - params[name]) for name, value in targets.items()}}


@constructor
def batch_norm(*, momentum: float = 0.1, eps: float = 1e-5) -> Op:
    """Normalises each channel over the batch and the pixels, with PyTorch's meaning of `momentum`."""
    require(0 < momentum <= 1, f"momentum must be above 0 and at most 1, got {momentum}")
    at_least(0, eps=eps)
    init, expects = partial(first_channels, STARTS), partial(expect_channels, STARTS)
    fast = normalization.batch_norm(eps)
    return Op(partial(forward, eps), backward, init, track=partial(track, momentum), expects=expects, fast=fast)
