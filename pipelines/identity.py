"""A hash of what a value does, so that saved work is never mixed with that of another model or optimizer."""

import hashlib
from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


def identify(value: Any) -> str:
    """The same in every process. Users' functions count by their code and by the values that it refers to."""
    return hashlib.sha256(repr(_content(value, ())).encode()).hexdigest()[:16]


def _content(value: Any, callers: tuple[int, ...]) -> Any:
    if isinstance(value, str | bytes | int | float | np.generic | None):
        return value
    if isinstance(value, np.ndarray):
        return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if id(value) in callers:
        return "recursion"
    return [_content(part, (*callers, id(value))) for part in _parts(value)]


def _parts(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return value
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, FunctionType) and not (value.__module__ or "").startswith(("fnnet.", "numpy", "toolz")):
        named = [value.__globals__.get(name) for name in value.__code__.co_names]
        closed = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, value.__defaults__, value.__kwdefaults__, closed, named
    if is_dataclass(value) and not isinstance(value, type):
        return list(vars(value).items())
    if isinstance(value, ModuleType) or hasattr(value, "__name__"):
        return getattr(value, "__module__", ""), value.__name__
    return type(value).__name__, getattr(value, "__dict__", None) if callable(value) else None
