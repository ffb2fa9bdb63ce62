"""Random crop: in training each image is cut at a place of its own, and at inference in the centre."""

from functools import partial

import numpy as np

from fnnet.core import Array, Grads, Op, Pair, Params, Shape, constructor
from fnnet.core.checks import Size, pair
from fnnet.keys import Key
from fnnet.ops.center_crop import margins


def forward(size: Pair, params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, tuple[Shape, Array]]:
    """(N, C, H, W) -> (N, C, *size). A key means training."""
    spare = np.array(margins(size, x.shape[1:]))
    corners = np.tile(spare // 2, (len(x), 1)) if key is None else key.generator().integers(spare + 1, size=(len(x), 2))
    crops = np.lib.stride_tricks.sliding_window_view(x, size, axis=(2, 3))
    return crops[np.arange(len(x)), :, corners[:, 0], corners[:, 1]], (x.shape, corners)


def backward(cache: tuple[Shape, Array], dout: Array) -> Grads:
    """Each gradient goes back to where its crop was cut."""
    (shape, corners), (height, width) = cache, dout.shape[2:]
    dx = np.zeros(shape, dout.dtype)
    for image, dcrop, (top, left) in zip(dx, dout, corners, strict=True):
        image[:, top : top + height, left : left + width] = dcrop
    return Grads(dx)


@constructor
def random_crop(size: Size) -> Op:
    """AlexNet's crops."""
    return Op(partial(forward, pair("size", size)), backward)
