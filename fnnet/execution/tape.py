"""Notes on a tape all that one pass through a model does to its arrays, while that pass really runs.

Each array lies in a numbered *home*. A home is either made by a kernel, or comes from outside: the params, the input,
and what is returned by a function that the tape cannot see into. Kernels get `Watched` arrays, which report NumPy's
calls. An array that lies in no home was computed unseen, and then the pass cannot be replayed.
"""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple
from weakref import ref

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fnnet.core.shapes import Array, Shape
from fnnet.execution import calls, programs
from fnnet.execution.calls import Call, View
from fnnet.keys import Key
from fnnet.trees import BRANCHES, EMPTY, FrozenDict


class Unrepeatable(Exception):
    """A pass did something that the tape cannot note, or something other than the tape says."""


class Held:
    """Stands for a value that is no array, such as a cache or a loss. Only outside functions look into it."""

    def __init__(self, home: int, value: Any = None) -> None:
        self.home, self.value = home, value


class Outside(NamedTuple):
    """The call of a function that is not looked into. Each part of its result becomes a home."""

    function: Callable[..., Any]
    arguments: tuple  # with a `View` for each array
    homes: range
    layouts: list[Any]


def parts_of(value: Any) -> list[Any]:
    """What nested tuples, lists and dicts hold, in order."""
    if type(value) is np.ndarray or type(value) in (View, Key) or not isinstance(value, (tuple, list, *BRANCHES)):
        return [value]
    items = value if isinstance(value, (tuple, list)) else [item for _, item in value.items()]
    return [part for item in items for part in parts_of(item)]


def map_parts(function: Callable[[Any], Any], value: Any) -> Any:
    """The same nest, with `function` applied to each of its parts."""
    if isinstance(value, Mapping):
        return FrozenDict({name: map_parts(function, item) for name, item in value.items()}) or EMPTY
    if type(value) in (View, Key) or not isinstance(value, (tuple, list)):
        return function(value)
    return getattr(value, "_make", type(value))([map_parts(function, item) for item in value])


def layout(part: Any) -> Any:
    """All that a kernel's calls may depend on."""
    return (part.dtype, part.shape, part.strides) if type(part) is np.ndarray else type(part)


