"""Bilinear resize: out = rows @ x @ columnsᵀ, where each matrix row holds the weights of one new pixel."""

from functools import partial

import numpy as np

from fnnet.core import Array, Grads, Op, Pair, Params, constructor
from fnnet.core.checks import Size, image_shape, pair


def weights(new: int, old: int, dtype: np.dtype) -> Array:
    """A triangle around each new pixel's centre. It widens when shrinking, so that no old pixel is skipped."""
    distance = np.abs(np.subtract.outer((np.arange(new) + 0.5) * old / new, np.arange(old) + 0.5))
    triangle = np.maximum(0, 1 - distance / max(1, old / new))
    return (triangle / triangle.sum(axis=1, keepdims=True)).astype(dtype)


def target(size: Size, height: int, width: int) -> Pair:
    """The new height and width."""
    short = min(height, width)
    return (height * size // short, width * size // short) if isinstance(size, int) else size


def forward(size: Size, params: Params, x: Array) -> tuple[Array, tuple[Array, Array]]:
    """(N, C, H, W) -> (N, C, H', W')."""
    _, height, width = image_shape(x.shape[1:])
    new_height, new_width = target(size, height, width)
    rows, columns = weights(new_height, height, x.dtype), weights(new_width, width, x.dtype)
    return rows @ x @ columns.T, (rows, columns)


def backward(cache: tuple[Array, Array], dout: Array) -> Grads:
    """The transposes."""
    rows, columns = cache
    return Grads(rows.T @ dout @ columns)


@constructor
def resize(size: Size) -> Op:
    """Resizes to a (height, width) pair, or brings the short side to an int and keeps the proportions."""
    pair("size", size)
    return Op(partial(forward, size), backward)
