"""Turns a tape into stages that repeat its pass on other arrays, with the same bits and next to no Python."""

from collections.abc import Callable, Mapping
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from toolz import unique

from fnnet.execution import programs
from fnnet.execution.calls import Call, View
from fnnet.execution.nests import is_floats, layout, memory_of, parts_of
from fnnet.execution.programs import BYTE, Recording
from fnnet.execution.rewriting import Event, homes_of, rewritten
from fnnet.execution.tape import Held, Outside
from fnnet.execution.watched import Unrepeatable
from fnnet.keys import Key
from fnnet.trees import EMPTY, flat_tree, leaves

Homes = dict[int, Any]  # the memory of each home that is in use, or the value that it holds
KEY = -1  # the home of the pass's key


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
    number = {home: index for index, home in enumerate(unique([*arguments, *homes_of(calls)]))}
    calls = [call.with_views(lambda view: View(number[view.home], *view[1:])) for call in calls]
    unshaped = [View(home, (), 0, (), BYTE) for home in range(len(arguments))]
    return Recording(calls, unshaped, [sizes[home] for home in number], is_reused=True)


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
    events = rewritten([*events, Outside(tuple, (result,), range(0), [])], sizes)  # the caller is the last outsider
    used = [[*unique(homes_of(event)), *getattr(event, "homes", ())] for event in events]
    lives = programs.lifetimes(used)
    *events, end = events
    steps: list[Any] = []
    recordings: list[Recording] = []
    for time, event in enumerate(events):
        homes = [home for home in used[time] if sizes[home] is None or len(lives[home]) > 1]
        if isinstance(event, Outside):
            step = partial(_call_outside, event, _builder(event.arguments, key))
        else:
            new = [(home, sizes[home]) for home in homes if lives[home][0] == time and sizes[home] is not None]
            recordings.append(_recording(event, homes, sizes))
            step = partial(_call_kernels, recordings[-1], new, homes)
        steps.append((step, [home for home in homes if lives[home][-1] == time]))
    return Stages(steps, _builder(end[1][0], key), recordings)
