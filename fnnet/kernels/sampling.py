"""Bilinear sampling, which every warp shares: each output pixel is read from a place between four input pixels.

A warp is an op that draws those places. They do not depend on the image, so the op is linear and backward is its
transpose. Outside the image everything is zero.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.core.checks import image_shape, require
from fnnet.core.op import Grads, Op, Params
from fnnet.core.shapes import Array, Shape
from fnnet.keys import Key

# (generator, (N, H, W)) -> how far down and how far right each pixel is read from: (2, N, H, W), or less to broadcast
Displacement = Callable[[np.random.Generator, Shape], Array]
BORDER = 3  # one pixel of zeros before the image, and two after


class Places(NamedTuple):
    """The flat index of the pixel above and left of each place, and how far beyond that pixel the place lies."""

    corner: Array
    down: Array
    right: Array


def _places(displacement: Array, x: Array) -> Places:
    batch, _, height, width = x.shape
    rows = (displacement[0] + np.arange(1, height + 1, dtype=np.float32)[:, None]).clip(0, height + 1)
    columns = (displacement[1] + np.arange(1, width + 1, dtype=np.float32)).clip(0, width + 1)
    top, left = np.floor(rows), np.floor(columns)
    index = top.astype(np.int32) * (width + BORDER) + left.astype(np.int32)
    images = np.arange(batch)[:, None, None] * ((height + BORDER) * (width + BORDER))
    return Places(
        index + images, (rows - top).astype(x.dtype, copy=False), (columns - left).astype(x.dtype, copy=False)
    )


def forward(
    draw: Displacement, share: float, params: Params, x: Array, *, key: Key | None = None
) -> tuple[Array, Places | None]:
    """(N, C, H, W) -> the same. Without a key, nothing moves."""
    channels, height, width = image_shape(x.shape[1:])
    if key is None:
        return x, None
    generator = key.generator()
    displacement = draw(generator, (len(x), height, width)).astype(np.float32, copy=False)
    places = _places(displacement if share == 1 else displacement * (generator.random((len(x), 1, 1)) < share), x)
    padded = np.zeros((channels, len(x), height + BORDER, width + BORDER), x.dtype)
    padded[:, :, 1:-2, 1:-2] = x.swapaxes(0, 1)
    out = np.empty((channels, *places.corner.shape), x.dtype)
    for plane, result in zip(padded.reshape(channels, -1), out, strict=True):
        a, b, c, d = (plane[offset:].take(places.corner, mode="wrap") for offset in _corners(width))
        upper, lower = a + places.right * (b - a), c + places.right * (d - c)
        np.add(upper, places.down * (lower - upper), out=result)
    return out.swapaxes(0, 1), places


def backward(places: Places | None, dout: Array) -> Grads:
    """Each of the four pixels gets the gradient times the weight with which it was read."""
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


def warp(draw: Displacement, share: float = 1.0) -> Op:
    """The op that, in training, moves the pixels of this share of the images as `draw` says."""
    require(0 <= share <= 1, f"share must be from 0 to 1, got {share}")
    return Op(partial(forward, draw, share), backward)
