"""Writes a model as ONNX, with a free batch size."""

import json
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.op import Params
from fnnet.core.shapes import Array, Shape, Shapes, arrays, map_arrays, sample, shape_of
from fnnet.core.walk import Layer, run_layer
from pipelines.extras import need
from pipelines.files import PathLike, write_atomically
from pipelines.inference.onnx_nodes import NODES, Site
from pipelines.runs.description import has_constructor
from pipelines.runs.folder import Run, as_run

OPSET, IR_VERSION = 20, 9
onnx = need("onnx", "onnx")


@dataclass
class _Graph:
    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)

    def add(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node and returns its output's name. An input is such a name, or a constant."""
        names = [value if isinstance(value, str) else self._constant(np.asarray(value)) for value in inputs]
        self.nodes.append(onnx.helper.make_node(kind, names, [f"{kind}_{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def _constant(self, value: Array) -> str:
        array = value.astype(np.float32 if value.dtype.kind == "f" else np.int64, order="C")
        self.constants.append(onnx.numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return str(self.constants[-1].name)


@dataclass
class _Value:
    """A tensor of the graph, with one sample of it to tell its shape."""

    graph: _Graph
    name: str
    sample: Array

    @property
    def shape(self) -> Shape:
        return self.sample.shape

    def __add__(self, other: "_Value | float") -> "_Value":
        name, values = (other.name, other.sample) if isinstance(other, _Value) else (float(other), other)
        return _Value(self.graph, self.graph.add("Add", self.name, name), self.sample + values)

    __radd__ = __add__


def _visit(graph: _Graph, layer: Layer, x: Any) -> Any:
    op, samples = layer.op, map_arrays(lambda value: value.sample, x)
    require(has_constructor(op) and op.kind in NODES, f"layer {layer.name} ({op.kind}) has no ONNX form")
    out, names = run_layer(layer, samples), map_arrays(lambda value: value.name, x)
    site = Site(graph.add, names, layer.params, op.settings, shape_of(samples), shape_of(out))
    return map_arrays(partial(_Value, graph), NODES[op.kind](site), out)


def _names(stem: str, x: Any) -> list[str]:
    return [f"{stem}_{index}" for index in range(len(arrays(x)))] if isinstance(x, tuple) else [stem]


def to_onnx(model: fn.Op, params: Params, shape: Shapes, classes: tuple[str, ...] = ()) -> bytes:
    """The model at inference: float32 `images` in, `logits` out. In a tuple they are `images_0` and so on."""
    graph, helper, samples = _Graph(), onnx.helper, sample(shape, fn.trees.dtype_of(params))
    names = iter(_names("images", samples))
    x = map_arrays(lambda array: _Value(graph, next(names), array), samples)
    out = fn.walk(model, params, partial(_visit, graph), x)
    ends = (dict(zip(_names(stem, end), arrays(end), strict=True)) for stem, end in (("images", x), ("logits", out)))
    inputs, outputs = (
        [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["N", *value.shape[1:]])
            for name, value in end.items()
        ]
        for end in ends
    )
    copies = (
        helper.make_node("Identity", [value.name], [end.name]) for value, end in zip(arrays(out), outputs, strict=True)
    )
    nodes = [*graph.nodes, *copies]
    proto = helper.make_model(
        helper.make_graph(nodes, "fnnet", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="fnnet",
    )
    helper.set_model_props(proto, {"classes": json.dumps(classes)})
    return bytes(proto.SerializeToString())


def _with_a_logit_for_each_class(run: Run) -> tuple[fn.Op, Params]:
    """One logit z for two classes becomes (0, z), so that the highest logit names the class in every file."""
    if not run.classes or run.output_shape == (len(run.classes),):
        return run.model, run.params
    both = {"weight": np.array([[0, 1]], fn.trees.dtype_of(run.params))}
    return fn.chain(model=run.model, both=fn.affine(2, bias=False)), fn.trees.freeze(model=run.params, both=both)


def export(run: Run | PathLike | tuple[fn.Op, Params, Shapes], path: PathLike) -> None:
    """Writes a run's model, or a (model, params, input shape) triple, to an .onnx file."""
    require(Path(path).suffix.lower() == ".onnx", f"{path}: the file's name must end in .onnx")
    if isinstance(run, tuple):
        content = to_onnx(*run)
    else:
        run = as_run(run)
        content = to_onnx(*_with_a_logit_for_each_class(run), run.input_shape, run.classes)
    write_atomically(Path(path), content)
