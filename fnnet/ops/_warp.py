"""What the warps share: each output pixel is a blend of the four input pixels around a place that is drawn at random.

The places do not depend on the image, so a warp is linear, and backward is its transpose. Outside the image
everything is zero.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fnnet.core import Array, Grads, Op, Params, Shape
from fnnet.core.checks import expect_images, require
from fnnet.kernels import sampling
from fnnet.keys import Key

# (generator, (N, H, W)) -> how far down and how far right each pixel is read from: (2, N, H, W), or less to broadcast
Displacement = Callable[[np.random.Generator, Shape], Array]


def _corners(moves: Array, like: Array) -> Iterator[tuple[tuple, Array]]:
    """For each of the four pixels around the places: its index, and its weight, which falls with the distance."""
    n, c, y, x = np.ix_(*map(range, like.shape))
    row, column = y + moves[0][:, None].astype(like.dtype), x + moves[1][:, None].astype(like.dtype)
    for down, right in np.ndindex(2, 2):
        i, j = np.floor(row).astype(int) + down, np.floor(column).astype(int) + right
        is_inside = (i >= 0) & (i < like.shape[2]) & (j >= 0) & (j < like.shape[3])
        weight = is_inside * (1 - abs(row - i)) * (1 - abs(column - j))
        yield (n, c, i % like.shape[2], j % like.shape[3]), weight.astype(like.dtype)


def forward(draw: Callable, params: Params, x: Array, *, key: Key | None = None) -> tuple[Any, Array | None]:
    """(N, C, H, W) -> the same. Without a key, nothing moves."""
    if key is None:
        return x, None
    moves = draw(key, x.shape)
    return sum(weight * x[index] for index, weight in _corners(moves, x)), moves


def backward(moves: Array | None, dout: Array) -> Grads:
    """Each of the four pixels gets the gradient times the weight with which it was read."""
    if moves is None:
        return Grads(dout)
    dx = np.zeros_like(dout)
    for index, weight in _corners(moves, dout):
        np.add.at(dx, index, weight * dout)
    return Grads(dx)


def _draw(displacement: Displacement, share: float, key: Key, shape: Shape) -> Array:
    generator = key.generator()
    moves = displacement(generator, (shape[0], *shape[2:])).astype(np.float32, copy=False)
    return moves if share == 1 else moves * (generator.random((shape[0], 1, 1)) < share)


def warp(displacement: Displacement, share: float = 1.0) -> Op:
    """The op that, in training, moves the pixels of this share of the images."""
    require(0 <= share <= 1, f"share must be from 0 to 1, got {share}")
    draw = partial(_draw, displacement, share)
    return Op(partial(forward, draw), backward, expects=expect_images, fast=sampling.functions(draw))
