"""Ops made of ops. Each child has a name, which keys its params and derives its key."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fnnet.core.checks import batched, checked, require
from fnnet.core.errors import LayerError
from fnnet.core.op import Grads, Link, Op, Params, is_builtin, link
from fnnet.core.shapes import Array, Shape
from fnnet.keys import Key
from fnnet.ops.identity import identity
from fnnet.trees import EMPTY, FrozenDict, Tree


class Cache(NamedTuple):
    """The children's caches, and the name of the first child with params."""

    children: Tree
    first: str | None = None


class Layers(FrozenDict):
    """The children, and the `links` by which they are called.

    fnnet's own ops hand each other well-formed arrays, and write to none. So where all children are such, a chain
    saves time by guarding only its entrance, and the ops whose statistics are pooled.
    """

    __slots__ = ("is_chain", "links")

    def __init__(self, layers: Tree, is_chain: bool) -> None:
        super().__init__(layers)
        is_trusted = is_chain and all(map(_is_own, layers.values()))
        self.is_chain = is_chain
        self.links = tuple(
            link(name, op, guarded=not (is_trusted and index) or op.track is not None)
            for index, (name, op) in enumerate(layers.items())
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Layers, (self._items, self.is_chain)


def _is_own(op: Op) -> bool:
    return is_builtin(op) and all(map(_is_own, op.children.values()))


def _forward_child(child: Link, params: Params, x: Any, key: Key | None) -> tuple[Any, Any]:
    name, kind, takes_key, forward, _, _ = child
    try:
        if key is None or not takes_key:
            return forward(params.get(name, EMPTY), x)
        return forward(params.get(name, EMPTY), x, key=key.derive(name))
    except LayerError as error:
        raise error.of(kind).inside(name) from None


def _init_child(name: str, op: Op, key: Key, shape: Shape, dtype: np.dtype) -> tuple[Params, Shape]:
    try:
        params, shape = op.init(key.derive(name), shape, dtype)
    except LayerError as error:
        raise error.inside(name) from None
    return {name: params} if params else {}, shape


def _track(layers: Tree, params: Params, cache: Cache) -> Params:
    tracked = {name: op.track(params[name], cache.children[name]) for name, op in layers.items() if op.track}
    return {**params, **tracked}


def _combine(kind: str, layers: Tree, *functions: Callable[..., Any]) -> Op:
    for name in layers:
        require(name and "." not in name, f"a layer's name must be a word without dots, got {name!r}")
    layers = Layers(layers, kind == "chain")
    parts: list[Any] = [partial(function, layers) for function in functions]
    track = partial(_track, layers) if any(op.track for op in layers.values()) else None
    return Op(*parts, track=track, kind=kind, children=layers)  # type: ignore[misc]


def _chain_forward(layers: Layers, params: Params, x: Any, *, key: Key | None = None) -> tuple[Any, Cache]:
    caches = {}
    for child in layers.links:
        x, caches[child.name] = _forward_child(child, params, x, key)
    return x, Cache(caches, next((name for name in layers if params.get(name)), None))


def _chain_backward(layers: Layers, cache: Cache, dout: Any, stop_at: str | None = None) -> tuple[Any, Params]:
    grads = {}
    for name, _, _, _, backward, param_grads in reversed(layers.links):
        if name == stop_at:
            grads[name] = param_grads(cache.children[name], dout)
            break
        dout, grads[name] = backward(cache.children[name], dout)
    return dout, {name: own for name, own in reversed(grads.items()) if own}


def _chain_param_grads(layers: Layers, cache: Cache, dout: Any) -> Params:
    return _chain_backward(layers, cache, dout, cache.first)[1] if cache.first else {}


def _chain_init(layers: Tree, key: Key, shape: Shape, dtype: np.dtype) -> tuple[Params, Shape]:
    params: dict[str, Any] = {}
    for name, op in layers.items():
        own, shape = _init_child(name, op, key, shape, dtype)
        params.update(own)
    return params, shape


@checked
def chain(**layers: Op) -> Op:
    """The layers one after another. Backward is the chain rule: the same layers in reverse.

    >>> import fnnet as fn
    >>> model = chain(flat=fn.flatten(), fc=fn.affine(10))
    >>> params, shape = model.init(fn.key(0), (1, 28, 28))
    >>> params["fc"]["weight"].shape, shape
    ((784, 10), (10,))
    """
    require(layers, "a chain needs at least one layer")
    return _combine("chain", layers, _chain_forward, _chain_backward, _chain_init, _chain_param_grads)


def _same_shape(body: Shape, shortcut: Shape) -> None:
    if body != shortcut:
        raise LayerError(f"its body gives {batched(body)} but its shortcut {batched(shortcut)}; they must match")


def _residual_forward(layers: Layers, params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, Cache]:
    (body, body_cache), (shortcut, shortcut_cache) = (_forward_child(child, params, x, key) for child in layers.links)
    _same_shape(body.shape[1:], shortcut.shape[1:])
    return body + shortcut, Cache({"body": body_cache, "shortcut": shortcut_cache})


def _residual_backward(layers: Tree, cache: Cache, dout: Array) -> Grads:
    grads = {name: op.backward(cache.children[name], dout) for name, op in layers.items()}
    return Grads(grads["body"].x + grads["shortcut"].x, {name: g.params for name, g in grads.items() if g.params})


def _residual_init(layers: Tree, key: Key, shape: Shape, dtype: np.dtype) -> tuple[Params, Shape]:
    (body, body_shape), (shortcut, shortcut_shape) = (
        _init_child(name, op, key, shape, dtype) for name, op in layers.items()
    )
    _same_shape(body_shape, shortcut_shape)
    return {**body, **shortcut}, body_shape


@checked
def residual(body: Op, shortcut: Op | None = None) -> Op:
    """out = body(x) + shortcut(x), where the shortcut is x itself by default. Both paths carry the gradient back."""
    layers = {"body": body, "shortcut": shortcut or identity()}
    return _combine("residual", layers, _residual_forward, _residual_backward, _residual_init)
