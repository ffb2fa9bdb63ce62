"""Rectified linear unit: out = max(x, 0)."""

import numpy as np

from fnnet.core.op import Grads, Op, Params, constructor
from fnnet.core.shapes import Array


def forward(params: Params, x: Array) -> tuple[Array, Array]:
    """Any shape. NumPy's `clip` is several times faster than its `maximum` with a scalar."""
    out = x.clip(0.0, np.inf)
    return out, out


def backward(out: Array, dout: Array) -> Grads:
    """The gradient passes where the unit is on."""
    return Grads(dout * (out > 0))


@constructor
def relu() -> Op:
    """AlexNet's activation, which does not saturate."""
    return Op(forward, backward)
