"""GELU in its tanh form: out = x * gate, with gate = (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x³))) / 2."""

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor

LINEAR = (2 / np.pi) ** 0.5
CUBIC = 0.044715 * LINEAR


def forward(params: Params, x: Array) -> tuple[Array, tuple[Array, Array]]:
    """Any shape."""
    gate = 0.5 + 0.5 * np.tanh(x * (LINEAR + CUBIC * (x * x)))
    return x * gate, (x, gate)


def backward(cache: tuple[Array, Array], dout: Array) -> Grads:
    """The product rule. The gate's derivative is 2 gate (1 - gate) times that of the tanh's argument."""
    x, gate = cache
    return Grads(dout * (gate + x * gate * (1 - gate) * (2 * LINEAR + 6 * CUBIC * (x * x))))


@constructor
def gelu() -> Op:
    """A smooth ReLU: PyTorch's `gelu(approximate="tanh")`."""
    return Op(forward, backward)
