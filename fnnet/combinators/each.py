"""Each: out = (op(x[0]), op(x[1]), ...), with one set of params."""

from typing import Any

from fnnet.core import LayerError, Op, tuple_constructor
from fnnet.core.combinator import Layers, combinator


def forward(layers: Layers, x: Any) -> tuple:
    """Every entry goes through the same op."""
    if not isinstance(x, tuple):
        raise LayerError("expected a tuple of inputs, got a single one")
    return tuple(map(layers["op"], x))


def backward(layers: Layers, dout: tuple) -> tuple:
    """The calls are taken back from the last to the first. The gradients of the shared params add up."""
    return tuple(map(layers["op"], dout[::-1]))[::-1]


@tuple_constructor
def each(op: Op) -> Op:
    """Applies one op to every entry of a tuple, as a siamese net does. Its params are the op's own."""
    return combinator(forward, backward, op, fixed=True)
