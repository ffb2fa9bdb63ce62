"""Ops made of ops.

A combinator is two routes. One says how values pass forward through its children, and the other how gradients pass
back. Both see each child as a function of one argument. Params, keys, caches and the children's gradients are handled
here, the same way for all combinators.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from toolz import valmap

from fnnet.core.checks import checked, require
from fnnet.core.contract import Cache
from fnnet.core.errors import ContractError, LayerError
from fnnet.core.op import Grads, Op, Params
from fnnet.core.shapes import sample, shape_of
from fnnet.keys import Key
from fnnet.trees import EMPTY, Tree, map_leaves

Layers = Mapping[str, Callable[[Any], Any]]
Calls = list[tuple[str, Cache]]  # a combinator's cache: the name and the cache of each call to a child, in order


class Route(NamedTuple):
    """The two routes. With `nests`, each child's params lie under its name; without, there is only one child."""

    forward: Callable[[Layers, Any], Any]
    backward: Callable[[Layers, Any], Any]
    nests: bool

    def params_of(self, name: str, params: Params) -> Params:
        return params.get(name, EMPTY) if self.nests else params

    def joined(self, trees: Tree) -> Params:
        """The children's params or gradients as the combinator's own."""
        return {name: tree for name, tree in trees.items() if tree} if self.nests else trees.get("op", EMPTY)

    def follow(self, way: Callable[[Layers, Any], Any], children: Tree, call: Callable[..., Any], x: Any) -> Any:
        """Takes one of the two routes, with `call(name, child, x)` for each child. An error gets the child's name."""

        def named(name: str, x: Any) -> Any:
            try:
                return call(name, children[name], x)
            except LayerError as error:
                raise error.of(children[name].kind, name if self.nests else "") from None

        return way({name: partial(named, name) for name in children}, x)


def _forward(route: Route, children: Tree, params: Params, x: Any, *, key: Key | None = None) -> tuple[Any, Calls]:
    calls: Calls = []
    names: list[str] = []

    def call(name: str, child: Op, x: Any) -> Any:
        repeat = [names.count(name)] if name in names else []  # a child's second call gets random numbers of its own
        out, cache = child.forward(route.params_of(name, params), x, key=key and key.derive(name, *repeat))
        calls.append((name, cache))
        names.append(name)
        return out

    return route.follow(route.forward, children, call, x), calls


def _zeros(type_: Any) -> Any:
    return tuple(map(_zeros, type_)) if isinstance(type_, list) else np.broadcast_to(type_[0].type(0), type_[1])


def _backward(route: Route, children: Tree, calls: Calls, dout: Any, needs_dx: bool = True) -> Grads:
    """Without `needs_dx`, no gradient has to go further back than the first call with params."""
    first = -1 if needs_dx else next((index for index, (_, cache) in enumerate(calls) if cache.params), len(calls))
    waiting: dict[str, list[int]] = {name: [] for name in children}
    for index, (name, _) in enumerate(calls):
        waiting[name].append(index)
    grads: dict[str, Params] = dict.fromkeys(children, EMPTY)

    def call(name: str, child: Op, dout: Any) -> Any:
        if not waiting[name]:
            raise ContractError("the backward route calls it more often than the forward route")
        index = waiting[name].pop()
        cache = calls[index][1]
        if index > first:
            dx, own = child.backward(cache, dout)
        else:
            dx, own = _zeros(cache.x_type), child.param_grads(cache, dout) if index == first else EMPTY
        grads[name] = map_leaves(np.add, grads[name], own) if grads[name] else own
        return dx

    dx = route.follow(route.backward, children, call, dout)
    for name in filter(waiting.get, children):
        raise ContractError("the backward route calls it less often than the forward route", children[name].kind, name)
    return Grads(dx, route.joined(grads))


def _param_grads(route: Route, children: Tree, calls: Calls, dout: Any) -> Params:
    return _backward(route, children, calls, dout, needs_dx=False).params


def _init(route: Route, children: Tree, key: Key, shape: Any, dtype: np.dtype) -> tuple[Params, Any]:
    params: dict[str, Params] = {}

    def call(name: str, child: Op, x: Any) -> Any:
        if name in params:
            return child.forward(params[name], x)[0]
        params[name], out_shape = child.init(key.derive(name) if route.nests else key, shape_of(x), dtype)
        return sample(out_shape, dtype)

    out = route.follow(route.forward, children, call, sample(shape, dtype))
    return route.joined(params), shape_of(out)


def _combined(route: Route, children: Tree, kind: str) -> Op:
    forward, backward, init, param_grads = (
        partial(f, route, children) for f in (_forward, _backward, _init, _param_grads)
    )
    return Op(forward, backward, init, param_grads, kind=kind).but(route=route, children=children)


@checked
def combinator(forward: Callable, backward: Callable, children: Mapping[str, Op] | Op, kind: str = "custom") -> Op:
    """An op made of `children`. One op, in place of a mapping, is called "op" and lends the combinator its params.

    forward:   (layers, x) -> out, where `layers[name](x)` is that child's output.
    backward:  (layers, dout) -> dx, where `layers[name](dout)` is the gradient by that child's input. It calls each
               child as often as `forward` did, and takes repeated calls in reverse order. Their gradients add up.

    A route may put values into tuples, take them out, and add them. Any other arithmetic belongs in a child.
    """
    named = {"op": children} if isinstance(children, Op) else dict(children)
    require(named, f"{kind} needs at least one layer")
    for name in named:
        require(name and "." not in name, f"a layer's name must be a word without dots, got {name!r}")
    return _combined(Route(forward, backward, not isinstance(children, Op)), named, kind)


def with_children(op: Op, children: Tree) -> Op:
    """The same combinator around other ops."""
    return _combined(op.route, dict(children), op.kind).but(constructor=op.constructor, is_frozen=op.is_frozen)


@checked
def plain(model: Op) -> Op:
    """The same model, with the same params, running on each op's definition instead of its fast kernel."""
    if model.route:
        return with_children(model, valmap(plain, model.children))
    return model.but(functions=model.definition)


@checked
def frozen(op: Op) -> Op:
    """The same op, always at inference and with params that do not learn. At a model's start it needs no backward."""
    return op.but(is_frozen=True)
