"""What every op promises, checked in one place: what goes into its functions, and what must come out.

Whatever comes out is made read-only, and params and their gradients are put in C order.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fnnet.core.errors import ContractError, LayerError
from fnnet.core.shapes import arrays, sample, shape_of
from fnnet.keys import Key
from fnnet.trees import BRANCHES, EMPTY, FrozenDict, Tree, from_leaves, leaves, read_only

Params = Tree
ARRAYS = (np.ndarray, np.generic)
FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class Grads(NamedTuple):
    """The gradient of the loss by an op's input, and by its params."""

    x: Any
    params: Params = EMPTY


@dataclass(slots=True)
class Cache:
    """What an op's own `forward` saved, with what the checks need to know of that call."""

    saved: Any
    op: Any
    params: Params  # those that need a gradient
    x_type: Any
    out_type: Any


def is_statistic(path: str) -> bool:
    """Whether a parameter is named as a running statistic, which needs no gradient."""
    return path.rpartition(".")[2].startswith("running_")


def _type_of(x: Any) -> Any:
    """An array's (dtype, shape), and a list of those for a tuple."""
    if isinstance(x, ARRAYS):
        return x.dtype, x.shape
    return list(map(_type_of, x)) if isinstance(x, tuple) else type(x).__name__


def _shown(type_: Any) -> str:
    if isinstance(type_, list):
        return f"a tuple of {len(type_)} ({', '.join(map(_shown, type_))})"
    return type_ if isinstance(type_, str) else "{} {}".format(*type_)


def _expect_batch(op: Any, x: Any) -> np.ndarray:
    """Refuses anything but a batch of floats. Of a tuple it checks and returns the first array."""
    if isinstance(x, tuple) and x:
        if not op.takes_tuples:
            raise LayerError(f"expected one array, got {_shown(_type_of(x))}; use concat(), add() or each()")
        return _expect_batch(op, x[0])
    if not isinstance(x, np.ndarray):
        raise LayerError(f"expected a NumPy array, got {type(x).__name__}")
    if x.dtype not in FLOATS:
        fix = "fnnet.data.to_float(x), which divides by 255" if x.dtype == np.uint8 else "x.astype(np.float32)"
        raise LayerError(f"expected float32 or float64 input, got {x.dtype}; pass {fix}")
    if not x.size or not x.ndim:
        raise LayerError(f"expected a batch of at least one sample, got an empty one of shape {x.shape}")
    return x


def _output(out: Any, x: np.ndarray) -> Any:
    """Each array of an output has the input's dtype, and a row for each sample."""
    if isinstance(out, np.ndarray) and out.dtype == x.dtype and out.ndim and len(out) == len(x):
        return read_only(out)
    if isinstance(out, tuple) and out:
        return tuple(_output(part, x) for part in out)
    expected = f"{x.dtype} like its input, with a row for each of its {len(x)} samples"
    raise ContractError(f"the out that forward returns must be {expected}, but it is {_shown(_type_of(out))}")


def _run(op: Any, params: Params, x: Any, key: Key | None = None) -> tuple[Any, Any]:
    """The output, and what the op's own `forward` saved."""
    try:
        first = arrays(x)[0] if op.route else _expect_batch(op, x)  # a combinator's children have names to report
        if op.expects:
            op.expects(params, x)
        result = op.functions.forward(params, x, key=key) if op.takes_key else op.functions.forward(params, x)
        if not isinstance(result, tuple) or len(result) != 2:
            raise ContractError(f"forward must return the pair (out, cache), but it gave {_shown(_type_of(result))}")
        out, saved = result
        is_loss = first is not x and not isinstance(out, tuple) and np.ndim(out) == 0
        return first.dtype.type(out) if is_loss else _output(out, first), saved
    except LayerError as error:
        raise error.of(op.kind) from None


def forward(op: Any, params: Params, x: Any, *, key: Key | None = None) -> tuple[Any, Cache]:
    """The output, and the cache that `backward` needs. A key means training."""
    if key is not None and not isinstance(key, Key):
        raise LayerError(f"expected a key such as fnnet.key(0), got {key!r}", op.kind)
    key, learned = (None, EMPTY) if op.is_frozen else (key, params)
    out, saved = _run(op, params, x, key)
    if isinstance(out, np.generic):  # a loss, which has a gradient by its prediction alone
        return out, Cache(saved, op, learned, _type_of(x[0]), None)
    return out, Cache(saved, op, learned, _type_of(x), _type_of(out))


