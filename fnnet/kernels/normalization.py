"""Batch norm and local response normalisation, on maps seen as a matrix.

Batch norm folds all that is constant for a channel into one scale and one shift, so it passes over the maps as few
times as it can. Its sums are products with a row of ones, which BLAS does much faster than NumPy's `sum`. They are
taken about a first guess of the mean, so that a large mean costs no digits.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from fnnet.core import Array, Functions, Grads, Params, Shape
from fnnet.core.statistics import Moments, measured
from fnnet.execution.calls import column_dots
from fnnet.kernels.layout import in_c_order, repeated, stacked, to_hwnc, to_nchw
from fnnet.kernels.products import column_sums
from fnnet.kernels.recording import Recorder, empty, recorded
from fnnet.kernels.sizes import repeats
from fnnet.keys import Key


class _BatchCache(NamedTuple):
    shifted: Array  # in training, x less the guess of its mean; at inference, x
    offset: Array  # the mean of that
    inverse_deviation: Array
    weight: Array
    moments: Moments | None


@lru_cache(maxsize=256)
def _width(shape: Shape) -> int:
    """The values in a row: all channels of as many pixels and samples as make a long run, which NumPy does fastest."""
    return shape[1] * repeats(math.prod(shape) // shape[1], shape[1])


def to_rows(x: Array, width: int) -> Array:
    """Images or (N, C) features -> a contiguous matrix in which each column belongs to one channel."""
    return (to_hwnc(x) if x.ndim == 4 else in_c_order(x)).reshape(-1, width)


def from_rows(rows: Array, shape: Shape) -> Array:
    """The inverse of `to_rows`."""
    return to_nchw(rows.reshape(shape[2:] + shape[:2])) if len(shape) == 4 else rows.reshape(shape)


def _per_column(rows: Array, *values: Array) -> Array:
    """A row for each of the `values`, which have a number for each channel."""
    return repeated(stacked(*values), rows.shape[1] // len(values[0]), axis=1).reshape(len(values), -1)


def _sum_and_dot(recorder: Recorder, a: Array, b: Array, sums: Array) -> None:
    column_sums(recorder, a, sums[0])
    recorder.call(column_dots, a, b, sums[1])


@recorded
def shift_and_sum(recorder: Recorder, rows: Array, guess: Array, shifted: Array, sums: Array) -> None:
    """shifted = rows - guess, and the sums of its columns and of their squares."""
    recorder.call(np.subtract, rows, guess, shifted)
    _sum_and_dot(recorder, shifted, shifted, sums)


sums_of_gradient = recorded(_sum_and_dot)


@recorded
def scale_and_shift(recorder: Recorder, rows: Array, factors: Array, out: Array) -> None:
    """out = rows * factors[0] + factors[1]."""
    recorder.call(np.multiply, rows, factors[0], out)
    recorder.call(np.add, out, factors[1], out)


@recorded
def _gradient(recorder: Recorder, shifted: Array, drows: Array, factors: Array, dx: Array) -> None:
    slope, intercept, scale = factors
    recorder.call(np.multiply, shifted, slope, dx)
    for function, operand in ((np.subtract, intercept), (np.add, drows), (np.multiply, scale)):
        recorder.call(function, dx, operand, dx)


def _batch_forward(eps: float, params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, _BatchCache]:
    rows, channels, count = to_rows(x, _width(x.shape)), x.shape[1], x.size // x.shape[1]
    shifted, offset, variance, moments = rows, params["running_mean"], params["running_var"], None
    if key is not None:
        some = rows.reshape(-1, channels)[count // 129 :: count // 61 + 1]
        guess = (np.add.reduce(some, 0, np.float64) / len(some)).astype(x.dtype)
        shifted, sums = np.empty_like(rows), empty((2, rows.shape[1]), x.dtype)
        shift_and_sum(rows, _per_column(rows, guess), shifted, sums)
        offset, squares = np.add.reduce(sums.reshape(2, -1, channels), 1) / count
        variance = np.maximum(squares - offset * offset, 0)
        moments = measured(count, guess + offset, variance)
    inverse_deviation = 1 / np.sqrt(variance + eps)
    scale = params["weight"] * inverse_deviation
    scale_and_shift(shifted, _per_column(rows, scale, params["bias"] - offset * scale), out := np.empty_like(rows))
    return from_rows(out, x.shape), _BatchCache(shifted, offset, inverse_deviation, params["weight"], moments)


def _batch_backward(cache: _BatchCache, dout: Array) -> Grads:
    shifted, offset, inverse_deviation, weight, moments = cache
    drows, sums = to_rows(dout, shifted.shape[1]), empty((2, shifted.shape[1]), dout.dtype)
    sums_of_gradient(drows, shifted, sums)
    dbias, dots = np.add.reduce(sums.reshape(2, -1, len(weight)), 1)
    dweight = (dots - offset * dbias) * inverse_deviation
    scale = weight * inverse_deviation
    if moments is None:
        dx = drows * _per_column(drows, scale)
    else:
        slope = dweight * inverse_deviation / -moments.samples
        factors = _per_column(drows, slope, dbias / moments.samples + offset * slope, scale)
        _gradient(shifted, drows, factors, dx := np.empty_like(drows))
    return Grads(from_rows(dx, dout.shape), {"weight": dweight, "bias": dbias})


def batch_norm(eps: float) -> Functions:
    """The substitute for `fnnet.ops.batch_norm`."""
    return Functions(partial(_batch_forward, eps), _batch_backward, replayable=True)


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
