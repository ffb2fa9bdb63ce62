"""A model as JSON, and back."""

import json
from typing import Any

import numpy as np

import fnnet as fn
from fnnet import combinators, ops
from fnnet.core.checks import require


def _as_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else getattr(value, "__name__", "custom")


def has_constructor(op: fn.Op) -> bool:
    """Whether a constructor of fnnet made the op, so that its kind and settings say all about it."""
    return op.constructor is not None and op.constructor is getattr(fn, op.kind, None)


def describe(op: fn.Op) -> dict[str, Any]:
    """`kind`, and `settings` or `children`. An op that no constructor made is marked `custom`.

    One that runs on its definition although it has a fast kernel is marked `plain`, and a frozen one `frozen`.
    """
    parts = {
        "settings": json.loads(json.dumps(dict(op.settings), default=_as_json)),
        "children": {name: describe(child) for name, child in op.children.items()},
        "custom": not has_constructor(op),
        "plain": op.fast is not None and op.functions.forward is not op.fast.forward,
        "frozen": op.is_frozen,
    }
    return {"kind": op.kind} | {name: part for name, part in parts.items() if part}


def custom_kinds(description: dict[str, Any]) -> list[str]:
    """The ops that cannot be rebuilt."""
    inner = [kind for child in description.get("children", {}).values() for kind in custom_kinds(child)]
    return [description["kind"]] if description.get("custom") else inner


def rebuild(description: dict[str, Any]) -> fn.Op:
    """The op, from a description without custom kinds. A user's initialiser becomes He's: the weights are loaded."""
    kind, settings = description["kind"], dict(description.get("settings", {}))
    require(
        hasattr(ops, kind) or hasattr(combinators, kind),
        f"fnnet {fn.__version__} has no op named {kind}; upgrade fnnet",
    )
    if "init" in settings:
        settings["init"] = {"gaussian": fn.init.gaussian, "xavier": fn.init.xavier}.get(settings["init"], fn.init.he)
    op = getattr(fn, kind)(
        **settings, **{name: rebuild(child) for name, child in description.get("children", {}).items()}
    )
    op = fn.plain(op) if description.get("plain") else op
    return fn.frozen(op) if description.get("frozen") else op
