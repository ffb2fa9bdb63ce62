"""Random affine warp: in training, each image is turned, stretched, sheared and shifted about its centre."""

from functools import partial

import numpy as np

from fnnet.core import Array, Op, Shape, constructor
from fnnet.core.checks import at_least, fraction
from fnnet.ops._warp import warp


def displacement(limits: tuple[float, float, float, float], generator: np.random.Generator, shape: Shape) -> Array:
    """The pixel at p from the centre is read from matrix @ p + shift."""
    (rotation, scale, shear, shift), (batch, height, width) = limits, shape
    draws = generator.uniform(-1, 1, (6, batch))
    angle, slant = np.radians(rotation) * draws[0], np.tan(np.radians(shear) * draws[1])
    (tall, broad), (down, right) = 1 + scale * draws[2:4], shift * draws[4:]
    cos, sin = np.cos(angle), np.sin(angle)
    moves = np.array([[tall * cos - 1, -tall * sin, down], [broad * (sin + slant), broad * cos - 1, right]], np.float32)
    rows, columns = np.indices((height, width)).reshape(2, -1)
    grid = np.array([rows - (height - 1) / 2, columns - (width - 1) / 2, np.ones(len(rows))], np.float32)
    return (moves.mT @ grid).reshape(2, *shape)


@constructor
def random_affine(
    *, rotation: float = 10.0, scale: float = 0.1, shear: float = 0.0, shift: float = 2.0, share: float = 1.0
) -> Op:
    """Each part is uniform up to its limit either way: degrees, a share of each side, degrees, and pixels.

    Interpolation blurs. A `share` below 1 leaves some images as sharp as they are at inference.
    """
    at_least(0, rotation=rotation, shear=shear, shift=shift)
    fraction(scale=scale)
    return warp(partial(displacement, (rotation, scale, shear, shift)), share)
