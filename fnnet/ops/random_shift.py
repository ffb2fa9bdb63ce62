"""Random shift: in training, each image moves by a whole number of pixels along each axis."""

from functools import partial

import numpy as np

from fnnet.core import Array, Op, Shape, constructor
from fnnet.core.checks import at_least
from fnnet.ops._warp import warp


def displacement(pixels: int, generator: np.random.Generator, shape: Shape) -> Array:
    """One step for all the pixels of an image."""
    return generator.integers(-pixels, pixels + 1, (2, shape[0], 1, 1))


@constructor
def random_shift(pixels: int = 2) -> Op:
    """Shifts by up to `pixels` either way, and fills with zeros."""
    at_least(0, pixels=pixels)
    return warp(partial(displacement, pixels))
