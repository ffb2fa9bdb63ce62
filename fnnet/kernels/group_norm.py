"""Group norm, on maps seen as a matrix with a row for each pixel and a column for each channel of each sample.

As in batch norm's kernel, the passes over the maps only sum columns, and scale and shift them. All that concerns the
groups is done on one row of sums.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.core import Array, Functions, Grads, Params
from fnnet.kernels.layout import repeated, stacked
from fnnet.kernels.normalization import from_rows, scale_and_shift, shift_and_sum, sums_of_gradient, to_rows
from fnnet.kernels.recording import Recorder, empty, recorded


class _Cache(NamedTuple):
    shifted: Array  # x less a guess of its mean
    offset: Array  # the mean of that; this and the next are (N, C)
    inverse_deviation: Array
    weight: Array


def _group_means(groups: int, pixels: int, sums: Array) -> Array:
    """(..., N, C) sums over the pixels -> for each channel, the mean of its group."""
    size = sums.shape[-1] // groups
    means = np.add.reduce(sums.reshape(*sums.shape[:-1], groups, size), -1, np.float64) / (pixels * size)
    return repeated(means.astype(sums.dtype), size, axis=means.ndim).reshape(sums.shape)


def _forward(groups: int, eps: float, params: Params, x: Array) -> tuple[Array, _Cache]:
    rows, sums = to_rows(x, x.shape[0] * x.shape[1]), empty((2, *x.shape[:2]), x.dtype)
    some = rows[len(rows) // 33 :: len(rows) // 15 + 1]
    guess = _group_means(groups, len(some), np.add.reduce(some, 0, np.float64).reshape(x.shape[:2])).astype(x.dtype)
    shift_and_sum(rows, guess.reshape(-1), shifted := np.empty_like(rows), sums.reshape(2, -1))
    offset, squares = _group_means(groups, len(rows), sums)
    inverse_deviation = 1 / np.sqrt(np.maximum(squares - offset * offset, 0) + eps)
    scale = params["weight"] * inverse_deviation
    factors = stacked(scale, params["bias"] - offset * scale)
    scale_and_shift(shifted, factors.reshape(2, -1), out := np.empty_like(rows))
    return from_rows(out, x.shape), _Cache(shifted, offset, inverse_deviation, params["weight"])


@recorded
def _gradient(recorder: Recorder, shifted: Array, drows: Array, factors: Array, dx: Array) -> None:
    slope, intercept, scale = factors
    recorder.call(np.multiply, shifted, slope, dx)
    recorder.call(np.add, dx, intercept, dx)
    recorder.call(np.multiply, drows, scale, direct := recorder.blank(dx.shape))
    recorder.call(np.subtract, direct, dx, dx)


def _backward(groups: int, cache: _Cache, dout: Array) -> Grads:
    shifted, offset, inverse_deviation, weight = cache
    drows, sums = to_rows(dout, offset.size), empty((2, *offset.shape), dout.dtype)
    sums_of_gradient(drows, shifted, sums.reshape(2, -1))
    sums[1] = (sums[1] - offset * sums[0]) * inverse_deviation  # now the sums of dout, and of dout * normal
    through_mean, through_variance = _group_means(groups, len(drows), sums * weight) * inverse_deviation
    slope = through_variance * inverse_deviation
    factors = stacked(slope, through_mean - offset * slope, weight * inverse_deviation)
    _gradient(shifted, drows, factors.reshape(3, -1), dx := np.empty_like(drows))
    dbias, dweight = np.add.reduce(sums, 1)
    return Grads(from_rows(dx, dout.shape), {"weight": dweight, "bias": dbias})


def functions(groups: int, eps: float) -> Functions:
    """The substitute for `fnnet.ops.group_norm`, and with one group for `fnnet.ops.layer_norm`."""
    return Functions(partial(_forward, groups, eps), partial(_backward, groups), replayable=True)
