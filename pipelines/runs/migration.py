"""Brings the record of an earlier format up to date, as it is read. The folder changes only when the run is resumed."""

from typing import Any

from toolz import valmap

import fnnet as fn
from fnnet.core.combinator import with_children

Record = dict[str, Any]


def _with_number_biases(op: Record) -> Record:
    """In format 1 every layer had a bias, and False and True were the numbers 0 and 1 that it started at."""
    if "children" in op:
        return op | {"children": valmap(_with_number_biases, op["children"])}
    if isinstance(op.get("settings", {}).get("bias"), bool) and not op.get("custom"):
        return op | {"settings": op["settings"] | {"bias": float(op["settings"]["bias"])}}
    return op


def as_built_for_format_1(op: fn.Op, saved: Record) -> fn.Op:
    """The model that the script which now makes `op` made for a run of format 1, whose model is `saved`.

    Besides the meaning of its biases, `lenet5` has changed: it used to pool before any activation.
    """
    if op.route:
        inner = saved.get("children", {})
        children = {name: as_built_for_format_1(child, inner.get(name, {})) for name, child in op.children.items()}
        if list(children)[:6] == ["conv1", "act1", "pool1", "conv2", "act2", "pool2"]:
            children = {name: children[name] for name in inner if name in children} | children
        return with_children(op, children)
    if op.constructor and isinstance(op.settings.get("bias"), bool):
        return op.constructor(**op.settings | {"bias": float(op.settings["bias"])})
    return op


def _from_format_1(record: Record) -> Record:
    """Format 1 held a hash of the code of a user's optimizer, which no later release can reproduce."""
    kept = {name: value for name, value in record.items() if name != "own_optimizer"}
    return kept | {"format": 2, "started_in_format": 1, "model": _with_number_biases(record["model"])}


MIGRATIONS = {1: _from_format_1}


def migrated(record: Record) -> Record:
    """The record in the present format."""
    while record["format"] in MIGRATIONS:
        record = MIGRATIONS[record["format"]](record)
    return record
