"""Records a kernel's NumPy calls once for each shape, and replays them.

A kernel is a few dozen calls on views of its arrays. Working out those views takes Python about as long as the calls
take, and all that time the other threads wait for the interpreter. But the views depend on the shapes alone. So a
kernel is written against blank arrays and a `Recorder`, which notes where each view lies instead of computing. It also
sees when each temporary is last used, and gives its memory to the next one, which keeps a kernel small in the cache.
"""

import ctypes
import math
from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from fnnet.core.shapes import Array, Shape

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


class Recording(NamedTuple):
    """Each call picks its operands from the arguments, the space for temporaries, the views and the constants."""

    calls: tuple[tuple[Callable[..., Any], itemgetter], ...]
    views: tuple[tuple[Any, ...], ...]
    constants: tuple[Any, ...]
    scratch: Shape
    dtype: np.dtype


def replay(recording: Recording, *arguments: Array) -> None:
    """Makes the calls on these arguments. Any that a call takes a view of must be C-contiguous."""
    calls, views, constants, scratch, dtype = recording
    operands = [*arguments, empty(scratch, dtype)]
    operands += [np.ndarray(shape, dtype, operands[home], offset, strides) for home, shape, offset, strides in views]
    operands += constants
    for function, pick in calls:
        function(*pick(operands))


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

        calls = [(function, list(map(placed, operands))) for function, operands in self._calls]
        whole = [self._located(argument) for argument in self.arguments]
        views = dict.fromkeys(o for _, operands in calls for o in operands if type(o) is View and o not in whole)
        constants = {id(o): o for _, operands in calls for o in operands if type(o) is not View}
        number = {operand: index for index, operand in enumerate([*whole, "scratch", *views, *constants])}
        picks = [(f, itemgetter(*(number[o if type(o) is View else id(o)] for o in operands))) for f, operands in calls]
        size = max((start + self._sizes[home] for home, start in starts.items()), default=0) // self.dtype.itemsize
        return Recording(tuple(picks), tuple(map(tuple, views)), tuple(constants.values()), (size,), self.dtype)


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
