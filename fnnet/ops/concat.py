"""Concatenate: the channels of x[0], then those of x[1], and so on."""

from typing import Any

import numpy as np

from fnnet.core import Array, Grads, LayerError, Op, Params, tuple_constructor
from fnnet.core.checks import batched
from fnnet.kernels.recording import replayable
from fnnet.ops._joins import shapes_to_join


def forward(params: Params, x: tuple[Array, ...]) -> tuple[Array, Array]:
    """A tuple of (N, C, ...) arrays -> one array with all their channels."""
    return np.concatenate(x, axis=1), np.cumsum([part.shape[1] for part in x])


def backward(ends: Array, dout: Array) -> Grads:
    """Each part gets the gradient of its own channels."""
    return Grads(tuple(np.split(dout, ends[:-1], axis=1)))


def expects(params: Params, x: Any) -> None:
    """The parts may differ in their channels alone."""
    shapes = shapes_to_join(x)
    if len({shape[1:] for shape in shapes}) > 1 or not shapes[0]:
        raise LayerError(f"expected arrays that differ only in their channels, got {', '.join(map(batched, shapes))}")


@tuple_constructor
def concat() -> Op:
    """Joins the arrays of a tuple along the channels, or along the features."""
    return Op(forward, backward, expects=expects, fast=replayable(forward, backward))
