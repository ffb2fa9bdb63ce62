"""Hard swish: out = x * gate, where the gate is the hard sigmoid: x / 6 + 1 / 2, cut off at 0 and at 1."""

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor
from fnnet.kernels import activations


def forward(params: Params, x: Array) -> tuple[Array, tuple[Array, Array]]:
    """Any shape."""
    gate = np.clip(x / 6 + 0.5, 0.0, 1.0)
    return x * gate, (x, gate)


def backward(cache: tuple[Array, Array], dout: Array) -> Grads:
    """The product rule. The gate's slope is 1 / 6 between -3 and 3, and 0 outside."""
    x, gate = cache
    return Grads(dout * (gate + x * (np.abs(x) < 3) / 6))


@constructor
def hard_swish() -> Op:
    """MobileNetV3's activation, which is close to `silu`."""
    return Op(forward, backward, fast=activations.HARD_SWISH)
