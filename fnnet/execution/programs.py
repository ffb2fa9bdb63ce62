"""Lists of recorded NumPy calls, made ready to run.

A recording says only where each view lies. Its program gives the temporaries places in one block of memory, where each
takes over from one that is done with. That keeps the work small in the cache.
"""

import ctypes
import math
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from toolz import concat, partition

from fnnet.core.shapes import Array, Shape
from fnnet.execution.calls import Call, View
from fnnet.execution.lanes import Phase, is_long, schedule
from fnnet.execution.threads import available, is_alone, run_phases, steady

LINE = 64  # bytes in a cache line
# A thread keeps so many bytes for temporaries, so that their views need to be made only once. For whole passes it
# keeps what they need, up to the larger limit.
KEPT, MOST_KEPT = 2 << 20, 31 << 20
BYTE = np.dtype(np.uint8)


def aligned(shape: Shape, dtype: np.dtype) -> Array:
    """`np.empty` that starts on a cache line, so that no vector straddles two. That saves a fifth of a product."""
    raw: Any = np.empty(math.prod(shape) * dtype.itemsize + LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw)) % LINE)


def whole_lines(size: int) -> int:
    """So many bytes, rounded up to whole cache lines."""
    return -(-size // LINE) * LINE


class Program(NamedTuple):
    """Each call picks its operands from views of the arguments, the arguments, temporaries and constants."""

    phases: list[list[list[tuple[Callable[..., Any], itemgetter]]]]  # in each phase, the calls of each lane
    views: tuple[tuple[Any, ...], ...]
    temporaries: tuple[tuple[Any, ...], ...]
    constants: tuple[Any, ...]
    scratch: int  # the bytes that the temporaries lie in


class _Workspace(threading.local):
    """A thread's memory for temporaries, and each recording's views of it."""

    def __init__(self) -> None:
        self.renew(0)

    def renew(self, size: int) -> None:
        """Takes other memory, of this size."""
        self.bound: WeakKeyDictionary[Recording, dict[int, list[Any]]] = WeakKeyDictionary()
        self.memory = aligned((0,), BYTE)  # so that the old memory can be part of the new
        self.memory = aligned((size,), BYTE)

    def operands(self, recording: "Recording", threads: int) -> list[Any]:
        """The temporaries and the constants of a program."""
        with suppress(KeyError):
            return self.bound[recording][threads]
        program = recording.program(threads)
        if len(self.memory) < program.scratch <= KEPT:
            self.renew(KEPT)
        memory = self.memory if program.scratch <= len(self.memory) else aligned((program.scratch,), BYTE)
        views = [np.ndarray(shape, dtype, memory, at, strides) for _, shape, at, strides, dtype in program.temporaries]
        operands = [*views, *program.constants]
        if memory is self.memory:
            self.bound.setdefault(recording, {})[threads] = operands
        return operands


_workspace = _Workspace()


class Recording:
    """Some calls, and for each number of threads that they have met, a program that makes them.

    They are shared among threads only once they are known to be reused.
    """

    def __init__(self, calls: list[Call], arguments: list[View], sizes: list[int], is_reused: bool = False) -> None:
        self.calls, self.arguments, self.sizes = calls, arguments, sizes
        self.is_long, self.is_reused = is_long(calls), is_reused
        self.program = cache(lambda threads: _program(schedule(calls, threads), arguments, sizes))

    def bound(self, threads: int, arguments: tuple) -> tuple[list, list[Any]]:
        """The phases of a program, and its operands."""
        phases, views, *_ = self.program(threads)
        operands = [np.ndarray(shape, dtype, arguments[home], at, strides) for home, shape, at, strides, dtype in views]
        return phases, [*operands, *arguments, *_workspace.operands(self, threads)]


def reserve(recordings: list[Recording]) -> None:
    """Makes room for all of these at once. Growing step by step would leave holes in the heap."""
    threads = available()
    needs = (recording.program(threads if recording.is_long else 1).scratch for recording in recordings)
    if (most := max((need for need in needs if need <= MOST_KEPT), default=0)) > max(KEPT, len(_workspace.memory)):
        _workspace.renew(most)


def run(recording: Recording, *arguments: Any) -> None:
    """Makes the calls on these arguments. They must be C-contiguous, and have the shapes that were recorded."""
    if not recording.is_long or is_alone():
        phases, operands = recording.bound(1, arguments)
        return _run(operands, phases[0][0])
    with steady() as threads:
        # Planning for threads takes milliseconds, which a shape that comes only once would not win back.
        phases, operands = recording.bound(threads if recording.is_reused else 1, arguments)
        recording.is_reused = True
        try:
            run_phases(partial(_run, operands), phases)
        except BaseException:  # after an interrupt, other threads may still be writing to the workspace
            _workspace.renew(0)
            raise


def _run(operands: list[Any], calls: list[tuple[Callable[..., Any], itemgetter]]) -> None:
    for function, pick in calls:
        function(*pick(operands))


def lifetimes(used: Iterable[Iterable[int]]) -> dict[int, range]:
    """From the homes that each moment uses, the moments from each home's first use to its last."""
    lives: dict[int, range] = {}
    for time, homes in enumerate(used):
        for home in homes:
            lives[home] = range(lives[home].start if home in lives else time, time + 1)
    return lives


def _program(phases: list[Phase], arguments: list[View], sizes: list[int]) -> Program:
    """Puts all temporaries into one array, and numbers the operands."""
    phases = [[list(map(Call.in_runs, lane)) for lane in lanes] for lanes in phases]
    # Lanes do not keep step with each other, so a phase of several lanes counts as one moment.
    moments = list(concat([list(concat(lanes))] if len(lanes) > 1 else partition(1, lanes[0]) for lanes in phases))
    used = ({view.home for call in calls for view in call.views if view.home >= len(arguments)} for calls in moments)
    starts = _packed(lifetimes(used), sizes)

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
