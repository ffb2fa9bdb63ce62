"""Records a kernel's NumPy calls once for each shape, and replays them.

A kernel is a few dozen calls on views of its arrays. Working out those views takes Python about as long as the calls
take, and all that time the other threads wait for the interpreter. But the views depend on the shapes alone. So a
kernel is written against blank arrays and a `Recorder`, which notes where each view lies instead of computing. It also
sees when each temporary is last used, and gives its memory to the next one, which keeps a kernel small in the cache.
"""

import ctypes
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike
from toolz import concat, partition

from fnnet.core.shapes import Array, Shape
from fnnet.execution.calls import Call, View
from fnnet.execution.lanes import Phase, is_long, schedule
from fnnet.execution.threads import is_alone, run_phases, steady

T = TypeVar("T")
LINE = 64  # bytes in a cache line
KEPT = 8 << 20  # bytes of temporaries that each thread keeps, so that their views need to be made only once
BYTE = np.dtype(np.uint8)
_shape = attrgetter("shape")


def empty(shape: Shape, dtype: np.dtype) -> Array:
    """`np.empty` that starts on a cache line, so that no vector straddles two. That saves a fifth of a product."""
    raw: Any = np.empty(math.prod(shape) * dtype.itemsize + LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw)) % LINE)


class Program(NamedTuple):
    """Each call picks its operands from views of the arguments, the arguments, temporaries and constants."""

    phases: list[list[list[tuple[Callable[..., Any], itemgetter]]]]  # in each phase, the calls of each lane
    views: tuple[tuple[Any, ...], ...]
    temporaries: tuple[tuple[Any, ...], ...]
    constants: tuple[Any, ...]
    scratch: int  # the bytes that the temporaries lie in


class _Workspace(threading.local):
    """Each thread keeps some memory for temporaries."""

    def __init__(self) -> None:
        self.memory = empty((KEPT,), BYTE)


_workspace = _Workspace()


class Recording:
    """A kernel's calls, and for each number of threads that it has met, a program that makes them."""

    def __init__(self, calls: list[Call], arguments: list[View], sizes: list[int]) -> None:
        self.is_long, self.has_run = is_long(calls), False
        self.program = cache(lambda threads: _program(schedule(calls, threads), arguments, sizes))
        self.of_thread: Any = threading.local()  # for each number of threads: workspace, phases, views, the rest

    def bound(self, threads: int, arguments: tuple) -> tuple[list, list[Any]]:
        """The phases of a program, and its operands."""
        workspace, phases, views, others = self.of_thread.__dict__.get(threads, (None,) * 4)
        if workspace is not _workspace.memory:
            phases, views, temporaries, constants, scratch = self.program(threads)
            memory = _workspace.memory if scratch <= KEPT else empty((scratch,), BYTE)
            others = [np.ndarray(shape, dtype, memory, at, strides) for _, shape, at, strides, dtype in temporaries]
            others += constants
            if scratch <= KEPT:
                self.of_thread.__dict__[threads] = memory, phases, views, others
        operands = [np.ndarray(shape, dtype, arguments[home], at, strides) for home, shape, at, strides, dtype in views]
        return phases, [*operands, *arguments, *others]


def replay(recording: Recording, *arguments: Any) -> None:
    """Makes the calls on these arguments. They must be C-contiguous, and have the shapes that were recorded."""
    if not recording.is_long or is_alone():
        phases, operands = recording.bound(1, arguments)
        return _run(operands, phases[0][0])
    with steady() as threads:
        # Planning for threads takes milliseconds, which a shape that comes only once would not win back.
        phases, operands = recording.bound(threads if recording.has_run else 1, arguments)
        recording.has_run = True
        try:
            run_phases(partial(_run, operands), phases)
        except BaseException:  # after an interrupt, other threads may still be writing to the workspace
            _workspace.memory = empty((KEPT,), BYTE)
            raise


def _run(operands: list[Any], calls: list[tuple[Callable[..., Any], itemgetter]]) -> None:
    for function, pick in calls:
        function(*pick(operands))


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
        self._sizes.append(-(-blank.nbytes // LINE) * LINE)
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


def recorded(kernel: Callable[..., None]) -> Callable[..., None]:
    """Turns `kernel(recorder, *blanks)` into a function of C-contiguous arrays of one dtype, the results among them."""

    @lru_cache(maxsize=256)
    def recording(dtype: np.dtype, *shapes: Shape) -> Recording:
        recorder = Recorder(dtype, *shapes)
        kernel(recorder, *recorder.arguments)
        return recorder.finish()

    return lambda *arrays: replay(recording(arrays[0].dtype, *map(_shape, arrays)), *arrays)


def _program(phases: list[Phase], arguments: list[View], sizes: list[int]) -> Program:
    """Puts all temporaries into one array, and numbers the operands."""
    # Lanes do not keep step with each other, so a phase of several lanes counts as one moment.
    moments = list(concat([list(concat(lanes))] if len(lanes) > 1 else partition(1, lanes[0]) for lanes in phases))
    lives: dict[int, range] = {}
    for time, calls in enumerate(moments):
        for home in {view.home for call in calls for view in call.views if view.home >= len(arguments)}:
            lives[home] = range(lives[home].start if home in lives else time, time + 1)
    starts = _packed(lives, sizes)

    operands = list(concat(call.operands for call in concat(moments)))
    views = dict.fromkeys(o for o in operands if type(o) is View and o not in arguments)
    constants = {id(o): o for o in operands if type(o) is not View}
    of_arguments, temporaries = [v for v in views if v.home not in starts], [v for v in views if v.home in starts]
    number = {operand: index for index, operand in enumerate([*of_arguments, *arguments, *temporaries, *constants])}

    def numbered(call: Call) -> tuple[Callable[..., Any], itemgetter]:
        return call.function, itemgetter(*(number[o if type(o) is View else id(o)] for o in call.operands))

    placed = (view._replace(offset=starts[view.home] + view.offset) for view in temporaries)
    size = max((start + sizes[home] for home, start in starts.items()), default=0)
    calls = [[list(map(numbered, lane)) for lane in lanes] for lanes in phases]
    return Program(calls, tuple(map(tuple, of_arguments)), tuple(map(tuple, placed)), tuple(constants.values()), size)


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
