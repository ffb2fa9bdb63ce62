"""Hard sigmoid: out = x / 6 + 1 / 2, cut off at 0 and at 1."""

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor
from fnnet.kernels.recording import replayable


def forward(params: Params, x: Array) -> tuple[Array, Array]:
    """Any shape."""
    return np.clip(x / 6 + 0.5, 0.0, 1.0), x


def backward(x: Array, dout: Array) -> Grads:
    """The slope is 1 / 6 between -3 and 3, and 0 outside."""
    return Grads(dout * (np.abs(x) < 3) / 6)


@constructor
def hard_sigmoid() -> Op:
    """Three straight lines in the shape of the sigmoid, as in MobileNetV3 and PyTorch."""
    return Op(forward, backward, fast=replayable(forward, backward))
