"""Rewrites the events of a tape, so that they give the same bits with less work.

Since the whole pass is known, calls whose result nobody reads are dropped, and an elementwise call writes over an input
that nobody reads again. The calls of neighbouring kernels are then joined, and share their temporaries.
Last, small arrays that outlive such a group of kernels are put side by side, to be allocated together.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from toolz import concat, groupby

from fnnet.execution.calls import Call, View
from fnnet.execution.nests import map_parts, parts_of
from fnnet.execution.programs import lifetimes
from fnnet.execution.tape import Held, Outside

Event = list[Call] | Outside
SMALL = 1 << 20  # bytes. For a larger home, allocating takes next to no time beside the work on it
LARGE = 8 << 20  # bytes. A larger home is freed right after its last use, so the next kernel is not joined on


def homes_of(event: Event) -> Iterator[int]:
    """The homes that an event is given."""
    parts = parts_of(event.arguments) if isinstance(event, Outside) else concat(call.operands for call in event)
    return (part.home for part in parts if type(part) in (View, Held))


def _moved(events: list[Event], places: dict[int, tuple[int, int]]) -> list[Event]:
    """The same events, with each of these homes moved to a start in another home."""

    def moved(part: Any) -> Any:
        if type(part) is not View or part.home not in places:
            return part
        home, start = places[part.home]
        return part._replace(home=home, offset=start + part.offset)

    return [
        event._replace(arguments=map_parts(moved, event.arguments))
        if isinstance(event, Outside)
        else [call.with_views(moved) for call in event]
        for event in events
    ]


def _without_waste(events: list[Event]) -> list[Event]:
    """Leaves out the calls that write to a home which is not used again."""
    needed: set[int] = set()

    def is_needed(call: Call) -> bool:
        if call.out.home in needed:
            needed.update(view.home for view in call.views)
        return call.out.home in needed

    kept = []
    for event in reversed(events):
        if isinstance(event, Outside):
            needed.update(homes_of(event))
        kept.append(event if isinstance(event, Outside) else list(filter(is_needed, reversed(event)))[::-1])
    return list(filter(None, reversed(kept)))


def _overwritable(call: Call) -> list[int]:
    """The homes from which an elementwise call reads each value just where it would write one."""
    if not isinstance(call.function, np.ufunc) or call.function.signature:
        return []
    unlike = {view.home for view in call.views if view._replace(home=call.out.home) != call.out}
    return [view.home for view in call.views[:-1] if view.home not in unlike]


def _in_place(events: list[Event], sizes: list[Any]) -> list[Event]:
    """Moves the new output of an elementwise call into the home of an input that lies alike and is not used again."""
    calls = list(concat(event for event in events if not isinstance(event, Outside)))
    lives = lifetimes((view.home for view in call.views) for call in calls)
    shown = set(concat(homes_of(event) for event in events if isinstance(event, Outside)))  # outsiders may keep these
    moves: dict[int, int] = {}
    for time, call in enumerate(calls):
        if lives[call.out.home][0] == time:
            for home in _overwritable(call):
                if lives[home][-1] == time and home not in shown and sizes[home] == sizes[call.out.home]:
                    moves[call.out.home] = moves.get(home, home)
                    break
    return _moved(events, {home: (target, 0) for home, target in moves.items()})


def _joined(events: list[Event], sizes: list[Any]) -> list[Event]:
    """Joins neighbouring kernels, up to one that is the last to use a large home."""
    lives = lifetimes(map(homes_of, events))
    frees = {life[-1] for home, life in lives.items() if len(life) > 1 and (sizes[home] or 0) > LARGE}
    joined: list[Any] = []
    for time, event in enumerate(events):
        if isinstance(event, Outside) and not list(homes_of(event)):  # it reads nothing, so it can go first
            joined.insert(-1, event)
        elif isinstance(event, Outside) or not joined or isinstance(joined[-1], Outside) or time - 1 in frees:
            joined.append(event)
        else:
            joined[-1] = joined[-1] + event
    return joined


def _side_by_side(events: list[Event], sizes: list[Any]) -> list[Event]:
    """Small homes that begin in one event and end together in another become one home, which is allocated once."""
    lives = lifetimes(map(homes_of, events))
    small = [home for home, life in lives.items() if len(life) > 1 and 0 < (sizes[home] or 0) <= SMALL]
    places: dict[int, tuple[int, int]] = {}
    for homes in groupby(lives.get, small).values():
        *starts, size = accumulate((sizes[home] for home in homes), initial=0)
        places |= {home: (len(sizes), start) for home, start in zip(homes, starts, strict=True)}
        sizes.append(size)
    return _moved(events, places)


def rewritten(events: list[Event], sizes: list[Any]) -> list[Event]:
    """Only what an `Outside` is given counts as a result. The sizes of new homes are added to `sizes`."""
    return _side_by_side(_joined(_in_place(_without_waste(events), sizes), sizes), sizes)