def memory_of(x: Array) -> Array:
    """A contiguous array from the first to the last byte of `x`, whose strides are not negative."""
    if x.flags.c_contiguous:
        return x
    if x.ndim == 4 and (maps := x.transpose(2, 3, 0, 1)).flags.c_contiguous:
        return maps
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.strides, strict=True))
    return as_strided(x, (last // x.itemsize + 1,), (x.itemsize,))


def _root(array: Array) -> Array:
    return _root(array.base) if isinstance(array.base, np.ndarray) else array


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, Watched) else value.value if type(value) is Held else value


class Tape:
    """The events of one pass. An event is the calls of a kernel, a single call, or an `Outside`."""

    def __init__(self) -> None:
        self.events: list[list[Call] | Outside] = []
        self.sizes: list[int | None] = []  # of each home in bytes, or None if it comes from outside
        self._homes: dict[int, tuple[ref, int, int]] = {}  # by the id of the array that owns it: that, number, address

    def _housed(self, array: Array, size: int | None) -> "Watched":
        root = _root(array)
        self._homes[id(root)] = ref(root), len(self.sizes), array.ctypes.data
        self.sizes.append(size)
        return array.view(Watched)

    def made(self, array: Array) -> "Watched":
        """Gives a home to a new array."""
        return self._housed(array, programs.whole_lines(array.nbytes))

    def taken(self, part: Any) -> Any:
        """Gives a home to a value from outside. Arrays that share their memory still get a home each."""
        if type(part) is not np.ndarray or part.dtype.kind != "f":
            self.sizes.append(None)
            return Held(len(self.sizes) - 1, part)
        if min(part.strides, default=0) < 0 or not part.flags.aligned or not part.size:
            raise Unrepeatable("an array lies oddly in memory")
        owner = np.frombuffer(memory_of(part).data, np.uint8)
        return self._housed(np.ndarray(part.shape, part.dtype, owner, 0, part.strides), None)

    def located(self, part: Any) -> Any:
        """The `View` of an array. What is no array, or lies in immutable bytes, is a constant."""
        if type(part) is Held:
            return Held(part.home)
        if not isinstance(part, np.ndarray) or isinstance((root := _root(part)).base, bytes):
            return part
        owner, home, address = self._homes.get(id(root), (lambda: None, 0, 0))
        if owner() is not root:
            raise Unrepeatable(f"an array of shape {part.shape} was computed unseen")
        return View(home, part.shape, part.ctypes.data - address if part.size else 0, part.strides, part.dtype)

    def note(self, function: Callable[..., Any], *operands: Any) -> None:
        """Notes a call that has been made."""
        self.events.append([Call(function, tuple(map(self.located, operands)))])

    def splice(self, recording: programs.Recording, arguments: tuple) -> None:
        """Notes a kernel's calls. Its temporaries get new homes."""
        places, first = list(map(self.located, arguments)), len(self.sizes) - len(arguments)
        self.sizes += recording.sizes[len(arguments) :]

        def moved(view: Any) -> Any:
            if type(view) is not View:
                return view
            home, shape, at, strides, dtype = view
            home, start = (places[home].home, places[home].offset) if home < len(places) else (first + home, 0)
            return View(home, shape, start + at, strides, dtype)

        self.events.append(
            [Call(call.function, tuple(map(moved, call.operands)), call.parts) for call in recording.calls]
        )

    def outside(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a function on plain values, unwatched. A replay calls it again."""
        located, running.tape = map_parts(self.located, arguments), None
        try:
            result = function(*map_parts(_plain, arguments))
        finally:
            running.tape = self
        first, watched = len(self.sizes), map_parts(self.taken, result)
        self.events.append(Outside(function, located, range(first, len(self.sizes)), [*map(layout, parts_of(result))]))
        return watched

    def unwatched(self, value: Any) -> Any:
        """The result of the pass, as its caller is to get it."""
        return map_parts(_plain, value)


class _Running(threading.local):
    tape: Any = None


running = _Running()


class Watched(np.ndarray):
    """An array that reports to the running tape what is computed from it."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: tuple = (None,), **options: Any) -> Any:
        if method not in ("__call__", "reduce") or (method == "__call__" and options):
            raise Unrepeatable(f"{ufunc.__name__}.{method} with {options}")
        result = getattr(ufunc, method)(*map(_plain, inputs), out=_plain(out[0]), **options)
        if not isinstance(result, np.ndarray):
            raise Unrepeatable("a single number was computed")
        result = running.tape.made(result) if out[0] is None else out[0]
        function = partial(ufunc.reduce, **options) if method == "reduce" else ufunc
        running.tape.note(calls.with_out_last(function), *inputs, result)
        return result

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in (np.array_split, np.clip, np.ndim, np.shape, np.split, np.swapaxes):
            return super().__array_function__(function, types, arguments, options)
        if function is np.einsum and len(arguments) == 2:  # a view, or else an array without a home
            return function(*map(_plain, arguments)).view(Watched)
        if function in (np.empty_like, np.zeros_like):
            result = running.tape.made(function(*map(_plain, arguments), **options))
            return result if function is np.empty_like else result.fill(0) or result
        if function is np.concatenate:
            parts, axis = arguments[0], options["axis"]
            result = running.tape.made(function(list(map(_plain, parts)), axis))
            for place, part in zip(
                np.split(result, np.cumsum([part.shape[axis] for part in parts]), axis), parts, strict=False
            ):
                running.tape.note(np.copyto, place, part)
            return result
        raise Unrepeatable(function.__name__)

    def __setitem__(self, index: Any, value: Any) -> None:
        _plain(self)[index] = _plain(value)
        running.tape.note(np.ndarray.__setitem__, self[index], ..., value)

    def fill(self, value: Any) -> None:
        _plain(self).fill(value)
        running.tape.note(np.ndarray.fill, self, value)

    def astype(self, dtype: Any, order: Any = "K") -> Any:  # type: ignore[override]
        result = running.tape.made(np.empty_like(_plain(self), dtype, order))
        result[...] = self
        return result

    def copy(self, order: Any = "C") -> Any:
        return self.astype(self.dtype, order)

    def reshape(self, *shape: Any) -> Any:  # type: ignore[override]
        result = super().reshape(*shape)
        return result if _root(result) is _root(self) else self.copy().reshape(*shape)


class WatchedKey(NamedTuple):
    """Stands in for a key and its generator, for an op that makes a single draw."""

    key: Key

    def generator(self) -> "WatchedKey":
        return self

    def random(self, shape: Shape, dtype: np.dtype) -> Array:
        return running.tape.outside(lambda key: key.generator().random(shape, dtype), self.key)


def empty(shape: Shape, dtype: np.dtype) -> Array:
    """A kernel's `np.empty`."""
    array = programs.aligned(shape, dtype)
    return array if running.tape is None else running.tape.made(array)


def replay(recording: programs.Recording, *arguments: Any) -> None:
    """Makes a kernel's calls on these arguments. They must be C-contiguous, and have the shapes that were recorded."""
    if running.tape is not None:
        running.tape.splice(recording, arguments)
        arguments = tuple(map(_plain, arguments))
    programs.run(recording, *arguments)
