"""The way through a model, layer by layer. Summaries, inference and export are all walks."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from fnnet.core.checks import checked
from fnnet.core.combinator import layers_for
from fnnet.core.errors import LayerError
from fnnet.core.op import Op, Params


class Layer(NamedTuple):
    """An op in its place in a model. Its dotted name leads to its params."""

    name: str
    op: Op
    params: Params


def _walk(visit: Callable[[Layer, Any], Any], name: str, op: Op, params: Params, x: Any) -> Any:
    if not (route := op.route):
        return visit(Layer(name, op, params), x)

    def enter(child_name: str, child: Op, x: Any) -> Any:
        path = name if not route.nests else f"{name}.{child_name}" if name else child_name
        try:
            return _walk(visit, path, child, route.params_of(child_name, params), x)
        except LayerError as error:
            raise route.blamed(error, child_name, child) from None

    try:
        return route.forward(layers_for(op.children, enter), x)
    except LayerError as error:
        raise error.of(op.kind) from None


@checked
def walk(op: Op, params: Mapping, visit: Callable, x: Any) -> Any:
    """Passes `x` through the model's layers as its combinators say, with `x = visit(layer, x)` at each.

    `x` may be an array, a tensor or a node of a graph: anything that `+` joins at the end of a residual branch.
    """
    return _walk(visit, "", op, params, x)


def run_layer(layer: Layer, x: Any) -> Any:
    """A layer's output at inference, without its cache."""
    return layer.op.forward(layer.params, x)[0]


def trace(model: Op, params: Params, x: Any) -> list[tuple[Layer, Any]]:
    """Each layer that runs at inference, with its output."""
    outputs = []

    def visit(layer: Layer, x: Any) -> Any:
        outputs.append((layer, run_layer(layer, x)))
        return outputs[-1][1]

    walk(model, params, visit, x)
    return outputs
