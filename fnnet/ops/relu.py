"""Rectified linear unit: out = max(x, 0)."""

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor
from fnnet.kernels import activations


def forward(params: Params, x: Array) -> tuple[Array, Array]:
    """Any shape."""
    return np.maximum(x, 0), x


def backward(x: Array, dout: Array) -> Grads:
    """The gradient passes where the unit is on."""
    return Grads(dout * (x > 0))


@constructor
def relu() -> Op:
    """AlexNet's activation, which does not saturate."""
    return Op(forward, backward, fast=activations.RELU)
