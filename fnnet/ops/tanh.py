"""Hyperbolic tangent: out = tanh(x)."""

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor


def forward(params: Params, x: Array) -> tuple[Array, Array]:
    """Any shape."""
    out = np.tanh(x)
    return out, out


def backward(out: Array, dout: Array) -> Grads:
    """tanh' = 1 - tanh²."""
    return Grads(dout * (1 - out * out))


@constructor
def tanh() -> Op:
    """The saturating activation that AlexNet's ReLU replaced."""
    return Op(forward, backward)
