"""Flatten: each sample becomes one row, in the order C, H, W."""

from fnnet.core import Array, Grads, Op, Params, Shape, constructor
from fnnet.kernels import reshaping


def forward(params: Params, x: Array) -> tuple[Array, Shape]:
    """(N, ...) -> (N, features)."""
    return x.reshape(len(x), -1), x.shape


def backward(shape: Shape, dout: Array) -> Grads:
    """The values only moved, so their gradients move back."""
    return Grads(dout.reshape(shape))


@constructor
def flatten() -> Op:
    """The step from maps to features."""
    return Op(forward, backward, fast=reshaping.FLATTEN)