def _expect_dout(op: Any, cache: Cache, dout: Any) -> Any:
    if type(cache) is not Cache:
        raise LayerError(f"expected the cache that its forward returned, got {type(cache).__name__}", op.kind)
    if _type_of(dout) == cache.out_type:
        return dout
    if cache.out_type is None and np.ndim(dout) == 0:
        return float(dout)
    hint = "; a loss must give a single number" if isinstance(dout, float) else ""
    expected = _shown(cache.out_type or "a number")
    raise LayerError(f"expected dout like its output, {expected}, got {_shown(_type_of(dout))}{hint}", op.kind)


def _param_gradients(op: Any, params: Params, grads: Any, prefix: str = "") -> FrozenDict:
    """Each parameter has a gradient of its own shape and dtype, and there are no others."""
    if not isinstance(grads, BRANCHES):
        raise ContractError(f"backward must give dparams as a dict, but it gave {_shown(_type_of(grads))}", op.kind)
    if op.is_frozen or op.route:  # a combinator's children have checked theirs
        return FrozenDict(grads) if grads and not op.is_frozen else EMPTY
    found: dict[str, Any] = {}
    for name, param in (params if grads.keys() <= params.keys() else dict.fromkeys(grads) | dict(params)).items():
        gradient = grads.get(name)
        if isinstance(param, ARRAYS) and _type_of(gradient) == _type_of(param):
            found[name] = np.asanyarray(gradient, order="C")
        elif isinstance(param, BRANCHES):
            if inner := _param_gradients(op, param, grads.get(name, EMPTY), f"{prefix}{name}."):
                found[name] = inner
        elif gradient is not None or not is_statistic(name):
            got, wanted = ("missing" if value is None else _shown(_type_of(value)) for value in (gradient, param))
            problem = f"backward's is {got}, and the parameter is {wanted}"
            raise ContractError(f"the gradient of {prefix}{name} is wrong: {problem}", op.kind)
    return FrozenDict(found) if found else EMPTY


def backward(op: Any, cache: Cache, dout: Any) -> Grads:
    """From the gradient of the loss by the output, its gradients by the input and by the params."""
    dout = _expect_dout(op, cache, dout)
    grads = op.functions.backward(cache.saved, dout)
    if not isinstance(grads, tuple) or len(grads) != 2:
        raise ContractError(f"backward must return Grads(dx, dparams), but it gave {_shown(_type_of(grads))}", op.kind)
    dx, dparams = grads
    if _type_of(dx) != cache.x_type:
        problem = f"backward's is {_shown(_type_of(dx))}, and x is {_shown(cache.x_type)}"
        raise ContractError(f"the gradient of the input x is wrong: {problem}", op.kind)
    dparams = EMPTY if dparams is cache.params is EMPTY else _param_gradients(op, cache.params, dparams)
    return Grads(read_only(dx), dparams)


def param_grads(op: Any, cache: Cache, dout: Any) -> Params:
    """The gradients by the params alone, which may take less work."""
    if op.functions.param_grads is None:
        return backward(op, cache, dout).params
    dout = _expect_dout(op, cache, dout)
    return _param_gradients(op, cache.params, op.functions.param_grads(cache.saved, dout))


def init(op: Any, key: Key, shape: Any, dtype: np.dtype) -> tuple[FrozenDict, Any]:
    """Calls the op's `init`, and tries its `forward` on one sample to learn or to confirm the shape of the output."""
    if dtype not in FLOATS or min(arrays(shape), default=1) < 1:
        raise LayerError(f"expected positive sizes and float32 or float64, got {shape} and {dtype}", op.kind)
    x = sample(shape, dtype)
    try:
        _expect_batch(op, x)
        result = op.initializer(key, shape, dtype) if op.initializer else (EMPTY, None)
    except LayerError as error:
        raise error.of(op.kind) from None
    if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[0], Mapping):
        raise ContractError(f"init must return the pair (params, out_shape), not {_shown(_type_of(result))}", op.kind)
    drawn = {path: np.asarray(value, order="C") for path, value in leaves(result[0]).items()}
    for path, value in drawn.items():
        if value.dtype != dtype and not is_statistic(path):
            raise ContractError(f"init was asked for {dtype}, but its {path} is {value.dtype}", op.kind)
    params, claimed = from_leaves(drawn) or EMPTY, tuple(result[1]) if isinstance(result[1], list) else result[1]
    if op.route or (isinstance(claimed, tuple) and not claimed):  # its children were tried, or it is a loss
        return params, claimed
    with np.errstate(all="ignore"):
        out_shape = shape_of(forward(op, params, x)[0])
    if op.initializer and claimed != out_shape:
        raise ContractError(f"init says that out_shape is {claimed}, but forward gives {out_shape}", op.kind)
    return params, out_shape
