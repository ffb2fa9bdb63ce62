"""Flatten: each sample becomes one row, in the order C, H, W."""

from fnnet.layout import Array, Shape, to_hwnc, to_nchw
from fnnet.op import Grads, Op, Params, constructor


def forward(params: Params, x: Array) -> tuple[Array, Shape]:
    """(N, ...) -> (N, features)."""
    return x.reshape(len(x), -1), x.shape


def backward(shape: Shape, dout: Array) -> Grads:
    """The values only moved, so their gradients move back, into the memory order that images have."""
    dx = dout.reshape(shape)
    return Grads(to_nchw(to_hwnc(dx)) if len(shape) == 4 else dx)


@constructor
def flatten() -> Op:
    """The step from maps to features."""
    return Op(forward, backward)
