"""Writes a model as ONNX, with a free batch size."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fnnet as fn
from fnnet.core.checks import pair, require
from fnnet.core.op import Layer, Params, is_builtin, run_layer
from fnnet.core.shapes import Array, Shape
from fnnet.ops.lrn import nearby
from fnnet.ops.resize import weights as resize_weights
from pipelines.extras import need
from pipelines.files import PathLike, write_atomically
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

    def __add__(self, other: "_Value") -> "_Value":
        return _Value(self.graph, self.graph.add("Add", self.name, other.name), self.sample)


class _Site(NamedTuple):
    """What a layer's nodes are made from."""

    add: Callable[..., str]
    x: str
    params: Params
    settings: Params
    shape: Shape
    out_shape: Shape


def _window(settings: Params) -> dict[str, Any]:
    kernel, stride = pair("", settings["kernel"]), pair("", settings["stride"] or settings["kernel"])
    return {"kernel_shape": kernel, "strides": stride, "pads": pair("", settings["padding"], 0) * 2}


def _conv2d(s: _Site) -> str:
    more = {"dilations": pair("", s.settings["dilation"]), "group": s.settings["groups"]}
    return s.add("Conv", s.x, s.params["weight"], s.params["bias"], **_window(s.settings), **more)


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
    "affine": lambda s: s.add("Gemm", s.x, s.params["weight"], s.params["bias"]),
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


def _visit(layer: Layer, x: _Value) -> _Value:
    op = layer.op
    require(is_builtin(op) and op.kind in NODES, f"layer {layer.name} ({op.kind}) has no ONNX form")
    out = run_layer(layer, x.sample)
    site = _Site(x.graph.add, x.name, layer.params, op.settings, x.sample.shape[1:], out.shape[1:])
    return _Value(x.graph, NODES[op.kind](site), out)


def to_onnx(model: fn.Op, params: Params, shape: Shape, classes: tuple[str, ...] = ()) -> bytes:
    """The model at inference: float32 `images` of shape (N, *shape) in, `logits` out."""
    graph, helper = _Graph(), onnx.helper
    out = fn.walk(model, params, _visit, _Value(graph, "images", np.zeros((1, *shape), fn.trees.dtype_of(params))))
    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["N", *sizes])]
        for name, sizes in (("images", shape), ("logits", out.sample.shape[1:]))
    )
    nodes = [*graph.nodes, helper.make_node("Identity", [out.name], ["logits"])]
    proto = helper.make_model(
        helper.make_graph(nodes, "fnnet", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="fnnet",
    )
    helper.set_model_props(proto, {"classes": json.dumps(classes)})
    return bytes(proto.SerializeToString())


def export(run: Run | PathLike | tuple[fn.Op, Params, Shape], path: PathLike) -> None:
    """Writes a run's model, or a (model, params, input shape) triple, to an .onnx file."""
    require(Path(path).suffix.lower() == ".onnx", f"{path}: the file's name must end in .onnx")
    if isinstance(run, tuple):
        content = to_onnx(*run)
    else:
        run = as_run(run)
        content = to_onnx(run.model, run.params, run.input_shape, run.classes)
    write_atomically(Path(path), content)
