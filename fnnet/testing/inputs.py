"""The arguments that the checks call an op with."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fnnet.core.op import Op, Params
from fnnet.keys import key
from fnnet.trees import leaves, map_leaves


def example(op: Op, x: Any, params: Params | None, dtype: Any = None) -> tuple[Params, Any]:
    """Writable copies of the params and input, with floats cast to `dtype`.

    Params that are not given come from `init`, with noise added: zero biases and unit gains would hide mistakes.
    """
    if params is None:
        first, generator = np.asarray(x[0] if isinstance(x, tuple) else x), key(1).generator()
        start, _ = op.init(key(0), first.shape[1:], dtype or first.dtype)
        params = map_leaves(lambda w: w + generator.normal(0, 0.05, w.shape).astype(w.dtype), start)
    return copied(params, dtype), copied(x, dtype)


def copied(value: Any, dtype: Any = None) -> Any:
    """A deep, writable copy of mappings, tuples and arrays."""
    if isinstance(value, Mapping):
        return {name: copied(item, dtype) for name, item in value.items()}
    if isinstance(value, tuple):
        return tuple(copied(item, dtype) for item in value)
    array = np.array(value)
    return array.astype(dtype) if dtype and array.dtype.kind == "f" else array


def arrays(value: Any, name: str) -> dict[str, Any]:
    """Every array inside mappings, tuples and lists, by its path."""
    if isinstance(value, np.ndarray | np.generic):
        return {name: value}
    if isinstance(value, Mapping):
        items = leaves(value).items()
    elif isinstance(value, tuple | list):
        items = dict(zip(getattr(value, "_fields", map(str, range(len(value)))), value, strict=True)).items()
    else:
        return {}
    return {path: array for part, item in items for path, array in arrays(item, f"{name}.{part}").items()}
