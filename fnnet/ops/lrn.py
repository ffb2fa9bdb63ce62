"""Local response normalisation: out = x / scale ** beta, with scale = k + alpha * (sum of x² over nearby channels)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.core.checks import at_least, image_shape, require
from fnnet.core.op import Grads, Op, Params, constructor
from fnnet.core.shapes import Array
from fnnet.kernels.layout import to_hwnc, to_nchw


class Cache(NamedTuple):
    x: Array
    scale: Array
    factor: Array


def nearby(size: int, channels: int, dtype: np.dtype) -> Array:
    """The matrix whose column c picks the `size` channels around c, cut off at the first and the last."""
    offset = np.subtract.outer(np.arange(channels), np.arange(channels))
    return ((offset >= -(size // 2)) & (offset <= (size - 1) // 2)).astype(dtype)


def forward(size: int, alpha: float, beta: float, k: float, params: Params, x: Array) -> tuple[Array, Cache]:
    """(N, C, H, W) -> the same."""
    channels, _, _ = image_shape(x.shape[1:])
    maps = to_hwnc(x)
    pixels = maps.reshape(-1, channels)
    scale = (pixels * pixels) @ (alpha * nearby(size, channels, x.dtype)) + k
    factor = scale**-beta
    return to_nchw((pixels * factor).reshape(maps.shape)), Cache(pixels, scale, factor)


def backward(size: int, alpha: float, beta: float, cache: Cache, dout: Array) -> Grads:
    """A value acts on its own output directly, and on those of its neighbours through their scale."""
    x, scale, factor = cache
    dmaps = to_hwnc(dout)
    direct = dmaps.reshape(x.shape) * factor
    through_scale = (direct * x / scale) @ (-2 * alpha * beta * nearby(size, x.shape[1], x.dtype).T)
    return Grads(to_nchw((through_scale * x + direct).reshape(dmaps.shape)))


@constructor
def lrn(size: int = 5, alpha: float = 1e-4, beta: float = 0.75, k: float = 2.0) -> Op:
    """AlexNet's competition between channels. `alpha` is the paper's: PyTorch and ONNX divide theirs by `size`."""
    at_least(1, size=size)
    at_least(0, alpha=alpha, beta=beta)
    require(k > 0, f"k must be above 0, got {k}")
    return Op(partial(forward, size, alpha, beta, k), partial(backward, size, alpha, beta))
