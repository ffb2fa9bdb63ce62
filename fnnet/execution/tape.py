"""Notes on a tape all that one pass through a model does to its arrays, while that pass really runs.

Each array lies in a numbered *home*. A home is either made by a kernel, or comes from outside: the params, the input,
and what is returned by a function that the tape cannot see into. Kernels get `Watched` arrays, which report NumPy's
calls. An array that lies in no home was computed unseen, and then the pass cannot be replayed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from fnnet.core.shapes import Array, Shape
from fnnet.execution import programs
from fnnet.execution.calls import Call, View
from fnnet.execution.nests import is_floats, layout, map_parts, memory_of, parts_of
from fnnet.execution.watched import Unrepeatable, Watched, owner, plain, running


@dataclass
class Held:
    """Stands for a value that no kernel reads, such as labels, a cache or a loss."""

    home: int
    value: Any = None


class Outside(NamedTuple):
    """The call of a function that is not looked into. Each part of its result becomes a home."""

    function: Callable[..., Any]
    arguments: tuple  # with a `View` for each array
    homes: range
    layouts: list[Any]


def unwatched(value: Any) -> Any:
    """A nest as it would be without the tape."""
    return map_parts(lambda part: part.value if type(part) is Held else plain(part), value)


class Tape:
    """The events of one pass. An event is a list of a kernel's calls, or an `Outside`."""

    def __init__(self) -> None:
        self.events: list[list[Call] | Outside] = []
        self.sizes: list[int | None] = []  # of each home in bytes, or None if it comes from outside
        self._homes: dict[int, tuple[ref, int, int]] = {}  # by the id of its owner: that owner, its number, its address

    def _housed(self, array: Array, size: int | None) -> Watched:
        self._homes[id(owner(array))] = ref(owner(array)), len(self.sizes), array.ctypes.data
        self.sizes.append(size)
        return array.view(Watched)

    def made(self, array: Array) -> Watched:
        """Gives a home to a new array."""
        return self._housed(array, programs.whole_lines(array.nbytes))

    def taken(self, part: Any) -> Any:
        """Gives a home to a value from outside. Arrays that share their memory still get an owner each."""
        if not is_floats(part):
            self.sizes.append(None)
            return Held(len(self.sizes) - 1, part)
        if min(part.strides, default=0) < 0 or not part.flags.aligned or not part.size:
            raise Unrepeatable("an array lies oddly in memory")
        memory = np.frombuffer(memory_of(part).data, np.uint8)
        return self._housed(np.ndarray(part.shape, part.dtype, memory, 0, part.strides), None)

    def located(self, part: Any) -> Any:
        """The `View` of an array. What is no array, or lies in immutable bytes, is a constant."""
        if not isinstance(part, np.ndarray):
            return Held(part.home) if type(part) is Held else part
        known, home, address = self._homes.get(id(owner(part)), (lambda: None, 0, 0))
        if known() is owner(part):
            return View(home, part.shape, part.ctypes.data - address if part.size else 0, part.strides, part.dtype)
        if isinstance(owner(part).base, bytes):
            return part
        raise Unrepeatable(f"an array of shape {part.shape} was computed unseen")

    def note(self, function: Callable[..., Any], *operands: Any) -> None:
        """Notes a call that has been made."""
        self.events.append([Call(function, tuple(map(self.located, operands)))])

    def splice(self, recording: programs.Recording, arguments: tuple) -> None:
        """Notes a kernel's calls. Its temporaries get new homes."""
        places, first = list(map(self.located, arguments)), len(self.sizes) - len(arguments)
        self.sizes += recording.sizes[len(arguments) :]

        def moved(view: View) -> View:
            home, shape, at, strides, dtype = view
            home, start = (places[home].home, places[home].offset) if home < len(places) else (first + home, 0)
            return View(home, shape, start + at, strides, dtype)

        self.events.append([call.with_views(moved) for call in recording.calls])

    def outside(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a function on plain values, unwatched. A replay calls it again."""
        located, running.tape = map_parts(self.located, arguments), None
        try:
            result = function(*unwatched(arguments))
        finally:
            running.tape = self
        first, watched = len(self.sizes), map_parts(self.taken, result)
        self.events.append(Outside(function, located, range(first, len(self.sizes)), [*map(layout, parts_of(result))]))
        return watched


def empty(shape: Shape, dtype: np.dtype) -> Array:
    """A kernel's `np.empty`."""
    array = programs.aligned(shape, dtype)
    return array if running.tape is None else running.tape.made(array)


def replay(recording: programs.Recording, *arguments: Any) -> None:
    """Makes a kernel's calls on these arguments. They must be C-contiguous, and have the shapes that were recorded."""
    if running.tape is not None:
        running.tape.splice(recording, arguments)
        arguments = tuple(map(plain, arguments))
    programs.run(recording, *arguments)
