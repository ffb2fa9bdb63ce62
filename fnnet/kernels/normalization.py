"""Batch norm and local response normalisation, on maps seen as a matrix.

Batch norm folds all that is constant for a channel into one scale and one shift, so it passes over the maps as few
times as it can. Its sums are products with a row of ones, which BLAS does much faster than NumPy's `sum`. They are
taken about a first guess of the mean, so that a large mean costs no digits.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fnnet.core import Array, Functions, Grads, Params, Shape
from fnnet.core.statistics import Moments, measured
from fnnet.kernels.layout import to_hwnc, to_nchw
from fnnet.keys import Key


class _BatchCache(NamedTuple):
    shifted: Array  # x less the guess of its mean
    offset: Array  # the mean less that guess
    inverse_deviation: Array
    weight: Array
    moments: Moments | None


def _to_rows(x: Array) -> Array:
    """Images or (N, C) features -> a contiguous matrix with a row for each pixel and N * C columns."""
    return (to_hwnc(x) if x.ndim == 4 else np.ascontiguousarray(x)).reshape(-1, x.shape[0] * x.shape[1])


def _from_rows(rows: Array, shape: Shape) -> Array:
    return to_nchw(rows.reshape(shape[2:] + shape[:2])) if len(shape) == 4 else rows.reshape(shape)


def _per_column(values: Array, rows: Array) -> Array:
    """A value for each channel, repeated to the width of `rows`. NumPy broadcasts long rows much faster than short."""
    return values[None].repeat(rows.shape[-1] // len(values), axis=0).reshape(-1)


def _channel_sums(rows: Array, channels: int) -> Array:
    return (np.ones(len(rows), rows.dtype) @ rows).reshape(-1, channels).sum(axis=0)


def _channel_dots(a: Array, b: Array, channels: int) -> Array:
    return np.einsum("pc,pc->c", a, b).reshape(-1, channels).sum(axis=0)


def _batch_forward(eps: float, params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, _BatchCache]:
    rows, channels, count = _to_rows(x), x.shape[1], x.size // x.shape[1]
    guess, variance, offset, moments = params["running_mean"], params["running_var"], np.zeros(1, x.dtype), None
    if key is not None:
        some = rows[len(rows) // 7 :: len(rows) // 3 + 1].reshape(-1, channels)
        guess = (some.sum(axis=0, dtype=np.float64) / len(some)).astype(x.dtype)
    shifted = rows - _per_column(guess, rows)
    if key is not None:
        offset = _channel_sums(shifted, channels) / count
        variance = np.maximum(_channel_dots(shifted, shifted, channels) / count - offset**2, 0)
        moments = measured(count, guess + offset, variance)
    inverse_deviation = 1 / np.sqrt(variance + eps)
    scale = params["weight"] * inverse_deviation
    out = shifted * _per_column(scale, rows)
    out += _per_column(params["bias"] - offset * scale, rows)
    return _from_rows(out, x.shape), _BatchCache(shifted, offset, inverse_deviation, params["weight"], moments)


def _batch_backward(cache: _BatchCache, dout: Array) -> Grads:
    shifted, offset, inverse_deviation, weight, moments = cache
    drows = _to_rows(dout)
    dbias = _channel_sums(drows, len(weight))
    dweight = (_channel_dots(drows, shifted, len(weight)) - offset * dbias) * inverse_deviation
    if moments is None:
        dx = drows.copy()
    else:
        slope = -dweight * inverse_deviation / moments.samples
        dx = shifted * _per_column(slope, drows)
        dx -= _per_column(dbias / moments.samples + offset * slope, drows)
        dx += drows
    dx *= _per_column(weight * inverse_deviation, drows)
    return Grads(_from_rows(dx, dout.shape), {"weight": dweight, "bias": dbias})


def batch_norm(eps: float) -> Functions:
    """The substitute for `fnnet.ops.batch_norm`."""
    return Functions(partial(_batch_forward, eps), _batch_backward)


def _lrn_forward(nearby: Callable, alpha: float, beta: float, k: float, params: Params, x: Array) -> tuple[Array, Any]:
    maps = to_hwnc(x)
    pixels = maps.reshape(-1, x.shape[1])
    scale = (pixels * pixels) @ (alpha * nearby(x.shape[1], x.dtype)) + k
    factor = scale**-beta  # the power is the slow part, so backward reuses it
    return to_nchw((pixels * factor).reshape(maps.shape)), (pixels, scale, factor)


def _lrn_backward(nearby: Callable, alpha: float, beta: float, cache: Any, dout: Array) -> Grads:
    (x, scale, factor), dmaps = cache, to_hwnc(dout)
    direct = dmaps.reshape(x.shape) * factor
    through_scale = (direct * x / scale) @ (-2 * alpha * beta * nearby(x.shape[1], x.dtype).T)
    return Grads(to_nchw((through_scale * x + direct).reshape(dmaps.shape)))


def lrn(nearby: Callable, alpha: float, beta: float, k: float) -> Functions:
    """The substitute for `fnnet.ops.lrn`. `nearby(channels, dtype)` is its matrix of neighbours."""
    return Functions(partial(_lrn_forward, nearby, alpha, beta, k), partial(_lrn_backward, nearby, alpha, beta))
