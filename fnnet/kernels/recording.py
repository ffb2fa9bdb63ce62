"""Records a kernel's NumPy calls once for each shape, and replays them.

A kernel is a few dozen calls on views of its arrays. Working out those views takes Python about as long as the calls
take, and all that time the other threads wait for the interpreter. But the views depend on the shapes alone. So a
kernel is written against blank arrays and a `Recorder`, which notes where each view lies instead of computing. It also
sees when each temporary is last used, and gives its memory to the next one, which keeps a kernel small in the cache.
"""

import ctypes
import math
import mmap
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from fnnet.core import Array, Shape

KEPT = 16 << 20  # bytes of scratch that a thread keeps. A kernel that needs more gets its own for each call
LINE = 64  # bytes in a cache line


def empty(shape: Shape, dtype: np.dtype) -> Array:
    """`np.empty` that starts on a cache line, so that no vector straddles two. That saves a fifth of a product."""
    raw: Any = np.empty(math.prod(shape) * dtype.itemsize + LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw)) % LINE)


class View(NamedTuple):
    """Where a view lies: in the array with this number."""

    home: int
    shape: Shape
    offset: int
    strides: Shape


@dataclass(frozen=True, eq=False)
class Recording:
    """The calls, whose operands are constants and `View`s. Home -1 is the scratch array, which has all temporaries."""

    calls: tuple[tuple[Callable[..., Any], tuple[Any, ...]], ...]
    scratch: Shape
    dtype: np.dtype


def _bound(recording: Recording, scratch: Array) -> list[tuple[Callable[..., Any], list[Any], list[tuple]]]:
    """Each call with the operands that are known once the scratch array is, and the places of those that are not."""

    def known(o: Any) -> Any:
        return (
            np.ndarray(o.shape, recording.dtype, scratch, o.offset, o.strides) if type(o) is View and o.home < 0 else o
        )

    calls = [(function, list(map(known, operands))) for function, operands in recording.calls]
    return [(f, operands, [(i, *o) for i, o in enumerate(operands) if type(o) is View]) for f, operands in calls]


class _Workspace(threading.local):
    """Each thread keeps one scratch array, and so its views of it. Each kernel writes before it reads."""

    def __init__(self) -> None:
        memory = mmap.mmap(-1, KEPT, access=mmap.ACCESS_COPY)  # private, and apart from the heap of the other arrays
        self.bound = lru_cache(maxsize=256)(partial(_bound, scratch=np.frombuffer(memory, np.uint8)))


_workspace = cache(_Workspace)


def replay(recording: Recording, *arguments: Array) -> None:
    """Makes the calls on these arguments, which must be C-contiguous."""
    dtype = recording.dtype
    fits = recording.scratch[0] * dtype.itemsize <= KEPT
    for function, operands, missing in (
        _workspace().bound(recording) if fits else _bound(recording, empty(recording.scratch, dtype))
    ):
        if missing:
            operands = operands.copy()
            for place, home, shape, offset, strides in missing:
                operands[place] = np.ndarray(shape, dtype, arguments[home], offset, strides)
        function(*operands)


class Recorder:
    """Hands out blank arrays, and notes the calls on views of them. Their memory is never touched."""

    def __init__(self, dtype: np.dtype, *shapes: Shape) -> None:
        self.dtype = dtype
        self._blanks: WeakValueDictionary[int, Array] = WeakValueDictionary()
        self._sizes: list[int] = []
        self._calls: list[tuple[Callable[..., Any], list[Any]]] = []
        self.arguments = [self.blank(shape) for shape in shapes]

    def blank(self, shape: Shape) -> Array:
        """A new temporary."""
        self._blanks[len(self._sizes)] = blank = np.empty(shape, self.dtype)
        self._sizes.append(-(-blank.nbytes // LINE) * LINE)
        return blank

    def call(self, function: Callable[..., Any], *operands: Any) -> None:
        """Notes `function(*operands)`. Any array that is not a view of a blank is a constant, and read-only."""
        self._calls.append((function, [self._located(o) if isinstance(o, np.ndarray) else o for o in operands]))

    def _located(self, array: Array) -> View | Array:
        for home, blank in self._blanks.items():
            if array is blank or array.base is blank:
                offset = array.ctypes.data - blank.ctypes.data if array.size else 0
                return View(home, array.shape, offset, array.strides)
        assert not array.flags.writeable, "this is a copy of a blank, not a view"
        return array

    def finish(self) -> Recording:
        """The recording, with all temporaries in one array."""
        lives: dict[int, range] = {}
        for time, (_, operands) in enumerate(self._calls):
            for home in {o.home for o in operands if type(o) is View and o.home >= len(self.arguments)}:
                lives[home] = range(lives[home].start if home in lives else time, time + 1)
        starts = _packed(lives, self._sizes)

        def placed(o: Any) -> Any:
            return o._replace(home=-1, offset=starts[o.home] + o.offset) if type(o) is View and o.home in starts else o

        calls = tuple((function, tuple(map(placed, operands))) for function, operands in self._calls)
        size = max((start + self._sizes[home] for home, start in starts.items()), default=0) // self.dtype.itemsize
        return Recording(calls, (size,), self.dtype)


def _packed(lives: dict[int, range], sizes: list[int]) -> dict[int, int]:
    """A start for each temporary. From the largest down, each takes the lowest place that is free for all its life."""
    starts: dict[int, int] = {}
    taken: dict[int, list[tuple[int, int]]] = {time: [] for life in lives.values() for time in life}
    for home in sorted(lives, key=lambda home: -sizes[home]):
        start = 0
        for low, high in sorted({place for time in lives[home] for place in taken[time]}):
            if low < start + sizes[home]:
                start = max(start, high)
        starts[home] = start
        for time in lives[home]:
            taken[time].append((start, start + sizes[home]))
    return starts
