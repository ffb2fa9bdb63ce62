"""Chain: the layers one after another."""

from typing import Any

from toolz import pipe

from fnnet.core import Op, tuple_constructor
from fnnet.core.combinator import Layers, combinator


def forward(layers: Layers, x: Any) -> Any:
    """Each layer's output is the next one's input."""
    return pipe(x, *layers.values())


def backward(layers: Layers, dout: Any) -> Any:
    """The chain rule: the gradient goes through the same layers in reverse."""
    return pipe(dout, *reversed([*layers.values()]))


@tuple_constructor
def chain(**layers: Op) -> Op:
    """The layers one after another. Each name keys that layer's params, and derives its random numbers.

    >>> import fnnet as fn
    >>> model = chain(flat=fn.flatten(), fc=fn.affine(10))
    >>> params, shape = model.init(fn.key(0), (1, 28, 28))
    >>> params["fc"]["weight"].shape, shape
    ((784, 10), (10,))
    """
    return combinator(forward, backward, layers, "chain", fixed=True)
