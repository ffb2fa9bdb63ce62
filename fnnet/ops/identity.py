"""Identity: out = x."""

from fnnet.core import Array, Grads, Op, Params, tuple_constructor
from fnnet.kernels.recording import replayable


def forward(params: Params, x: Array) -> tuple[Array, None]:
    """Any shape."""
    return x, None


def backward(cache: None, dout: Array) -> Grads:
    """The gradient passes unchanged."""
    return Grads(dout)


@tuple_constructor
def identity() -> Op:
    """Does nothing: a residual's shortcut, or the stand-in for a layer that an experiment leaves out."""
    return Op(forward, backward, fast=replayable(forward, backward))
