"""Records a kernel's NumPy calls once for each shape, and replays them.

A kernel is a few dozen calls on views of its arrays. Working out those views takes Python about as long as the calls
take, and all that time the other threads wait for the interpreter. But the views depend on the shapes alone. So a
kernel is written against blank arrays and a `Recorder`, which notes where each view lies instead of computing.
"""

import ctypes
import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fnnet.layout import Array, Shape

LINE = 64  # bytes in a cache line


def empty(shape: Shape, dtype: np.dtype) -> Array:
    """`np.empty` that starts on a cache line, so that no vector straddles two. That saves a fifth of a product."""
    raw: Any = np.empty(math.prod(shape) * dtype.itemsize + LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw)) % LINE)


class View(NamedTuple):
    """Where a view lies: in the argument with this number, or in the scratch array with this name."""

    home: Any
    shape: Shape
    offset: int
    strides: Shape


class Recording(NamedTuple):
    """Calls, whose operands are views or constants. All scratch space is one array, which comes after the arguments."""

    calls: tuple[tuple[Callable[..., Any], tuple[Any, ...]], ...]
    scratch_bytes: int
    dtype: np.dtype


def replay(recording: Recording, *arguments: Array) -> None:
    """Makes the calls, on C-contiguous arrays of the shapes that the recorder's arguments had."""
    calls, scratch_bytes, dtype = recording
    homes, view = (*arguments, empty((scratch_bytes // dtype.itemsize,), dtype)), np.ndarray
    for function, operands in calls:
        function(*[view(o[1], dtype, homes[o[0]], o[2], o[3]) if type(o) is View else o for o in operands])


class Recorder:
    """Hands out blank arrays, and notes the calls on views of them. Their memory is never touched."""

    def __init__(self, dtype: np.dtype, *shapes: Shape) -> None:
        self.dtype, self.arguments = dtype, [np.empty(shape, dtype) for shape in shapes]
        self._blanks: dict[int | str, Array] = dict(enumerate(self.arguments))
        self._sizes: dict[str, int] = {}
        self._calls: list[tuple[Callable[..., Any], list[Any]]] = []

    def scratch(self, name: str, shape: Shape) -> Array:
        """A temporary. It takes the place of the last one with this name, whose memory is still in the cache."""
        self._blanks[name] = blank = np.empty(shape, self.dtype)
        self._sizes[name] = max(self._sizes.get(name, 0), -(-blank.nbytes // LINE) * LINE)
        return blank

    def call(self, function: Callable[..., Any], *operands: Any) -> None:
        """Notes `function(*operands)`. Any array that is not a view of a blank is a constant, and read-only."""
        self._calls.append((function, [self._located(o) if isinstance(o, np.ndarray) else o for o in operands]))

    def _located(self, array: Array) -> View | Array:
        for home, blank in self._blanks.items():
            if array is blank or array.base is blank:
                return View(
                    home, array.shape, array.ctypes.data - blank.ctypes.data if array.size else 0, array.strides
                )
        assert not array.flags.writeable, "this is a copy, or a view of scratch space that has been handed out again"
        return array

    def finish(self) -> Recording:
        """The recording, with the temporaries laid end to end."""
        starts = dict(zip(self._sizes, accumulate(self._sizes.values(), initial=0), strict=False))

        def placed(o: Any) -> Any:
            return o._replace(home=-1, offset=starts[o.home] + o.offset) if type(o) is View and o.home in starts else o

        calls = tuple((function, tuple(map(placed, operands))) for function, operands in self._calls)
        return Recording(calls, sum(self._sizes.values()), self.dtype)
