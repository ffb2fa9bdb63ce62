"""Flatten: each sample becomes one row, in the order C, H, W."""

import numpy as np

from fnnet.core.op import Grads, Op, Params, constructor
from fnnet.core.shapes import Array, Shape
from fnnet.kernels.layout import to_hwnc, to_nchw


def forward(params: Params, x: Array) -> tuple[Array, Shape]:
    """(N, ...) -> (N, features)."""
    if x.ndim == 4 and x.shape[2] * x.shape[3] > 32 and x.strides[3] > x.strides[0]:
        x = np.ascontiguousarray(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)  # two short hops beat one long one
    return x.reshape(len(x), -1), x.shape


def backward(shape: Shape, dout: Array) -> Grads:
    """The values only moved, so their gradients move back, into the memory order that images have."""
    dx = dout.reshape(shape)
    return Grads(to_nchw(to_hwnc(dx)) if len(shape) == 4 else dx)


@constructor
def flatten() -> Op:
    """The step from maps to features."""
    return Op(forward, backward)
