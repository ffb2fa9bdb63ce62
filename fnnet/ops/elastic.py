"""Elastic distortion (Simard, Steinkraus and Platt, 2003): in training, pixels move along a smooth random field."""

from functools import partial

import numpy as np

from fnnet.core import Array, Op, Shape, constructor
from fnnet.core.checks import at_least, require
from fnnet.ops._warp import warp


def _blur(size: int, sigma: float) -> Array:
    """The matrix that convolves with a Gaussian."""
    distance = np.subtract.outer(np.arange(size), np.arange(size)) / sigma
    bell = np.exp(-0.5 * distance**2) * (np.abs(distance) < 6)
    return (bell / (2 * bell[0].sum() - 1)).astype(np.float32)


def displacement(alpha: float, sigma: float, generator: np.random.Generator, shape: Shape) -> Array:
    """alpha * blur(noise), with the noise uniform in (-1, 1). A random byte a pixel is fine enough, and quick."""
    batch, height, width = shape
    count = 2 * batch * height * width
    noise = generator.bit_generator.random_raw(-(-count // 8)).view(np.uint8)[:count] - np.float32(127.5)
    across = noise.reshape(-1, width) @ _blur(width, sigma)
    return (_blur(height, sigma) * (alpha / 128)) @ across.reshape(2, *shape)


@constructor
def elastic(alpha: float = 34.0, sigma: float = 4.0, *, share: float = 1.0) -> Op:
    """`alpha` is the strength, and `sigma` the smoothness in pixels. Only this `share` of the images is distorted."""
    at_least(0, alpha=alpha)
    require(sigma > 0, f"sigma must be above 0, got {sigma}")
    return warp(partial(displacement, alpha, sigma), share)
