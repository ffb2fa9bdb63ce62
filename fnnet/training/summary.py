"""What each layer of a model holds and costs."""

import math
from typing import Any, NamedTuple

import numpy as np

from fnnet.core.checks import checked
from fnnet.core.contract import is_statistic
from fnnet.core.op import Op
from fnnet.core.shapes import Shapes, sample, shape_of
from fnnet.core.walk import trace
from fnnet.keys import key
from fnnet.trees import leaves


class Row(NamedTuple):
    """One layer. The shape and the multiply-adds, which are those of the textbook algorithm, are for one sample."""

    name: str
    kind: str
    shape: Any
    parameters: int
    multiply_adds: int


@checked
def summarize(model: Op, shape: Shapes) -> tuple[Row, ...]:
    """A row for each run of a layer. Shared parameters count once, and running statistics do not count.

    >>> import fnnet as fn
    >>> sum(row.parameters for row in summarize(fn.models.tiny_alexnet(), (1, 28, 28)))
    520746
    """
    rows: list[Row] = []
    for (name, op, params), out in trace(model, model.init(key(0), shape)[0], sample(shape, np.float32)):
        is_first_run = all(row.name != name for row in rows)
        learned = sum(value.size for path, value in leaves(params).items() if is_first_run and not is_statistic(path))
        multiplies = op.constructor and op.kind in ("conv2d", "affine")
        uses = params["weight"].size * math.prod(out.shape[2:]) if multiplies else 0
        rows.append(Row(name, op.kind, shape_of(out), learned, uses))
    return tuple(rows)
