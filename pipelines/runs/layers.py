"""Changes some layers inside a model, and leaves the rest as they are."""

from collections.abc import Callable
from functools import partial

from toolz import valmap

import fnnet as fn
from fnnet.core.combinator import with_children
from pipelines.settings.update import Update


def changed(model: fn.Op, path: str, change: Callable[[fn.Op], fn.Op]) -> fn.Op:
    """The model with `change(layer)` at this dotted path. A path that leads to no layer changes nothing."""
    if not path:
        return change(model)
    if not model.route:
        return model
    name, _, rest = path.partition(".") if model.route.nests else ("op", "", path)
    if name not in model.children:
        return model
    return with_children(model, model.children | {name: changed(model.children[name], rest, change)})


def with_frozen(model: fn.Op, update: Update, is_frozen: bool = True) -> fn.Op:
    """The model with the layers frozen that these settings name, or with them set free again."""
    mark = partial(fn.Op.but, is_frozen=is_frozen)
    for name in update.frozen_layers:
        model = changed(model, name, mark)
    return _at_norms(mark, model) if update.freeze_norms else model


def _at_norms(change: Callable[[fn.Op], fn.Op], op: fn.Op) -> fn.Op:
    if op.route:
        return with_children(op, valmap(partial(_at_norms, change), op.children))
    return change(op) if op.kind == "batch_norm" else op
