"""Shares the calls of one kernel among threads.

Each long call is cut into a piece for each *lane*, and one thread does a lane's pieces in order. Threads must wait for
each other only where a piece needs what another lane has made, and that ends a *phase*. Waking a thread is slow, so a
call joins the earliest phase that it can. Winograd's convolution then takes three: it transforms the rows of the maps
and the filters, it does everything for each row of points, and it transforms the rows back.
"""

from collections.abc import Sequence

from fnnet.execution.calls import Call

Phase = list[list[Call]]  # the calls of each lane

HAND_OVER = 40  # microseconds to wake a thread, and for it to fetch its data from the cache of another
PIECE = 8  # a shorter piece is not worth a call
FULL = 400  # lanes this long take only calls that go on with their work, so that temporaries stay few
MOST_LANES = 16


def _length(lane: Sequence[Call]) -> float:
    return sum(call.microseconds for call in lane)


def _duration(phases: list[Phase]) -> float:
    return sum(max(map(_length, lanes)) + HAND_OVER * (len(lanes) > 1) for lanes in phases)


def is_long(calls: Sequence[Call]) -> bool:
    """Whether other threads could be of any use."""
    return _length(calls) > 4 * HAND_OVER


def _ways(call: Call, lanes: int, first: int, by_parts: bool) -> list[dict[int, Call]]:
    """The ways to share a call, each as its pieces by lane. The axis with the rank `first` is preferred."""
    for index, count in call.parts if by_parts else ():
        if count >= lanes:
            return [{index % lanes: call}]
    pieces, axes = min(lanes, int(call.microseconds / PIECE)), call.axes()
    cuts = [call.cut(axis, pieces) for axis in axes[first:] + axes[:first]] if pieces > 1 else []
    if not cuts:
        return [{lane: call} for lane in range(lanes)]
    longest = [max(piece.microseconds for piece in cut) for cut in cuts]
    return [dict(enumerate(cut)) for cut, time in zip(cuts, longest, strict=True) if time < 1.2 * min(longest)]


def _earliest(way: dict[int, Call], phases: list[Phase]) -> int:
    """The first phase that the pieces can join: one of the last two, or a new one."""
    for index in range(len(phases) - 1, max(-1, len(phases) - 3), -1):
        lanes = phases[index]
        others = (
            (piece, call) for own, piece in way.items() for lane in lanes if lane is not lanes[own] for call in lane
        )
        if any(piece.clashes(call) for piece, call in others):
            return index + 1
        if any(piece.clashes(call) for own, piece in way.items() for call in lanes[own]):
            return index
        if min(map(_length, lanes)) > FULL:
            return index + 1
    return max(0, len(phases) - 2)


def _scheduled(calls: Sequence[Call], lanes: int, first: int, by_parts: bool) -> list[Phase]:
    phases: list[Phase] = []
    for call in calls:
        ways = _ways(call, lanes, first, by_parts)
        index, way = min(((_earliest(way, phases), way) for way in ways), key=lambda choice: choice[0])
        if index == len(phases):
            phases.append([[] for _ in range(lanes)])
        for lane, piece in way.items():
            phases[index][lane].append(piece)
    return [[lane for lane in phase if lane] for phase in phases]


def schedule(calls: Sequence[Call], threads: int) -> list[Phase]:
    """The phases with the lowest estimated time on so many threads. That may be all calls in one lane."""
    trials = [(0, False), (1, False), (2, False), (0, True)] if threads > 1 else []
    shared = [_scheduled(calls, min(threads, MOST_LANES), *trial) for trial in trials]
    return min([[[list(calls)]], *shared], key=_duration)
