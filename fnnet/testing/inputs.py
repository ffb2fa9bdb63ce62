"""The arguments that the checks call an op with, and the way in which they report."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from fnnet.core import Array, Op, Params
from fnnet.core.checks import require
from fnnet.core.contract import Cache
from fnnet.core.errors import ContractError
from fnnet.core.shapes import arrays, map_arrays, shape_of
from fnnet.keys import Key, key
from fnnet.trees import EMPTY, leaves, map_leaves


@contextmanager
def graded(note: str = "") -> Iterator[None]:
    """Inside, an op that breaks its contract fails the check. The note is added to any failure."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (ContractError, AssertionError) as error:
        raise AssertionError(f"{error}{note}") from error.__cause__


def modes(op: Op, given: Key | None) -> list[tuple[Key | None, str]]:
    """The keys to check an op with, each with a note for messages. An op that takes a key is checked both ways."""
    return [(given or key(0), " (in training)"), (None, " (at inference)")] if op.takes_key else [(None, "")]


def is_loss(op: Op, x: Any) -> bool:
    """Whether the op turns the pair (prediction, target) into a single number, without params."""
    with suppress(Exception):  # if it does need params, it may fail in any way
        return isinstance(x, tuple) and isinstance(op.forward({}, copied(x))[0], np.floating)
    return False


def example(op: Op, x: Any, params: Params | None, dtype: Any = None) -> tuple[Params, Any]:
    """Writable copies of the params and input, with floats cast to `dtype`.

    Params that are not given come from `init`, with noise added: zero biases and unit gains would hide mistakes.
    """
    x, start = copied(x, dtype), EMPTY
    given = arrays(x)[0].dtype
    require(given.kind == "f", f"a check needs an x of floats, got {given}; pass x.astype(float)")
    if op.initializer and not is_loss(op, x):
        start = op.init(key(0), shape_of(x), given)[0]
    generator = key(1).generator()
    noisy = map_leaves(lambda w: w + generator.normal(0, 0.05, w.shape).astype(w.dtype), start)
    return copied(noisy if params is None else params, dtype), x


def copied(value: Any, dtype: Any = None) -> Any:
    """A deep, writable copy of mappings, tuples and arrays."""
    if isinstance(value, Mapping):
        return {name: copied(item, dtype) for name, item in value.items()}
    if isinstance(value, tuple):
        return tuple(copied(item, dtype) for item in value)
    array = np.array(value)
    return array.astype(dtype) if dtype and array.dtype.kind == "f" else array


def named_arrays(value: Any, name: str) -> dict[str, Any]:
    """Every array inside mappings, tuples and lists, by its path."""
    if isinstance(value, np.ndarray | np.generic):
        return {name: value}
    if isinstance(value, Cache):
        return named_arrays(value.saved, name)
    if isinstance(value, Mapping):
        items = leaves(value).items()
    elif isinstance(value, tuple | list):
        items = dict(zip(getattr(value, "_fields", map(str, range(len(value)))), value, strict=True)).items()
    else:
        return {}
    return {path: array for part, item in items for path, array in named_arrays(item, f"{name}.{part}").items()}


def with_ties(array: Array, generator: np.random.Generator) -> Array:
    """An array of this shape that holds only two values: one of the smaller and one of the largest of those given."""
    return generator.choice(np.quantile(array, [0.3, 0.95]), array.shape) if array.dtype.kind == "f" else array


def random_like(out: Any, generator: np.random.Generator) -> Any:
    """A random `dout` for this output."""
    return map_arrays(lambda array: np.asarray(generator.standard_normal(array.shape), array.dtype), out)
