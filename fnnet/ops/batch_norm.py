"""Batch normalisation: out = weight * (x - mean) / sqrt(variance + eps) + bias, for each channel.

In training the mean and variance are those of the batch. At inference they are running statistics, which live in the
params, have no gradient, and are updated by `track`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.core.checks import at_least, batched, parameter, require
from fnnet.core.errors import LayerError
from fnnet.core.moments import Moments, Statistics
from fnnet.core.op import Grads, Op, Params, constructor
from fnnet.core.shapes import Array, Shape
from fnnet.kernels.layout import channel_sums, from_rows, per_column, to_rows
from fnnet.keys import Key


class Cache(NamedTuple):
    centred: Array
    inverse_deviation: Array
    weight: Array
    moments: Moments | None


def _channel_dots(a: Array, b: Array, channels: int) -> Array:
    return np.einsum("pc,pc->c", a, b).reshape(-1, channels).sum(axis=0)


def forward(eps: float, params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, Cache]:
    """(N, C, H, W) or (N, C) -> the same. A key means training."""
    channels = _channels(x.shape[1:])
    weight, bias, mean, variance = (
        parameter(params, name, (channels,), x) for name in ("weight", "bias", "running_mean", "running_var")
    )
    rows, count, moments = to_rows(x), x.size // channels, None
    if key is not None:
        mean = channel_sums(rows, channels) / count
    centred = rows - per_column(mean, rows)
    if key is not None:
        variance = _channel_dots(centred, centred, channels) / count
        moments = Moments(count, mean, variance)
    inverse_deviation = 1 / np.sqrt(variance + eps)
    out = centred * per_column(weight * inverse_deviation, rows)
    out += per_column(bias, rows)
    return from_rows(out, x.shape), Cache(centred, inverse_deviation, weight, moments)


def backward(cache: Cache, dout: Array) -> Grads:
    """In training x also moves the mean and variance, which takes from dout its mean and its part along x - mean."""
    centred, inverse_deviation, weight, moments = cache
    drows = to_rows(dout)
    dbias = channel_sums(drows, len(weight))
    dweight = _channel_dots(drows, centred, len(weight)) * inverse_deviation
    if moments is None:
        dx = drows.copy()
    else:
        dx = centred * per_column(-dweight * inverse_deviation / moments.samples, drows)
        dx -= per_column(dbias / moments.samples, drows)
        dx += drows
    dx *= per_column(weight * inverse_deviation, drows)
    return Grads(from_rows(dx, dout.shape), {"weight": dweight, "bias": dbias})


def track(momentum: float, params: Params, cache: Cache | Statistics) -> Params:
    """Moves the running statistics the share `momentum` of the way to the batch's, with its variance unbiased."""
    if cache.moments is None:
        return params
    count, mean, variance = cache.moments
    batch = {"running_mean": mean, "running_var": variance * (count / max(1, count - 1))}
    return {**params, **{name: params[name] + momentum * (value - params[name]) for name, value in batch.items()}}


def _channels(shape: Shape) -> int:
    if len(shape) not in (1, 3):
        raise LayerError(f"expected input of shape (N, C) or (N, C, H, W), got {batched(shape)}")
    return shape[0]


def initialize(key: Key, shape: Shape, dtype: np.dtype) -> tuple[Params, Shape]:
    """Starts as the identity."""
    starts = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}
    return {name: np.full(_channels(shape), value, dtype) for name, value in starts.items()}, shape


@constructor
def batch_norm(*, momentum: float = 0.1, eps: float = 1e-5) -> Op:
    """Normalises each channel over the batch and the pixels, with PyTorch's meaning of `momentum`."""
    require(0 < momentum <= 1, f"momentum must be above 0 and at most 1, got {momentum}")
    at_least(0, eps=eps)
    return Op(partial(forward, eps), backward, initialize, track=partial(track, momentum))
