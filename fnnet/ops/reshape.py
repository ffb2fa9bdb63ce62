"""Reshape: each sample keeps its values, in reading order, and gets another shape."""

import math
from functools import partial

from fnnet.core import Array, Grads, LayerError, Op, Params, Shape, constructor
from fnnet.core.checks import batched, require
from fnnet.kernels.recording import replayable


def forward(shape: Shape, params: Params, x: Array) -> tuple[Array, Shape]:
    """(N, ...) -> (N, *shape)."""
    return x.reshape(len(x), *shape), x.shape


def backward(old_shape: Shape, dout: Array) -> Grads:
    """The gradient gets the old shape back."""
    return Grads(dout.reshape(old_shape))


def expects(shape: Shape, params: Params, x: Array) -> None:
    """The number of values stays the same."""
    if x[0].size != math.prod(shape):
        raise LayerError(f"expected {math.prod(shape)} values a sample to make {shape}, got {batched(x.shape[1:])}")


@constructor
def reshape(shape: Shape) -> Op:
    """The opposite of `flatten`: it turns features into maps, as in a decoder. `shape` leaves the batch axis out."""
    require(shape and min(shape) >= 1, f"shape must have sizes of 1 or more, got {shape}")
    pair = partial(forward, shape), backward
    return Op(*pair, expects=partial(expects, shape), fast=replayable(*pair))
