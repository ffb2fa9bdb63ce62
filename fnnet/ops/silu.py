"""Sigmoid linear unit, also called swish: out = x * sigmoid(x)."""

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor


def forward(params: Params, x: Array) -> tuple[Array, tuple[Array, Array]]:
    """Any shape. The sigmoid is written with tanh, which cannot overflow."""
    gate = 0.5 + 0.5 * np.tanh(0.5 * x)
    out = x * gate
    return out, (out, gate)


def backward(cache: tuple[Array, Array], dout: Array) -> Grads:
    """The product rule: gate + x * gate * (1 - gate)."""
    out, gate = cache
    return Grads(dout * (gate + out * (1 - gate)))


@constructor
def silu() -> Op:
    """A smooth ReLU, which dips a little below zero."""
    return Op(forward, backward)
