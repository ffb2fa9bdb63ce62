"""What the ops share that take features or images, and have a weight and a bias for each channel."""

import numpy as np

from fnnet.core import Array, LayerError, Params, Shape
from fnnet.core.checks import batched, expect_params
from fnnet.keys import Key

UNCHANGED = {"weight": 1, "bias": 0}  # the first params of a norm, which change nothing


def channels_of(shape: Shape) -> int:
    """The number of channels of an image, or of features."""
    if len(shape) not in (1, 3):
        raise LayerError(f"expected input of shape (N, C) or (N, C, H, W), got {batched(shape)}")
    return shape[0]


def along_channels(values: Array, x: Array) -> Array:
    """One value for each channel, in a shape that broadcasts over the samples and pixels of `x`."""
    return values.reshape(-1, *[1] * (x.ndim - 2))


def channel_sums(x: Array) -> Array:
    """The sum over the samples and pixels."""
    return x.sum(axis=tuple(range(2, x.ndim))).sum(axis=0)


def expect_channels(starts: Params, params: Params, x: Array) -> None:
    """Each parameter that `starts` names has one value for each channel."""
    expect_params(params, dict.fromkeys(starts, (channels_of(x.shape[1:]),)), x)


def first_channels(starts: Params, key: Key, shape: Shape, dtype: np.dtype) -> tuple[Params, Shape]:
    """Each parameter starts at its number in `starts`, for every channel."""
    return {name: np.full(channels_of(shape), value, dtype) for name, value in starts.items()}, shape
