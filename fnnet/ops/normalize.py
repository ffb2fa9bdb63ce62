"""Normalise: out = (x - mean) * scale, with a fixed mean and scale for each channel."""

from functools import partial

import numpy as np

from fnnet.core import Array, Grads, LayerError, Op, Params, constructor
from fnnet.core.checks import image_shape, require

Values = tuple[float, ...]


def forward(mean: Values, scale: Values, params: Params, x: Array) -> tuple[Array, Array]:
    """(N, C, H, W) -> the same."""
    means, scales = (np.array(values, x.dtype)[:, None, None] for values in (mean, scale))
    return (x - means) * scales, scales


def backward(scales: Array, dout: Array) -> Grads:
    """Only the scale acts on the gradient."""
    return Grads(dout * scales)


def expects(mean: Values, scale: Values, params: Params, x: Array) -> None:
    """There is one mean for all channels, or one for each. The same goes for the scale."""
    channels = image_shape(x.shape[1:])[0]
    for name, values in (("mean", mean), ("scale", scale)):
        if len(values) not in (1, channels):
            raise LayerError(f"expected {len(values)} channels, one for each {name}, got {channels}")


@constructor
def normalize(mean: float | Values | np.ndarray, scale: float | Values | np.ndarray = 1.0) -> Op:
    """`fnnet.data.pixel_statistics` gives the mean. The scale is often 1 / deviation; AlexNet's is 255."""
    means, scales = (tuple(np.ravel(values).tolist()) for values in (mean, scale))
    is_valid = means and scales and np.isfinite([*means, *scales]).all()
    require(is_valid, f"mean and scale must be finite numbers, got {mean} and {scale}")
    return Op(partial(forward, means, scales), backward, expects=partial(expects, means, scales))
