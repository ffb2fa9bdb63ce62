"""Multiply: out = x[0] * x[1] * ..., with NumPy's broadcasting."""

from functools import reduce

import numpy as np

from fnnet.core import Array, Grads, Op, Params, tuple_constructor
from fnnet.kernels.recording import replayable
from fnnet.ops._joins import expect_broadcast, summed_to


def forward(params: Params, x: tuple[Array, ...]) -> tuple[Array, tuple[Array, ...]]:
    """A tuple of arrays -> one array."""
    return reduce(np.multiply, x), x


def backward(x: tuple[Array, ...], dout: Array) -> Grads:
    """The product rule: each factor gets the gradient times all the other factors."""
    return Grads(tuple(summed_to(x[i].shape, reduce(np.multiply, x[:i] + x[i + 1 :], dout)) for i in range(len(x))))


@tuple_constructor
def multiply() -> Op:
    """Multiplies the arrays of a tuple. They have the same number of axes, and an axis of size 1 is repeated to fit."""
    return Op(forward, backward, expects=expect_broadcast, fast=replayable(forward, backward))
