"""Turns a tape into stages that repeat its pass on other arrays, with the same bits and next to no Python.

The calls of neighbouring kernels are joined into one recording. Since the whole pass is known, calls whose result
nobody reads are dropped, and an elementwise call writes over an input that nobody reads again.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from toolz import concat, unique

from fnnet.execution import programs
from fnnet.execution.calls import Call, View
from fnnet.execution.nests import is_floats, layout, map_parts, memory_of, parts_of
from fnnet.execution.programs import BYTE, Recording
from fnnet.execution.tape import Held, Outside
from fnnet.execution.watched import Unrepeatable
from fnnet.keys import Key
from fnnet.trees import EMPTY, flat_tree, leaves

Event = list[Call] | Outside
Homes = dict[int, Any]  # the memory of each home that is in use, or the value that it holds
LARGE = 8 << 20  # bytes. A larger home gets memory of its own, which is freed right after its last use
KEY = -1  # the home of the pass's key


def _homes_of(event: Event) -> Iterator[int]:
    parts = parts_of(event.arguments) if isinstance(event, Outside) else concat(call.operands for call in event)
    return (part.home for part in parts if type(part) in (View, Held))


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
            needed.update(_homes_of(event))
        kept.append(event if isinstance(event, Outside) else list(filter(is_needed, reversed(event)))[::-1])
    return list(filter(None, reversed(kept)))


def _in_place(events: list[Event], sizes: list[Any]) -> list[Event]:
    """Moves the new output of an elementwise call into the home of an input that lies alike and is not used again."""
    calls = list(concat(event for event in events if not isinstance(event, Outside)))
    uses = [(view.home, time) for time, call in enumerate(calls) for view in call.views]
    first, last = dict(reversed(uses)), dict(uses)
    shown = set(concat(_homes_of(event) for event in events if isinstance(event, Outside)))  # outsiders may keep these
    moves: dict[int, int] = {}
    for time, call in enumerate(calls):
        if isinstance(call.function, np.ufunc) and not call.function.signature and first[call.out.home] == time:
            for view in call.views[:-1]:
                is_free = (
                    last[view.home] == time and view.home not in shown and sizes[view.home] == sizes[call.out.home]
                )
                if is_free and all(other[1:] == call.out[1:] for other in call.views if other.home == view.home):
                    moves[call.out.home] = moves.get(view.home, view.home)
                    break

    def moved(part: Any) -> Any:
        return part._replace(home=moves[part.home]) if type(part) is View and part.home in moves else part

    return [
        event._replace(arguments=map_parts(moved, event.arguments))
        if isinstance(event, Outside)
        else [call.with_views(moved) for call in event]
        for event in events
    ]


def _joined(events: list[Event], sizes: list[Any]) -> list[Event]:
    """Joins neighbouring kernels, up to one that is the last to use a large home."""
    uses = [(home, time) for time, event in enumerate(events) for home in _homes_of(event)]
    first = dict(reversed(uses))
    frees = {time for home, time in dict(uses).items() if (sizes[home] or 0) > LARGE and first[home] < time}
    joined: list[Any] = []
    for time, event in enumerate(events):
        if isinstance(event, Outside) and not list(_homes_of(event)):  # it needs nothing, and so need not part kernels
            joined.insert(-1, event)
        elif isinstance(event, Outside) or not joined or isinstance(joined[-1], Outside) or time - 1 in frees:
            joined.append(event)
        else:
            joined[-1] = joined[-1] + event
    return joined


def _view(home: int, shape: Any, offset: int, strides: Any, dtype: Any, homes: Homes) -> Any:
    array = np.ndarray(shape, dtype, homes[home], offset, strides)
    array.setflags(write=False)
    return array


def _builder(value: Any, root: Key | None) -> Callable[[Homes], Any]:
    """A function that makes a located value anew, from the homes of a replay."""
    if type(value) is View:
        return partial(_view, *value)
    if type(value) is Held:
        return itemgetter(value.home)
    if type(value) is Key and root:
        return lambda homes: homes[KEY].derive(*value.path[len(root.path) :])
    if isinstance(value, Mapping) and value is not EMPTY:
        named = [(path, _builder(leaf, root)) for path, leaf in leaves(value).items()]
        return lambda homes: flat_tree({path: build(homes) for path, build in named})
    if isinstance(value, (tuple, list)):
        make, builders = getattr(value, "_make", type(value)), [_builder(item, root) for item in value]
        return lambda homes: make([build(homes) for build in builders])
    return lambda homes: value


def _house(homes: Homes, numbers: range, parts: list[Any]) -> None:
    for home, part in zip(numbers, parts, strict=True):
        homes[home] = memory_of(part) if is_floats(part) else part


def _call_outside(outside: Outside, arguments: Callable[[Homes], Any], homes: Homes) -> None:
    parts = parts_of(outside.function(*arguments(homes)))
    if list(map(layout, parts)) != outside.layouts:
        raise Unrepeatable("a result lies differently in memory this time")
    _house(homes, outside.homes, parts)


def _call_kernels(recording: Recording, new: list[tuple[int, int]], arguments: list[int], homes: Homes) -> None:
    for home, size in new:
        homes[home] = programs.aligned((size,), BYTE)
    programs.run(recording, *map(homes.__getitem__, arguments))


def _recording(calls: list[Call], arguments: list[int], sizes: list[Any]) -> Recording:
    """The homes are numbered anew, with the arguments first."""
    number = {home: index for index, home in enumerate(unique([*arguments, *_homes_of(calls)]))}

    calls = [call.with_views(lambda view: View(number[view.home], *view[1:])) for call in calls]
    unshaped = [View(home, (), 0, (), BYTE) for home in range(len(arguments))]
    return Recording(calls, unshaped, [sizes[home] for home in number], has_run=True)


class Stages(NamedTuple):
    """What to do with the homes, which of them are then done with, and how to make the result."""

    steps: list[tuple[Callable[[Homes], None], list[int]]]
    result: Callable[[Homes], Any]
    recordings: list[Recording]

    def run(self, inputs: list[Any], key: Key | None) -> Any:
        """The result of the pass, for the parts of its inputs."""
        programs.reserve(self.recordings)
        homes: Homes = {KEY: key}
        _house(homes, range(len(inputs)), inputs)
        for step, done in self.steps:
            step(homes)
            for home in done:
                del homes[home]
        return self.result(homes)


def stages(events: list[Event], sizes: list[Any], result: Any, key: Key | None) -> Stages:
    """The stages for the events and homes of a tape, whose pass had this key and this located result."""
    events = _joined(_in_place(_without_waste([*events, Outside(tuple, (result,), range(0), [])]), sizes), sizes)
    used = [[*unique(_homes_of(event)), *getattr(event, "homes", ())] for event in events]
    uses = [(home, time) for time, homes in enumerate(used) for home in homes]
    first, last = dict(reversed(uses)), dict(uses)
    *events, end = events
    steps: list[Any] = []
    recordings: list[Recording] = []
    for time, event in enumerate(events):
        homes = [home for home in used[time] if sizes[home] is None or first[home] < last[home]]
        if isinstance(event, Outside):
            step = partial(_call_outside, event, _builder(event.arguments, key))
        else:
            new = [(home, sizes[home]) for home in homes if first[home] == time and sizes[home] is not None]
            recordings.append(_recording(event, homes, sizes))
            step = partial(_call_kernels, recordings[-1], new, homes)
        steps.append((step, [home for home in homes if last[home] == time]))
    return Stages(steps, _builder(end[1][0], key), recordings)
