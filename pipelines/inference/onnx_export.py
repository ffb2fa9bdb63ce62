"""Writes a model as ONNX, with a free batch size."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fnnet as fn
from fnnet.core.checks import pair, require
from fnnet.core.op import Params
from fnnet.core.shapes import Array, Shape, Shapes, arrays, map_arrays, sample, shape_of
from fnnet.core.walk import Layer, run_layer
from fnnet.ops.lrn import nearby
from fnnet.ops.resize import weights as resize_weights
from pipelines.extras import need
from pipelines.files import PathLike, write_atomically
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


class _Site(NamedTuple):
    """What a layer's nodes are made from."""

    add: Callable[..., str]
    x: Any  # the name of the input, or a tuple of names
    params: Params
    settings: Params
    shape: Shape
    out_shape: Shape


def _window(settings: Params) -> dict[str, Any]:
    kernel, stride = pair("", settings["kernel"]), pair("", settings["stride"] or settings["kernel"])
    return {"kernel_shape": kernel, "strides": stride, "pads": pair("", settings["padding"], 0) * 2}


def _weight_and_bias(s: _Site) -> list[Array]:
    return [s.params[name] for name in ("weight", "bias") if name in s.params]


def _conv2d(s: _Site) -> str:
    more = {"dilations": pair("", s.settings["dilation"]), "group": s.settings["groups"]}
    return s.add("Conv", s.x, *_weight_and_bias(s), **_window(s.settings), **more)


def _crop(s: _Site) -> str:
    centred = np.subtract(s.shape[1:], s.out_shape[1:]) // 2
    corner = np.array([s.settings["top"], s.settings["left"]]) if "top" in s.settings else centred
    return s.add("Slice", s.x, corner, corner + s.out_shape[1:], [2, 3])


def _lrn(s: _Site) -> str:
    size, alpha, beta, k = (s.settings[name] for name in ("size", "alpha", "beta", "k"))
    if size % 2 and alpha and beta:  # all that ONNX Runtime's LRN takes
        return s.add("LRN", s.x, size=size, alpha=float(alpha * size), beta=float(beta), bias=float(k))
    sums = nearby(size, s.shape[0], np.dtype(np.float32)).T[:, :, None, None]
    scale = s.add("Conv", s.add("Mul", s.x, s.x), alpha * sums, np.full(s.shape[0], float(k)))
    return s.add("Mul", s.x, s.add("Pow", scale, -float(beta)))


def _resize(s: _Site) -> str:
    rows, columns = (resize_weights(s.out_shape[axis], s.shape[axis], np.dtype(np.float32)) for axis in (1, 2))
    return s.add("MatMul", s.add("MatMul", rows, s.x), columns.T)


def _normalize(s: _Site) -> str:
    mean = np.array(s.settings["mean"], float).reshape(-1, 1, 1)
    return s.add("Mul", s.add("Sub", s.x, mean), float(s.settings["scale"]))


def _batch_norm(s: _Site) -> str:
    arrays = (s.params[name] for name in ("weight", "bias", "running_mean", "running_var"))
    return s.add("BatchNormalization", s.x, *arrays, epsilon=float(s.settings["eps"]))


NODES: dict[str, Callable[[_Site], str]] = {
    "affine": lambda s: s.add("Gemm", s.x, *_weight_and_bias(s)),
    "add": lambda s: reduce(partial(s.add, "Add"), s.x),
    "concat": lambda s: s.add("Concat", *s.x, axis=1),
    "multiply": lambda s: reduce(partial(s.add, "Mul"), s.x),
    "avg_pool": lambda s: s.add("AveragePool", s.x, **_window(s.settings), count_include_pad=1),
    "batch_norm": _batch_norm,
    "conv2d": _conv2d,
    "dropout": lambda s: s.x if s.settings["inverted"] else s.add("Mul", s.x, 1.0 - s.settings["rate"]),
    "flatten": lambda s: s.add("Flatten", s.x),
    "gelu": lambda s: s.add("Gelu", s.x, approximate="tanh"),
    "global_avg_pool": lambda s: s.add("Flatten", s.add("GlobalAveragePool", s.x)),
    "leaky_relu": lambda s: s.add("LeakyRelu", s.x, alpha=float(s.settings["slope"])),
    "lrn": _lrn,
    "max_pool": lambda s: s.add("MaxPool", s.x, **_window(s.settings)),
    "normalize": _normalize,
    "relu": lambda s: s.add("Relu", s.x),
    "resize": _resize,
    "sigmoid": lambda s: s.add("Sigmoid", s.x),
    "tanh": lambda s: s.add("Tanh", s.x),
    **dict.fromkeys(("crop", "center_crop", "random_crop"), _crop),
    **dict.fromkeys(
        ("identity", "color_noise", "elastic", "random_affine", "random_mirror", "random_shift"), lambda s: s.x
    ),
}


def _visit(graph: _Graph, layer: Layer, x: Any) -> Any:
    op, samples = layer.op, map_arrays(lambda value: value.sample, x)
    require(has_constructor(op) and op.kind in NODES, f"layer {layer.name} ({op.kind}) has no ONNX form")
    out, names = run_layer(layer, samples), map_arrays(lambda value: value.name, x)
    site = _Site(graph.add, names, layer.params, op.settings, shape_of(samples), shape_of(out))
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


def export(run: Run | PathLike | tuple[fn.Op, Params, Shapes], path: PathLike) -> None:
    """Writes a run's model, or a (model, params, input shape) triple, to an .onnx file."""
    require(Path(path).suffix.lower() == ".onnx", f"{path}: the file's name must end in .onnx")
    if isinstance(run, tuple):
        content = to_onnx(*run)
    else:
        run = as_run(run)
        content = to_onnx(run.model, run.params, run.input_shape, run.classes)
    write_atomically(Path(path), content)
