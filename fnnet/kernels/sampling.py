"""The substitute for the warps' bilinear sampling.

Each channel gets a border of zeros, so no index needs a test for being inside. One flat index then serves all four
corners and all channels.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.core import Array, Functions, Grads, Params
from fnnet.keys import Key

BORDER = 3  # one pixel of zeros before the image, and two after


class Places(NamedTuple):
    """The flat index of the pixel above and left of each place, and how far beyond that pixel the place lies."""

    corner: Array
    down: Array
    right: Array


def _places(displacement: Array, x: Array) -> Places:
    batch, _, height, width = x.shape
    rows = (displacement[0] + np.arange(1, height + 1, dtype=x.dtype)[:, None]).clip(0, height + 1)
    columns = (displacement[1] + np.arange(1, width + 1, dtype=x.dtype)).clip(0, width + 1)
    top, left = np.floor(rows), np.floor(columns)
    index = top.astype(np.int32) * (width + BORDER) + left.astype(np.int32)
    images = np.arange(batch)[:, None, None] * ((height + BORDER) * (width + BORDER))
    return Places(index + images, rows - top, columns - left)


def _forward(draw: Callable, params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, Places | None]:
    if key is None:
        return x, None
    places, (_, channels, height, width) = _places(draw(key, x.shape), x), x.shape
    padded = np.zeros((channels, len(x), height + BORDER, width + BORDER), x.dtype)
    padded[:, :, 1:-2, 1:-2] = x.swapaxes(0, 1)
    out = np.empty((channels, *places.corner.shape), x.dtype)
    for plane, result in zip(padded.reshape(channels, -1), out, strict=True):
        a, b, c, d = (plane[offset:].take(places.corner, mode="wrap") for offset in _corners(width))
        upper, lower = a + places.right * (b - a), c + places.right * (d - c)
        np.add(upper, places.down * (lower - upper), out=result)
    return out.swapaxes(0, 1), places


def _backward(places: Places | None, dout: Array) -> Grads:
    if places is None:
        return Grads(dout)
    (batch, channels, height, width), (index, down, right) = dout.shape, places
    dpadded = np.zeros((channels, batch, height + BORDER, width + BORDER), dout.dtype)
    weights = ((1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right)
    for dplane, dresult in zip(dpadded.reshape(channels, -1), dout.swapaxes(0, 1), strict=True):
        for offset, weight in zip(_corners(width), weights, strict=True):
            np.add.at(dplane[offset:], index.ravel(), (dresult * weight).ravel())
    return Grads(dpadded[:, :, 1:-2, 1:-2].swapaxes(0, 1))


def _corners(width: int) -> tuple[int, int, int, int]:
    return 0, 1, width + BORDER, width + BORDER + 1


def functions(draw: Callable) -> Functions:
    """The substitute for a warp whose moves are `draw(key, shape)`."""
    return Functions(partial(_forward, draw), _backward)
