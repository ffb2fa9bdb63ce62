"""Branches: out = (a(x), b(x), ...)."""

from functools import partial, reduce
from typing import Any

import numpy as np

from fnnet.core import Op, map_arrays, tuple_constructor
from fnnet.core.combinator import Layers, combinator


def forward(layers: Layers, x: Any) -> tuple:
    """Every branch gets the same input."""
    return tuple(layer(x) for layer in layers.values())


def backward(layers: Layers, dout: tuple) -> Any:
    """The input acts on the loss through every branch, so their gradients add up."""
    dxs = (layer(part) for layer, part in zip(layers.values(), dout, strict=True))
    return reduce(partial(map_arrays, np.add), dxs)


@tuple_constructor
def branches(**layers: Op) -> Op:
    """Gives a tuple, with one entry for each layer. Join them with `concat`, `add` or `multiply`."""
    return combinator(forward, backward, layers, "branches", fixed=True)
