"""Arrays and shapes. What passes between layers is an array, or a tuple of such values."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Shapes = Shape | tuple[tuple, ...]
Pair = tuple[int, int]


def map_arrays(function: Callable[..., Any], x: Any, *others: Any) -> Any:
    """Applies `function` to an array, or to the matching arrays of tuples."""
    if isinstance(x, tuple):
        return tuple([map_arrays(function, *parts) for parts in zip(x, *others, strict=True)])
    return function(x, *others)


def arrays(x: Any) -> list[Any]:
    """All the arrays of a value, in order."""
    return [array for part in x for array in arrays(part)] if isinstance(x, tuple) else [x]


def rows_of(x: Any, rows: slice | Array) -> Any:
    """These samples of each array."""
    return map_arrays(lambda array: array[rows], x)


def shape_of(x: Any) -> Any:
    """The shape of one sample."""
    return map_arrays(lambda array: array.shape[1:], x)


def sample(shape: Any, dtype: DTypeLike) -> Any:
    """A batch of one sample of this shape, filled with ones."""
    if shape and isinstance(shape[0], tuple):
        return tuple(sample(part, dtype) for part in shape)
    return np.ones((1, *shape), dtype)
