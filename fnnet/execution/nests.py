"""Nests of tuples, lists and dicts, such as go into a pass and come out of it, and the arrays that they hold."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fnnet.core.shapes import Array
from fnnet.execution.calls import View
from fnnet.keys import Key
from fnnet.trees import BRANCHES, EMPTY, FrozenDict

WHOLE = (np.ndarray, View, Key)  # the last two are tuples, but stand for one thing


def parts_of(value: Any) -> list[Any]:
    """What nested tuples, lists and dicts hold, in order."""
    if type(value) in WHOLE or not isinstance(value, (tuple, list, *BRANCHES)):
        return [value]
    items = value if isinstance(value, (tuple, list)) else [item for _, item in value.items()]
    return [part for item in items for part in parts_of(item)]


def map_parts(function: Callable[[Any], Any], value: Any) -> Any:
    """The same nest, with `function` applied to each of its parts."""
    if isinstance(value, Mapping):
        return FrozenDict({name: map_parts(function, item) for name, item in value.items()}) or EMPTY
    if type(value) in WHOLE or not isinstance(value, (tuple, list)):
        return function(value)
    return getattr(value, "_make", type(value))([map_parts(function, item) for item in value])


def layout(part: Any) -> Any:
    """All that a kernel's calls may depend on."""
    return (part.dtype, part.shape, part.strides) if type(part) is np.ndarray else type(part)


def is_floats(part: Any) -> bool:
    """Whether a kernel could read it."""
    return type(part) is np.ndarray and part.dtype.kind == "f"


def memory_of(x: Array) -> Array:
    """A contiguous array from the first to the last byte of `x`, whose strides are not negative."""
    if x.flags.c_contiguous:
        return x
    if x.ndim == 4 and (maps := x.transpose(2, 3, 0, 1)).flags.c_contiguous:
        return maps
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.strides, strict=True))
    return as_strided(x, (last // x.itemsize + 1,), (x.itemsize,))
