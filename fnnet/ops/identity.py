"""Identity: out = x."""

from fnnet.core.constructor import tuple_constructor
from fnnet.core.op import Grads, Op, Params
from fnnet.core.shapes import Array


def forward(params: Params, x: Array) -> tuple[Array, None]:
    """Any shape."""
    return x, None


def backward(cache: None, dout: Array) -> Grads:
    """The gradient passes unchanged."""
    return Grads(dout)


@tuple_constructor
def identity() -> Op:
    """Does nothing: a residual's shortcut, or the stand-in for a layer that an experiment leaves out."""
    return Op(forward, backward)
