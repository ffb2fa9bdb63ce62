"""A model as JSON, and back."""

import json
from typing import Any

import numpy as np

import fnnet as fn
from fnnet import ops
from fnnet.core.op import COMBINATORS, is_builtin


def _as_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else getattr(value, "__name__", "custom")


def describe(op: fn.Op) -> dict[str, Any]:
    """`kind`, and `settings` or `children`. An op that is not fnnet's own is marked `custom`."""
    parts = {
        "settings": json.loads(json.dumps(dict(op.settings), default=_as_json)),
        "children": {name: describe(child) for name, child in op.children.items()},
        "custom": not is_builtin(op),
    }
    return {"kind": op.kind} | {name: part for name, part in parts.items() if part}


def custom_kinds(description: dict[str, Any]) -> list[str]:
    """The ops that cannot be rebuilt."""
    inner = [kind for child in description.get("children", {}).values() for kind in custom_kinds(child)]
    return [description["kind"]] if description.get("custom") else inner


def rebuild(description: dict[str, Any]) -> fn.Op:
    """The op, from a description without custom kinds. A user's initialiser becomes He's: the weights are loaded."""
    kind, settings = description["kind"], dict(description.get("settings", {}))
    if kind not in COMBINATORS and not hasattr(ops, kind):
        raise fn.InputError(f"fnnet {fn.__version__} has no op named {kind}; upgrade fnnet")
    if "init" in settings:
        settings["init"] = {"gaussian": fn.init.gaussian, "xavier": fn.init.xavier}.get(settings["init"], fn.init.he)
    return getattr(fn, kind)(**settings, **{name: rebuild(c) for name, c in description.get("children", {}).items()})
