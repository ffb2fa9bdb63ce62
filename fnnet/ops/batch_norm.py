"""Batch normalisation: out = weight * (x - mean) / sqrt(variance + eps) + bias, for each channel.

In training the mean and variance are those of the batch, over all its samples and pixels. At inference they are
running statistics, which live in the params, have no gradient, and are updated by `track`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.core import Array, Grads, LayerError, Op, Params, Shape, constructor
from fnnet.core.checks import at_least, batched, expect_params, require
from fnnet.core.statistics import Moments, Statistics, measured
from fnnet.kernels import normalization
from fnnet.keys import Key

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


def track(momentum: float, params: Params, cache: Statistics) -> Params:
    """Moves the running statistics the share `momentum` of the way to the batch's, with its variance unbiased."""
    count, mean, variance = cache.moments
    batch = {"running_mean": mean, "running_var": variance * (count / (count - 1))}
    return {**params, **{name: params[name] + momentum * (value - params[name]) for name, value in batch.items()}}


def _channels(shape: Shape) -> int:
    if len(shape) not in (1, 3):
        raise LayerError(f"expected input of shape (N, C) or (N, C, H, W), got {batched(shape)}")
    return shape[0]


def expects(params: Params, x: Array) -> None:
    """Each parameter has one value for each channel."""
    expect_params(params, dict.fromkeys(STARTS, (_channels(x.shape[1:]),)), x)


def initialize(key: Key, shape: Shape, dtype: np.dtype) -> tuple[Params, Shape]:
    """It starts as the identity."""
    return {name: np.full(_channels(shape), value, dtype) for name, value in STARTS.items()}, shape


@constructor
def batch_norm(*, momentum: float = 0.1, eps: float = 1e-5) -> Op:
    """Normalises each channel over the batch and the pixels, with PyTorch's meaning of `momentum`."""
    require(0 < momentum <= 1, f"momentum must be above 0 and at most 1, got {momentum}")
    at_least(0, eps=eps)
    fast = normalization.batch_norm(eps)
    return Op(partial(forward, eps), backward, initialize, track=partial(track, momentum), expects=expects, fast=fast)
