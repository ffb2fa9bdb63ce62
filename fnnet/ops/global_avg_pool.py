"""Global average pooling: out[n, c] = the mean of map c."""

import numpy as np

from fnnet.core import Array, Grads, Op, Params, Shape, constructor
from fnnet.core.checks import expect_images
from fnnet.kernels import pooling


def forward(params: Params, x: Array) -> tuple[Array, Shape]:
    """(N, C, H, W) -> (N, C)."""
    return x.mean(axis=(2, 3)), x.shape


def backward(shape: Shape, dout: Array) -> Grads:
    """Each map shares its gradient equally among its pixels."""
    return Grads(np.broadcast_to(dout[:, :, None, None] / (shape[2] * shape[3]), shape))


@constructor
def global_avg_pool() -> Op:
    """One feature for each channel, whatever the size of the maps."""
    return Op(forward, backward, expects=expect_images, fast=pooling.GLOBAL_AVERAGE)
