"""The parts of a model: finding them by name or position, and listing them for the reader."""

import inspect
from collections.abc import Iterator
from operator import index
from typing import Any

from fnnet.core.checks import require
from fnnet.core.combinator import with_children
from fnnet.core.op import Op
from fnnet.display import Table, as_call, brief, keywords


def part(op: Op, place: Any) -> Op:
    """`op[place]`. A part of a frozen op is frozen."""
    if not op.children:
        raise TypeError(f"{op.kind} is a single layer, and has no layers inside")
    if isinstance(place, slice):
        return _sliced(op, place)
    if not isinstance(place, str):
        if not -len(op) <= index(place) < len(op):
            raise IndexError(f"there is no layer {place}: this {op.kind} has {len(op)}, which count from 0")
        place = list(op.children)[place]
    name, _, rest = place.partition(".")
    if name not in op.children and op.route and not op.route.nests:  # its only child has no part in a dotted name
        name, rest = "op", place
    child = op.children[_known(op, name)]
    child = child.but(is_frozen=True) if op.is_frozen else child
    if rest and not child.children:
        raise KeyError(f"there is no layer {rest} inside {child.kind}, which is a single layer")
    return part(child, rest) if rest else child


def _known(op: Op, name: str) -> str:
    if name not in op.children:
        raise KeyError(f"there is no layer {name}; this {op.kind} has {', '.join(op.children)}")
    return name


def _sliced(op: Op, place: slice) -> Op:
    require(op.kind == "chain", f"only a chain can be sliced; take the layers of this {op.kind} by their names")
    names = list(op.children)

    def position(end: Any) -> Any:
        if not isinstance(end, str):
            return end
        require("." not in end, f"a slice cannot end inside a layer, at {end}; take that layer first, and slice it")
        return names.index(_known(op, end))

    kept = names[position(place.start) : position(place.stop) : place.step]
    require(kept, "the slice has no layers; like any slice, it stops before its end")
    return with_children(op, {name: op.children[name] for name in kept})


def _settings(op: Op) -> list[str]:
    """The arguments of its constructor, less those that were left at their defaults."""
    parameters = inspect.signature(op.constructor).parameters if op.constructor else {}
    defaults = {name: brief(parameter.default) for name, parameter in parameters.items()}
    return keywords({name: value for name, value in op.settings.items() if brief(value) != defaults.get(name)})


def as_text(op: Op) -> str:
    """The op as the call that makes it, with a line for each layer."""
    arguments = [*_settings(op), *(f"{name}={as_text(child)}" for name, child in op.children.items())]
    call = as_call(op.kind, (f"{one}," for one in arguments)) if op.children else f"{op.kind}({', '.join(arguments)})"
    return f"frozen({call})" if op.is_frozen else call


def _rows(op: Op, name: str, depth: int) -> Iterator[tuple[str, str, str]]:
    yield "    " * depth + name, op.kind + " (frozen)" * op.is_frozen, ", ".join(_settings(op))
    for child_name, child in op.children.items():
        yield from _rows(child, child_name, depth + 1)


def as_table(op: Op) -> Table:
    """A row for the op, and an indented one for each layer."""
    return Table(("layer", "op", "settings"), list(_rows(op, "model" if op.children else "", 0)), 3)
