"""What each layer of a model holds and costs."""

import math
from typing import NamedTuple

import numpy as np

from fnnet.core.checks import checked
from fnnet.core.op import Layer, Op, run_layer, walk
from fnnet.core.shapes import Array, Shape
from fnnet.keys import key
from fnnet.trees import count


class Row(NamedTuple):
    """One layer. The shape and the multiply-adds, which are those of the textbook algorithm, are for one sample."""

    name: str
    kind: str
    shape: Shape
    parameters: int
    multiply_adds: int


@checked
def summarize(model: Op, shape: Shape) -> tuple[Row, ...]:
    """A row for each layer, for inputs of `shape`. Running statistics do not count as parameters.

    >>> import fnnet as fn
    >>> sum(row.parameters for row in summarize(fn.models.tiny_alexnet(), (1, 28, 28)))
    520746
    """
    rows = []

    def visit(layer: Layer, x: Array) -> Array:
        out, params = run_layer(layer, x), layer.params
        learned = {name: value for name, value in params.items() if not name.startswith("running_")}
        uses = params["weight"].size * math.prod(out.shape[2:]) if layer.op.kind in ("conv2d", "affine") else 0
        rows.append(Row(layer.name, layer.op.kind, out.shape[1:], count(learned), uses))
        return out

    walk(model, model.init(key(0), shape)[0], visit, np.zeros((1, *shape), np.float32))
    return tuple(rows)
