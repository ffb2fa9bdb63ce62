"""Residual block: out = body(x) + shortcut(x)."""

from operator import add
from typing import Any

from fnnet.core import LayerError, Op, map_arrays, tuple_constructor
from fnnet.core.checks import batched
from fnnet.core.combinator import Layers, combinator
from fnnet.ops.identity import identity


def forward(layers: Layers, x: Any) -> Any:
    """Both paths get the same input."""
    body, shortcut = layers["body"](x), layers["shortcut"](x)
    if _shapes(body) != _shapes(shortcut):
        raise LayerError(f"its body gives {_shapes(body)} but its shortcut {_shapes(shortcut)}; they must match")
    return map_arrays(add, body, shortcut)


def backward(layers: Layers, dout: Any) -> Any:
    """Both paths carry the gradient back."""
    return map_arrays(add, layers["body"](dout), layers["shortcut"](dout))


def _shapes(x: Any) -> Any:
    """A walk may pass values that have no shape."""
    return map_arrays(lambda value: batched(getattr(value, "shape", ())[1:]), x)


@tuple_constructor
def residual(body: Op, shortcut: Op | None = None) -> Op:
    """out = body(x) + shortcut(x), where the shortcut is x itself by default."""
    return combinator(forward, backward, {"body": body, "shortcut": shortcut or identity()}, fixed=True)
