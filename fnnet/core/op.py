"""The `Op` record, and all that ops have in common: checks, freezing, the optional key, the walk over a model."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any, NamedTuple, ParamSpec

import numpy as np
from numpy.typing import DTypeLike

from fnnet.core.checks import checked
from fnnet.core.errors import LayerError
from fnnet.core.shapes import Array, Shape
from fnnet.keys import Key
from fnnet.trees import EMPTY, FrozenDict, Tree, freeze, read_only

P = ParamSpec("P")
Params = Tree
COMBINATORS = ("chain", "residual")
FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class Grads(NamedTuple):
    """The gradient of the loss by an op's input, and by its params."""

    x: Array
    params: Params = EMPTY


class Cache(NamedTuple):
    """What an op's own `forward` saved, with the shape and dtype that `dout` must have."""

    saved: Any
    shape: Shape
    dtype: np.dtype


def _shape_by_trial(forward: Callable[..., Any], key: Key, shape: Shape, dtype: np.dtype) -> tuple[Params, Shape]:
    return EMPTY, forward(EMPTY, np.ones((1, *shape), dtype))[0].shape[1:]


def _missing(*_: Any) -> Any:
    """Stands for an optional part that an op does without. `Op` never calls it."""


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """A differentiable function, as a pair of pure functions.

    forward:      (params, x) -> (out, cache). It may also take `key`, which is None at inference.
    backward:     (cache, dout) -> Grads(dx, dparams)
    init:         (key, shape, dtype) -> (params, out_shape), without the batch axis. An op without params needs none.
    param_grads:  optional, (cache, dout) -> dparams, for when nobody needs dx.
    track:        optional, (params, cache) -> params, to fold `cache.moments` into running statistics.
    kind, settings, children: the description, as data.

    >>> square = Op(lambda params, x: (x * x, x), lambda x, dout: Grads(2 * x * dout), kind="square")
    >>> out, cache = square.forward({}, np.array([[3.0]]))
    >>> square.backward(cache, np.ones_like(out)).x
    array([[6.]])
    """

    forward: Callable[..., tuple[Any, Any]]
    backward: Callable[..., Any]
    init: Callable[..., tuple[Any, Shape]] = _missing
    param_grads: Callable[..., Any] = _missing
    track: Callable[..., Any] | None = None
    kind: str = "custom"
    settings: Tree = field(default_factory=FrozenDict)
    children: Tree = field(default_factory=FrozenDict)

    def __post_init__(self) -> None:
        forward, backward, init, param_grads, track = map(
            unguarded, (self.forward, self.backward, self.init, self.param_grads, self.track)
        )
        guarded_forward = partial(_forward, forward, self.kind, _takes_key(forward))
        if getattr(init, "func", init) in (_missing, _shape_by_trial):
            init = partial(_shape_by_trial, guarded_forward)
        vars(self).update(
            forward=guarded_forward,
            backward=partial(_backward, backward, self.kind),
            init=partial(_init, init, self.kind),
            param_grads=partial(_param_grads, param_grads, backward, self.kind),
            track=track and partial(_track, track),
            settings=freeze(self.settings),
            children=freeze(self.children),
        )

    def __repr__(self) -> str:
        parts = [*self.settings.items(), *self.children.items()]
        arguments = (f"{name}={getattr(value, '__name__', None) or repr(value)}" for name, value in parts)
        return f"{self.kind}({', '.join(arguments)})"


def unguarded(function: Any) -> Any:
    """The function that an op's author wrote, without the checks that `Op` puts around it."""
    is_guard = isinstance(function, partial) and function.func in (_forward, _backward, _init, _param_grads, _track)
    return function.args[0] if is_guard else function


class Link(NamedTuple):
    """How a combinator calls a child."""

    name: str
    kind: str
    takes_key: bool
    forward: Callable[..., tuple[Any, Any]]
    backward: Callable[..., Any]
    param_grads: Callable[..., Any]


def link(name: str, op: Op, guarded: bool) -> Link:
    """The op's functions, with or without their checks."""
    if guarded:
        return Link(name, op.kind, True, op.forward, op.backward, op.param_grads)
    forward, backward, param_grads = map(unguarded, (op.forward, op.backward, op.param_grads))
    return Link(name, op.kind, _takes_key(forward), forward, backward, partial(_only_params, param_grads, backward))


def _takes_key(forward: Callable[..., Any]) -> bool:
    return "key" in inspect.signature(forward).parameters


def _only_params(param_grads: Callable[..., Any], backward: Callable[..., Any], saved: Any, dout: Any) -> Params:
    return backward(saved, dout)[1] if param_grads is _missing else param_grads(saved, dout)


