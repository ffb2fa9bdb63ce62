"""Checks of arguments, for public functions and for ops."""

import inspect
from abc import ABCMeta
from collections.abc import Callable, Mapping
from functools import cache, wraps
from types import UnionType
from typing import Any, ParamSpec, TypeVar, get_args

import numpy as np

from fnnet.core.errors import InputError, LayerError
from fnnet.core.shapes import Array, Pair, Shape

P = ParamSpec("P")
R = TypeVar("R")
Size = int | Pair


def as_python(value: Any) -> Any:
    """NumPy scalars as Python's, and lists as tuples."""
    if isinstance(value, np.generic):
        return value.item()
    return tuple(map(as_python, value)) if type(value) in (tuple, list) else value


@cache
def _classes(hint: Any) -> tuple[type, ...]:
    """The classes whose instances fit a hint as they are, and so need no closer look."""
    options = get_args(hint) if isinstance(hint, UnionType) else (hint,)
    return (object,) if hint is Any else tuple(o for o in options if type(o) in (type, ABCMeta) and o is not float)


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Has typeguard check each argument, after NumPy scalars have become Python's and lists have become tuples.

    Unlike `typeguard.typechecked`, this costs nothing at import.
    """
    spec = inspect.getfullargspec(inspect.unwrap(function))
    hints, named = spec.annotations, {*spec.args, *spec.kwonlyargs}
    classes = [_classes(hints.get(name, Any)) for name in spec.args]

    def check(name: str, value: Any, others: str | None = None) -> Any:
        hint = hints.get(name if name in named else others or "", Any)
        if isinstance(value, _classes(hint)):
            return value
        from typeguard import CollectionCheckStrategy, TypeCheckError, check_type  # it is slow to import

        try:
            return check_type(as_python(value), hint, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)
        except TypeCheckError as error:
            error.append_path_element(f"argument {name} of {function.__name__}()")
            raise

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> R:
        if not kwargs and len(args) <= len(classes) and all(map(isinstance, args, classes)):
            return function(*args, **kwargs)
        more = [check(f"*{spec.varargs}", value, spec.varargs) for value in args[len(spec.args) :]]
        keywords = {name: check(name, value, spec.varkw) for name, value in kwargs.items()}
        return function(*map(check, spec.args, args), *more, **keywords)

    return wrapper


def require(condition: object, message: str) -> None:
    """Raises `InputError(message)` unless the condition holds."""
    if not condition:
        raise InputError(message)


def at_least(least: float, /, **values: float | None) -> None:
    """Each named value is None, or finite and `least` or more."""
    for name, value in values.items():
        require(value is None or least <= value < np.inf, f"{name} must be {least} or more, got {value}")


def fraction(**values: float) -> None:
    """Each named value lies in [0, 1)."""
    for name, value in values.items():
        require(0 <= value < 1, f"{name} must be at least 0 and below 1, got {value}")


def pair(name: str, size: Size, least: int = 1) -> Pair:
    """A size as (rows, columns)."""
    both = (size, size) if isinstance(size, int) else size
    at_least(least, **{name: min(both)})
    return both


def image_shape(shape: Shape) -> tuple[int, int, int]:
    """The (C, H, W) of one image."""
    if len(shape) != 3:
        raise LayerError(f"expected images of shape (N, C, H, W), got {batched(shape)}")
    return shape[0], shape[1], shape[2]


def batched(shape: Shape) -> str:
    """A shape as messages show it, with the batch axis."""
    return f"({', '.join(map(str, ('N', *shape)))})"


def expect_params(params: Mapping[str, Any], shapes: Mapping[str, Shape], x: Array) -> None:
    """The params have these shapes, which `x` calls for, and the dtype of `x`."""
    for name, shape in shapes.items():
        value = params.get(name)
        if value is None:
            raise LayerError(f"its params have no {name!r}; make them with the model's init")
        if value.dtype != x.dtype:
            fix = f"pass x.astype(np.{value.dtype}), or init the model with dtype=np.{x.dtype}"
            raise LayerError(f"expected {value.dtype} input like its {name}, got {x.dtype}; {fix}")
        if value.shape != shape:
            raise LayerError(f"input of shape {x.shape} needs a {name} of shape {shape}, but it has {value.shape}")
    if len(params) > len(shapes):
        raise LayerError(f"it has no use for its params {sorted(params.keys() - shapes.keys())}")


def expect_images(params: Mapping[str, Any], x: Array) -> None:
    """The `expects` of an op that takes any images."""
    image_shape(x.shape[1:])
