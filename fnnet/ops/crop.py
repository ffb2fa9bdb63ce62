"""Crop: drops rows and columns at the edges."""

from functools import partial

import numpy as np

from fnnet.core import Array, Grads, LayerError, Op, Params, constructor
from fnnet.core.checks import at_least, image_shape
from fnnet.kernels.recording import replayable


def forward(top: int, bottom: int, left: int, right: int, params: Params, x: Array) -> tuple[Array, tuple]:
    """(N, C, H, W) -> (N, C, H - top - bottom, W - left - right)."""
    _, height, width = image_shape(x.shape[1:])
    if height <= top + bottom or width <= left + right:
        raise LayerError(f"expected maps of at least {top + bottom + 1}×{left + right + 1}, got {height}×{width}")
    rows, columns = slice(top, height - bottom), slice(left, width - right)
    return x[:, :, rows, columns], (x, rows, columns)


def backward(cache: tuple[Array, slice, slice], dout: Array) -> Grads:
    """What was dropped has no gradient."""
    x, rows, columns = cache
    dx = np.zeros_like(x)
    dx[:, :, rows, columns] = dout
    return Grads(dx)


@constructor
def crop(*, top: int = 0, bottom: int = 0, left: int = 0, right: int = 0) -> Op:
    """Drops this many rows or columns at each edge."""
    at_least(0, top=top, bottom=bottom, left=left, right=right)
    pair = partial(forward, top, bottom, left, right), backward
    return Op(*pair, fast=replayable(*pair))
