"""Records a kernel's NumPy calls once for each shape, and replays them.

A kernel is a few dozen calls on views of its arrays. Working out those views takes Python about as long as the calls
take, and all that time the other threads wait for the interpreter. But the views depend on the shapes alone. So a
kernel is written against blank arrays and a `Recorder`, which notes where each view lies instead of computing.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from fnnet.core import Array, Functions, Shape
from fnnet.execution.calls import Call, View
from fnnet.execution.programs import Recording, whole_lines
from fnnet.execution.tape import empty, replay

__all__ = ["Recorder", "Recording", "empty", "recorded", "replayable", "results"]

T = TypeVar("T")
_shape = attrgetter("shape")


class Recorder:
    """Hands out blank arrays, and notes the calls on views of them. Their memory is never touched."""

    def __init__(self, dtype: np.dtype, *shapes: Shape) -> None:
        self.dtype = dtype
        self._blanks: WeakValueDictionary[int, Array] = WeakValueDictionary()
        self._sizes: list[int] = []
        self._calls: list[Call] = []
        self._parts: tuple[tuple[int, int], ...] = ()
        self.arguments = [self.blank(shape) for shape in shapes]

    def blank(self, shape: Shape, dtype: DTypeLike | None = None) -> Array:
        """A new temporary."""
        self._blanks[len(self._sizes)] = blank = np.empty(shape, dtype or self.dtype)
        self._sizes.append(whole_lines(blank.nbytes))
        return blank

    def call(self, function: Callable[..., Any], *operands: Any) -> None:
        """Notes `function(*operands)`. Any array that is not a view of a blank is a constant, and read-only."""
        located = tuple(self._located(o) if isinstance(o, np.ndarray) else o for o in operands)
        self._calls.append(Call(function, located, self._parts))

    def apart(self, parts: Sequence[T]) -> Iterator[T]:
        """Iterates over parts of the work, and notes that each had best stay on one thread. It is only a hint."""
        outer = self._parts
        for index, part in enumerate(parts):
            self._parts = (*outer, (index, len(parts)))
            yield part
        self._parts = outer

    def _located(self, array: Array) -> Any:
        for home, blank in self._blanks.items():
            if array is blank or array.base is blank:
                offset = array.ctypes.data - blank.ctypes.data if array.size else 0
                return View(home, array.shape, offset, array.strides, array.dtype)
        assert not array.flags.writeable, "this is a copy of a blank, not a view"
        return array

    def finish(self) -> Recording:
        """All that was noted."""
        return Recording(self._calls, list(map(self._located, self.arguments)), self._sizes)


def results(recording: Recording, *inputs: Any) -> list[Array]:
    """Replays a recording whose first arguments are these inputs. The others are its results, and are made here."""
    made = [empty(view.shape, view.dtype) for view in recording.arguments[len(inputs) :]]
    replay(recording, *inputs, *made)
    return made


def recorded(kernel: Callable[..., None]) -> Callable[..., None]:
    """Turns `kernel(recorder, *blanks)` into a function of C-contiguous arrays of one dtype, the results among them."""

    @lru_cache(maxsize=256)
    def recording(dtype: np.dtype, *shapes: Shape) -> Recording:
        recorder = Recorder(dtype, *shapes)
        kernel(recorder, *recorder.arguments)
        return recorder.finish()

    return lambda *arrays: replay(recording(arrays[0].dtype, *map(_shape, arrays)), *arrays)


def replayable(forward: Callable, backward: Callable) -> Functions:
    """A definition as its own substitute. A replay of a whole pass then makes its NumPy calls without calling it."""
    return Functions(forward, backward, replayable=True)
