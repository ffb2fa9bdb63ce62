"""Leaky ReLU: out = x where x > 0, and slope * x elsewhere."""

from functools import partial

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor
from fnnet.core.checks import fraction


def forward(slope: float, params: Params, x: Array) -> tuple[Array, Array]:
    """Any shape. The slope is below 1, so the right branch is the larger one."""
    return np.maximum(x, slope * x), x


def backward(slope: float, x: Array, dout: Array) -> Grads:
    """The derivative is 1 or the slope."""
    return Grads(dout * np.maximum(x > 0, slope, dtype=x.dtype))


@constructor
def leaky_relu(slope: float = 0.01) -> Op:
    """A ReLU whose units never go quite dead."""
    fraction(slope=slope)
    return Op(partial(forward, slope), partial(backward, slope))
