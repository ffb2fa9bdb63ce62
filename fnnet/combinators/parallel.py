"""Parallel: out = (a(x[0]), b(x[1]), ...)."""

from typing import Any

from fnnet.core import LayerError, Op, tuple_constructor
from fnnet.core.combinator import Layers, combinator


def forward(layers: Layers, x: Any) -> tuple:
    """Each entry goes through a layer of its own."""
    if not isinstance(x, tuple) or len(x) != len(layers):
        raise LayerError(f"expected a tuple of {len(layers)} inputs, one for each of {', '.join(layers)}")
    return tuple(layer(part) for layer, part in zip(layers.values(), x, strict=True))


def backward(layers: Layers, dout: tuple) -> tuple:
    """Each gradient goes back through that layer."""
    return tuple(layer(part) for layer, part in zip(layers.values(), dout, strict=True))


@tuple_constructor
def parallel(**layers: Op) -> Op:
    """Takes a tuple and gives a tuple, with one layer for each entry."""
    return combinator(forward, backward, layers, "parallel", fixed=True)
