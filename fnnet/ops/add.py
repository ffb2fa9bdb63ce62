"""Add: out = x[0] + x[1] + ..., with NumPy's broadcasting."""

from functools import reduce

import numpy as np

from fnnet.core import Array, Grads, Op, Params, Shape, tuple_constructor
from fnnet.kernels.recording import replayable
from fnnet.ops._joins import expect_broadcast, summed_to


def forward(params: Params, x: tuple[Array, ...]) -> tuple[Array, list[Shape]]:
    """A tuple of arrays -> one array."""
    return reduce(np.add, x), [term.shape for term in x]


def backward(shapes: list[Shape], dout: Array) -> Grads:
    """Every term gets the whole gradient."""
    return Grads(tuple(summed_to(shape, dout) for shape in shapes))


@tuple_constructor
def add() -> Op:
    """Adds the arrays of a tuple. They have the same number of axes, and an axis of size 1 is repeated to fit."""
    return Op(forward, backward, expects=expect_broadcast, fast=replayable(forward, backward))
