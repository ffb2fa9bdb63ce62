"""Memory order.

Callers see images as (N, C, H, W), but ops store them as (H, W, N, C) and return a transposed view. In that order a
row or a column of pixels is a long contiguous run, and the channels of all pixels form one matrix. NumPy's elementwise
functions keep the order, so nothing is copied between ops.
"""

import numpy as np

from fnnet.core.shapes import Array, Shape


def to_hwnc(x: Array) -> Array:
    """(N, C, H, W) with any strides -> contiguous (H, W, N, C). Free for the output of an op."""
    return np.ascontiguousarray(x.transpose(2, 3, 0, 1))


def to_nchw(x: Array) -> Array:
    """(H, W, N, C) -> a view as (N, C, H, W)."""
    return x.transpose(2, 3, 0, 1)


def memory_order(x: Array) -> tuple[int, ...]:
    """The axes, from the slowest in memory to the fastest."""
    return tuple(sorted(range(x.ndim), key=x.strides.__getitem__, reverse=True))


def ordered_like(template: Array, x: Array) -> Array:
    """A copy of `x` in the memory order of `template`."""
    out = np.empty_like(template, dtype=x.dtype)
    out[...] = x
    return out


def to_rows(x: Array) -> Array:
    """Images or (N, C) features -> a contiguous matrix with a row for each pixel and N * C columns."""
    return (to_hwnc(x) if x.ndim == 4 else np.ascontiguousarray(x)).reshape(-1, x.shape[0] * x.shape[1])


def from_rows(rows: Array, shape: Shape) -> Array:
    """The inverse of `to_rows`."""
    return to_nchw(rows.reshape(shape[2:] + shape[:2])) if len(shape) == 4 else rows.reshape(shape)


def per_column(values: Array, rows: Array) -> Array:
    """A value for each channel, repeated to the width of `rows`. NumPy broadcasts long rows much faster than short."""
    return values[None].repeat(rows.shape[-1] // len(values), axis=0).reshape(-1)


def channel_sums(rows: Array, channels: int) -> Array:
    """The sum over pixels and batch, for each channel."""
    return (np.ones(len(rows), rows.dtype) @ rows).reshape(-1, channels).sum(axis=0)
