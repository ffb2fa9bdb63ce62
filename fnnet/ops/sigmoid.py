"""Logistic sigmoid: out = 1 / (1 + exp(-x))."""

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor


def forward(params: Params, x: Array) -> tuple[Array, Array]:
    """Any shape. Written with tanh, which cannot overflow."""
    out = 0.5 + 0.5 * np.tanh(0.5 * x)
    return out, out


def backward(out: Array, dout: Array) -> Grads:
    """sigmoid' = sigmoid * (1 - sigmoid)."""
    return Grads(dout * (out * (1 - out)))


@constructor
def sigmoid() -> Op:
    """Squashes each value into (0, 1)."""
    return Op(forward, backward)
