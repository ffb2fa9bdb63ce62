"""What the ops that join a tuple into one array share."""

from typing import Any

import numpy as np

from fnnet.core import Array, LayerError, Params, Shape
from fnnet.core.checks import batched


def shapes_to_join(x: Any) -> list[Shape]:
    """The shape of a sample of each array. All must have the same dtype, samples and number of axes."""
    if not isinstance(x, tuple) or not all(isinstance(part, np.ndarray) for part in x):
        raise LayerError("expected a tuple of arrays, such as branches() gives")
    if len({(part.dtype, part.ndim, part.shape[:1]) for part in x}) > 1:
        got = ", ".join(f"{part.dtype} {part.shape}" for part in x)
        raise LayerError(f"expected arrays with the same dtype, number of samples and number of axes, got {got}")
    return [part.shape[1:] for part in x]


def expect_broadcast(params: Params, x: Any) -> None:
    """Along each axis, the sizes are equal or 1."""
    shapes = shapes_to_join(x)
    if any(len(set(sizes) - {1}) > 1 for sizes in zip(*shapes, strict=True)):
        raise LayerError(f"expected sizes that are equal or 1 along each axis, got {', '.join(map(batched, shapes))}")


def summed_to(shape: Shape, gradient: Array) -> Array:
    """An array that was repeated along some axes gets the sum of the gradient over them."""
    repeated = tuple(axis for axis, size in enumerate(shape) if size != gradient.shape[axis])
    return gradient.sum(axis=repeated, keepdims=True) if repeated else gradient
