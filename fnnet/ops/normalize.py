"""Normalise: out = (x - mean) * scale, with a fixed mean for each channel."""

from functools import partial

import numpy as np

from fnnet.core.checks import image_shape, require
from fnnet.core.constructor import constructor
from fnnet.core.errors import LayerError
from fnnet.core.op import Grads, Op, Params
from fnnet.core.shapes import Array


def forward(mean: tuple[float, ...], scale: float, params: Params, x: Array) -> tuple[Array, None]:
    """(N, C, H, W) -> the same."""
    if len(mean) not in (1, image_shape(x.shape[1:])[0]):
        raise LayerError(f"expected {len(mean)} channels, one for each mean, got {x.shape[1]}")
    return (x - np.array(mean, x.dtype)[:, None, None]) * scale, None


def backward(scale: float, cache: None, dout: Array) -> Grads:
    """Only the scale acts on the gradient."""
    return Grads(dout * scale)


@constructor
def normalize(mean: float | tuple[float, ...], scale: float = 1.0) -> Op:
    """Mean subtraction; `fnnet.data.pixel_statistics` gives the mean. AlexNet's scale is 255."""
    means = mean if isinstance(mean, tuple) else (mean,)
    require(np.isfinite([*means, scale]).all(), f"mean and scale must be finite, got {mean} and {scale}")
    return Op(partial(forward, means, scale), partial(backward, scale))