def expect_batch(x: Any) -> None:
    """Refuses anything but a batch of floats."""
    if not isinstance(x, np.ndarray):
        raise LayerError(f"expected a NumPy array, got {type(x).__name__}")
    if x.dtype not in FLOATS:
        fix = "fnnet.data.to_float(x), which divides by 255" if x.dtype == np.uint8 else "x.astype(np.float32)"
        raise LayerError(f"expected float32 or float64 input, got {x.dtype}; pass {fix}")
    if not x.size or not x.ndim:
        raise LayerError(f"expected a batch of at least one sample, got an empty one of shape {x.shape}")


def _forward(
    forward: Callable[..., Any], kind: str, takes_key: bool, params: Params, x: Any, *, key: Key | None = None
) -> tuple[Any, Cache]:
    try:
        if kind != "chain":  # its first layer makes this check, and has a name to report
            expect_batch(x[0] if type(x) is tuple else x)
        if key is not None and not isinstance(key, Key):
            raise LayerError(f"expected a key such as fnnet.key(0), got {key!r}")
        out, saved = forward(params, x, key=key) if takes_key else forward(params, x)
    except LayerError as error:
        raise error.of(kind) from None
    return read_only(out), Cache(saved, out.shape, out.dtype)


def _matching(kind: str, cache: Cache, dout: Any) -> Any:
    if not cache.shape and np.ndim(dout) == 0:
        return float(dout)
    if not isinstance(dout, np.ndarray) or dout.shape != cache.shape or dout.dtype != cache.dtype:
        got = f"{np.asarray(dout).dtype} {np.shape(dout)}"
        raise LayerError(f"expected dout like its output, {cache.dtype} {cache.shape}, got {got}", kind)
    return dout


def _backward(backward: Callable[..., Any], kind: str, cache: Cache, dout: Any) -> Grads:
    grads = backward(cache.saved, _matching(kind, cache, dout))
    if not isinstance(grads, tuple):
        raise LayerError(f"backward must return Grads(dx, dparams), not {type(grads).__name__}", kind)
    return Grads(read_only(grads[0]), freeze(grads[1]))


def _param_grads(
    param_grads: Callable[..., Any], backward: Callable[..., Any], kind: str, cache: Cache, dout: Any
) -> FrozenDict:
    if param_grads is _missing:
        return freeze(_backward(backward, kind, cache, dout).params)
    return freeze(param_grads(cache.saved, _matching(kind, cache, dout)))


def _track(track: Callable[..., Any], params: Params, cache: Cache) -> FrozenDict:
    return freeze(track(params, cache.saved))


@checked
def _init(
    init: Callable[..., Any], kind: str, key: Key, shape: Shape, dtype: DTypeLike = np.float32
) -> tuple[FrozenDict, Shape]:
    try:
        if np.dtype(dtype) not in FLOATS or min(shape, default=0) < 1:
            raise LayerError(f"expected positive sizes and float32 or float64, got {shape} and {np.dtype(dtype)}")
        params, out_shape = init(key, shape, np.dtype(dtype))
    except LayerError as error:
        raise error.of(kind) from None
    return freeze(params), tuple(out_shape)


def constructor(function: Callable[P, Op]) -> Callable[P, Op]:
    """Checks a constructor's arguments, and records its name and arguments as the op's description."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Op:
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        return replace(function(*args, **kwargs), kind=function.__name__, settings=bound.arguments)

    return checked(wrapper)


class Layer(NamedTuple):
    """An op in its place in a model."""

    name: str
    op: Op
    params: Params


def walk(op: Op, params: Params, visit: Callable[[Layer, Any], Any], x: Any, name: str = "") -> Any:
    """Passes `x` through the model's layers in order, as `x = visit(layer, x)`.

    `x` may be an array, a tensor, a node of a graph: anything that `+` joins at the end of a residual branch.
    """
    if op.kind not in COMBINATORS:
        return visit(Layer(name, op, params), x)
    prefix = f"{name}." if name else ""
    if op.kind == "residual":
        body, shortcut = (
            walk(o, params.get(child, EMPTY), visit, x, prefix + child) for child, o in op.children.items()
        )
        return body + shortcut
    for child, inner in op.children.items():
        x = walk(inner, params.get(child, EMPTY), visit, x, prefix + child)
    return x


def is_builtin(op: Op) -> bool:
    """Whether one of fnnet's constructors made the op, so that its description says all about it."""
    functions = (unguarded(op.forward), unguarded(op.backward))
    modules = [str(getattr(getattr(function, "func", function), "__module__", "")) for function in functions]
    return op.kind != "custom" and all(module.startswith("fnnet.") for module in modules)


def run_layer(layer: Layer, x: Array) -> Array:
    """A layer's output at inference, without its cache."""
    try:
        return layer.op.forward(layer.params, x)[0]
    except LayerError as error:
        raise error.inside(layer.name) from None
