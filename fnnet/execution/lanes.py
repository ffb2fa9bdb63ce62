"""Shares recorded calls among threads: those of one kernel, or of a replayed pass.

Each long call is cut into a piece for each *lane*, and one thread does a lane's pieces in order. Threads must wait for
each other only where a piece needs what another lane has made, and that ends a *phase*. Waking a thread is slow, so a
call joins the earliest phase that it can. Winograd's convolution then takes three: it transforms the rows of the maps
and the filters, it does everything for each row of points, and it transforms the rows back.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from toolz import concat

from fnnet.execution.calls import Call, outline

Phase = list[list[Call]]  # the calls of each lane

HAND_OVER = 40  # microseconds to wake a thread, and for it to fetch its data from the cache of another
PIECE = 15  # a shorter piece is not worth a call
FULL = 400  # lanes this long take only calls that go on with their work, so that temporaries stay few
MOST_LANES = 8
_share_memory: Any = np.shares_memory


class _Piece:
    """A call, with the outlines of what it reads and writes."""

    def __init__(self, call: Call) -> None:
        self.call, self.microseconds, out = call, call.microseconds, call.out
        self.uses = [(view.home, outline(view), view is out) for view in call.views]


class _Lane:
    """The calls of one thread in one phase."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.microseconds = 0.0
        self.uses: dict[int, list[tuple[np.ndarray, bool]]] = defaultdict(list)

    def add(self, piece: _Piece) -> None:
        self.calls.append(piece.call)
        self.microseconds += piece.microseconds
        for home, array, writes in piece.uses:
            self.uses[home].append((array, writes))


def _clashes(piece: _Piece, lanes: list[_Lane]) -> bool:
    """Whether the piece may write what the lanes read or write, or read what they write."""
    try:
        return any(
            _share_memory(array, other, 1000)
            for home, array, writes in piece.uses
            for lane in lanes
            for other, other_writes in lane.uses.get(home, ())
            if writes or other_writes
        )
    except np.exceptions.TooHardError:
        return True


def _ways(call: Call, lanes: int) -> list[dict[int, _Piece]]:
    """The ways to share a call, each as its pieces by lane. The outermost axis comes first, in all kernels alike."""
    for index, count in call.parts:
        if index < count - count % lanes:  # the parts that are left over get cut
            return [{index % lanes: _Piece(call)}]
    pieces, axes = min(lanes, int(call.microseconds / PIECE)), call.axes()
    if pieces < 2 or not axes:
        whole = _Piece(call)
        return [{lane: whole} for lane in range(lanes)]
    cuts = [list(map(_Piece, call.cut(axis, pieces))) for axis in axes]
    longest = [max(piece.microseconds for piece in cut) for cut in cuts]
    return [dict(enumerate(cut)) for cut, time in zip(cuts, longest, strict=True) if time < 1.2 * min(longest)]


def _earliest(way: dict[int, _Piece], phases: list[list[_Lane]]) -> int:
    """The first phase that the pieces can join: one of the last two, or a new one."""
    for index in reversed(range(len(phases))[-2:]):
        lanes = phases[index]
        if any(_clashes(piece, lanes[:own] + lanes[own + 1 :]) for own, piece in way.items()):
            return index + 1
        if any(_clashes(piece, [lanes[own]]) for own, piece in way.items()):
            return index
        if min(lane.microseconds for lane in lanes) > FULL:
            return index + 1
    return max(0, len(phases) - 2)


def _scheduled(calls: Sequence[Call], lanes: int) -> tuple[float, list[Phase]]:
    """The estimated time, and the phases."""
    phases: list[list[_Lane]] = []
    first = 0  # the phase in which the latest loop began, whose parts are to run side by side
    for before, call in zip([None, *calls], calls, strict=False):
        if call.parts and not (before and before.parts):
            first = len(phases)
        choices = [(max(first, _earliest(way, phases)), way) for way in _ways(call, lanes)]
        index, way = min(choices, key=lambda choice: choice[0])
        if index == len(phases):
            phases.append([_Lane() for _ in range(lanes)])
        for lane, piece in way.items():
            phases[index][lane].add(piece)
    busy = [[lane for lane in phase if lane.calls] for phase in phases]
    time = sum(max(lane.microseconds for lane in phase) + HAND_OVER * (len(phase) > 1) for phase in busy)
    return time, [[lane.calls for lane in phase] for phase in busy]


def _unhinted(calls: Iterable[Call]) -> list[Call]:
    return [call._replace(parts=()) for call in calls]


def _hinted(loop: list[Call], lanes: int) -> list[Call]:
    """The calls of a loop, which keep their parts only if it is quicker to share out those than to cut each call."""
    return min(_unhinted(loop), loop, key=lambda calls: _scheduled(calls, lanes)[0])


def is_long(calls: Sequence[Call]) -> bool:
    """Whether other threads could be of any use."""
    return sum(call.microseconds for call in calls) > 4 * HAND_OVER


def schedule(calls: Sequence[Call], threads: int) -> list[Phase]:
    """The phases with the lowest estimated time on so many threads. That may be all calls in one lane."""
    alone, lanes = [[list(calls)]], min(threads, MOST_LANES)
    if lanes == 1:
        return alone
    loops = groupby(calls, lambda call: any(count == lanes or count >= 2 * lanes for _, count in call.parts))
    hinted = (_hinted([*loop], lanes) if may else _unhinted(loop) for may, loop in loops)
    time, phases = _scheduled(list(concat(hinted)), lanes)
    return phases if time < sum(call.microseconds for call in calls) else alone
