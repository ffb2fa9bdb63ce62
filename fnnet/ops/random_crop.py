"""Random crop: in training each image is cut at a place of its own, and at inference in the centre."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.core import Array, Grads, Op, Pair, Params, Shape, constructor
from fnnet.core.checks import Size, pair
from fnnet.keys import Key
from fnnet.ops.center_crop import margins


class Cache(NamedTuple):
    shape: Shape
    corners: Array


def forward(size: Pair, params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, Cache]:
    """(N, C, H, W) -> (N, C, *size). A key means training."""
    spare = np.array(margins(size, x.shape[1:]))
    corners = np.tile(spare // 2, (len(x), 1)) if key is None else key.generator().integers(spare + 1, size=(len(x), 2))
    crops = np.lib.stride_tricks.sliding_window_view(x, size, axis=(2, 3))
    return crops[np.arange(len(x)), :, corners[:, 0], corners[:, 1]], Cache(x.shape, corners)


def backward(cache: Cache, dout: Array) -> Grads:
    """Each gradient goes back to where its crop was cut."""
    dx, (height, width) = np.zeros(cache.shape, dout.dtype), dout.shape[2:]
    for image, dcrop, (top, left) in zip(dx, dout, cache.corners, strict=True):
        image[:, top : top + height, left : left + width] = dcrop
    return Grads(dx)


@constructor
def random_crop(size: Size) -> Op:
    """AlexNet's crops."""
    return Op(partial(forward, pair("size", size)), backward)
