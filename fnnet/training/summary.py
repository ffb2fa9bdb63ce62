"""What each layer of a model holds and costs."""

import math
from typing import Any, NamedTuple

import numpy as np

from fnnet.core import Op
from fnnet.core.checks import checked
from fnnet.core.contract import is_statistic
from fnnet.core.shapes import Shapes, sample, shape_of
from fnnet.core.walk import Layer, run_layer, walk
from fnnet.display import Table
from fnnet.keys import key
from fnnet.trees import leaves


class Row(NamedTuple):
    """One layer. The shape and the multiply-adds, which are those of the textbook algorithm, are for one sample."""

    name: str
    kind: str
    shape: Any
    parameters: int
    multiply_adds: int


class Summary(tuple[Row, ...]):
    """Rows that show as a table, with their totals."""

    def table(self) -> Table:
        rows = [
            (row.name or row.kind, row.kind, row.shape, row.parameters or "", row.multiply_adds or "") for row in self
        ]
        total = ("total", "", "", sum(row.parameters for row in self), sum(row.multiply_adds for row in self))
        return Table(("layer", "op", "output", "parameters", "multiply-adds"), [*rows, total], 2)

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


@checked
def summarize(model: Op, shape: Shapes) -> Summary:
    """A row for each run of a layer. Shared parameters count once, and running statistics do not count.

    >>> import fnnet as fn
    >>> sum(row.parameters for row in summarize(fn.models.tiny_alexnet(), (1, 28, 28)))
    520746
    """
    rows: list[Row] = []

    def visit(layer: Layer, x: Any) -> Any:
        (name, op, params), out = layer, run_layer(layer, x)
        is_first_run = all(row.name != name for row in rows)
        learned = sum(value.size for path, value in leaves(params).items() if is_first_run and not is_statistic(path))
        pixels = {"affine": out, "conv2d": out, "conv_transpose2d": x}.get(op.kind)  # each uses every weight once
        uses = params["weight"].size * math.prod(pixels.shape[2:]) if op.constructor and pixels is not None else 0
        rows.append(Row(name, op.kind, shape_of(out), learned, uses))
        return out

    walk(model, model.init(key(0), shape)[0], visit, sample(shape, np.float32))
    return Summary(rows)
