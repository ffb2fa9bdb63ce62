"""Random mirror: in training, half of the images are flipped left to right."""

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor
from fnnet.core.checks import image_shape
from fnnet.keys import Key


def _flip(chosen: Array, x: Array) -> Array:
    out = np.copy(x)
    out[chosen] = x[chosen, :, :, ::-1]
    return out


def forward(params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, Array]:
    """(N, C, H, W) -> the same. A key means training."""
    image_shape(x.shape[1:])
    chosen = np.zeros(len(x), bool) if key is None else key.generator().random(len(x)) < 0.5
    return _flip(chosen, x), chosen


def backward(chosen: Array, dout: Array) -> Grads:
    """A mirror is its own inverse."""
    return Grads(_flip(chosen, dout))


@constructor
def random_mirror() -> Op:
    """For photographs. A mirrored digit or letter is another sign, or none."""
    return Op(forward, backward)
