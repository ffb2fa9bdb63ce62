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
from fnnet.core.contract import Cache, Grads
from fnnet.core.errors import ContractError, LayerError
from fnnet.core.op import Op, Params
from fnnet.core.shapes import sample, shape_of
from fnnet.keys import Key
from fnnet.trees import EMPTY, Tree, map_leaves

Layers = Mapping[str, Callable[[Any], Any]]
Calls = dict[str, list[Cache]]  # a combinator's cache: those of each child's calls, from the first child called


class Route(NamedTuple):
    """The two routes. With `nests`, each child's params lie under its name; without, there is only one child."""

    forward: Callable[[Layers, Any], Any]
    backward: Callable[[Layers, Any], Any]
    nests: bool
    fixed: bool

    def params_of(self, name: str, params: Params) -> Params:
        return params.get(name, EMPTY) if self.nests else params

    def joined(self, trees: Tree) -> Params:
        """The children's params or gradients as the combinator's own."""
        found = {name: tree for name, tree in trees.items() if tree is not EMPTY}
        return found if self.nests else found.get("op", EMPTY)

    def blamed(self, error: LayerError, name: str, child: Op) -> LayerError:
        """A child's error, as seen from the combinator."""
        return error.of(child.kind, name if self.nests else "")


def layers_for(children: Tree, call: Callable[..., Any]) -> Layers:
    """What a route is given: for each child, the function x -> call(name, child, x)."""
    return {name: partial(call, name, child) for name, child in children.items()}


def _forward(route: Route, children: Tree, params: Params, x: Any, *, key: Key | None = None) -> tuple[Any, Calls]:
    calls: Calls = {}

    def call(name: str, child: Op, x: Any) -> Any:
        earlier, own_key = calls.setdefault(name, []), None
        if key and child.takes_key:  # a child's later calls get random numbers of their own
            own_key = key.derive(name, len(earlier)) if earlier else key.derive(name)
        try:
            out, cache = child.forward(route.params_of(name, params), x, key=own_key)
        except LayerError as error:
            raise route.blamed(error, name, child) from None
        earlier.append(cache)
        return out

    return route.forward(layers_for(children, call), x), calls


def _zeros(type_: Any) -> Any:
    """Stands in for a gradient that nobody needs, and takes no memory."""
    if isinstance(type_, list):
        return tuple(map(_zeros, type_))
    return np.ndarray(type_[1], type_[0], bytes(8), 0, (0,) * len(type_[1]))


def _backward(route: Route, children: Tree, calls: Calls, dout: Any, needs_dx: bool = True) -> Grads:
    """Without `needs_dx`, it goes only as far back as there are params."""
    waiting = valmap(list, calls)
    grads: dict[str, Params] = dict.fromkeys(calls, EMPTY)
    learners = sum(len(caches) for caches in calls.values() if caches[0].params is not EMPTY) + needs_dx

    def call(name: str, child: Op, dout: Any) -> Any:
        nonlocal learners
        try:
            if not waiting.get(name):
                raise ContractError("the backward route calls it more often than the forward route")
            cache = waiting[name].pop()
            learners -= (learns := cache.params is not EMPTY)
            if learners:
                dx, own = child.backward(cache, dout)
            else:
                dx, own = _zeros(cache.x_type), child.param_grads(cache, dout) if learns else EMPTY
        except LayerError as error:
            raise route.blamed(error, name, child) from None
        grads[name] = own if grads[name] is EMPTY else map_leaves(np.add, grads[name], own)
        return dx

    dx = route.backward(layers_for(children, call), dout)
    for name in filter(waiting.get, waiting):
        error = ContractError("the backward route calls it less often than the forward route")
        raise route.blamed(error, name, children[name])
    return Grads(dx, route.joined(grads))


def _param_grads(route: Route, children: Tree, calls: Calls, dout: Any) -> Params:
    return _backward(route, children, calls, dout, needs_dx=False).params


def _init(route: Route, children: Tree, key: Key, shape: Any, dtype: np.dtype) -> tuple[Params, Any]:
    params: dict[str, Params] = {}

    def call(name: str, child: Op, x: Any) -> Any:
        try:
            if name in params:
                return child.forward(params[name], x)[0]
            params[name], out_shape = child.init(key.derive(name) if route.nests else key, shape_of(x), dtype)
        except LayerError as error:
            raise route.blamed(error, name, child) from None
        return sample(out_shape, dtype)

    out = route.forward(layers_for(children, call), sample(shape, dtype))
    return route.joined(params), shape_of(out)


def _combined(route: Route, children: Tree, kind: str) -> Op:
    functions: list[Any] = [partial(f, route, children) for f in (_forward, _backward, _init, _param_grads)]
    return Op(*functions).but(kind=kind, route=route, children=children)


@checked
def combinator(
    forward: Callable, backward: Callable, children: Mapping[str, Op] | Op, kind: str = "custom", *, fixed: bool = False
) -> Op:
    """An op made of `children`. One op, in place of a mapping, is called "op" and lends the combinator its params.

    forward:   (layers, x) -> out, where `layers[name](x)` is that child's output.
    backward:  (layers, dout) -> dx, where `layers[name](dout)` is the gradient by that child's input. It calls each
               child as often as `forward` did, and takes repeated calls in reverse order. Their gradients add up.

    A route may put values into tuples, take them out, and add them. Any other arithmetic belongs in a child.
    `fixed` promises that the routes do the same for all inputs of one shape, so that their passes can be replayed.
    """
    named = {"op": children} if isinstance(children, Op) else dict(children)
    require(named, f"{kind} needs at least one layer")
    for name in named:
        require(name and "." not in name, f"a layer's name must be a word without dots, got {name!r}")
    return _combined(Route(forward, backward, not isinstance(children, Op), fixed), named, kind)


def with_children(op: Op, children: Tree) -> Op:
    """The same combinator around other ops."""
    return _combined(op.route, dict(children), op.kind).but(constructor=op.constructor, is_frozen=op.is_frozen)


@checked
def plain(model: Op) -> Op:
    """The same model, with the same params, running on each op's definition instead of its fast kernel."""
    if model.route:
        return with_children(model.but(route=model.route._replace(fixed=False)), valmap(plain, model.children))
    return model.but(functions=model.definition)


@checked
def frozen(op: Op) -> Op:
    """The same op, always at inference and with params that do not learn. At a model's start it needs no backward."""
    return op.but(is_frozen=True)
