"""Local response normalisation: out = x / scale ** beta, with scale = k + alpha * (sum of x² over nearby channels)."""

from functools import partial

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor
from fnnet.core.checks import at_least, expect_images, require
from fnnet.kernels import normalization


def nearby(size: int, channels: int, dtype: np.dtype) -> Array:
    """The matrix whose entry [d, c] is 1 if channel d is among the `size` channels around c, and else 0."""
    offset = np.subtract.outer(np.arange(channels), np.arange(channels))
    return ((offset >= -(size // 2)) & (offset <= (size - 1) // 2)).astype(dtype)


def forward(size: int, alpha: float, beta: float, k: float, params: Params, x: Array) -> tuple[Array, tuple]:
    """(N, C, H, W) -> the same."""
    scale = k + alpha * np.einsum("ndyx,dc->ncyx", x**2, nearby(size, x.shape[1], x.dtype), optimize=True)
    return x / scale**beta, (x, scale)


def backward(size: int, alpha: float, beta: float, cache: tuple[Array, Array], dout: Array) -> Grads:
    """A value acts on its own output directly, and on those of its neighbours through their scale."""
    x, scale = cache
    dscale = dout * -beta * x / scale ** (beta + 1)
    dsquare = alpha * np.einsum("ncyx,dc->ndyx", dscale, nearby(size, x.shape[1], x.dtype), optimize=True)
    return Grads(dout / scale**beta + 2 * x * dsquare)


@constructor
def lrn(size: int = 5, alpha: float = 1e-4, beta: float = 0.75, k: float = 2.0) -> Op:
    """AlexNet's competition between channels. `alpha` is the paper's: PyTorch and ONNX divide theirs by `size`."""
    at_least(1, size=size)
    at_least(0, alpha=alpha, beta=beta)
    require(k > 0, f"k must be above 0, got {k}")
    pair = partial(forward, size, alpha, beta, k), partial(backward, size, alpha, beta)
    return Op(*pair, expects=expect_images, fast=normalization.lrn(partial(nearby, size), alpha, beta, k))
