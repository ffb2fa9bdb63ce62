"""A model's twin in PyTorch, from its description."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import fnnet as fn
from fnnet.core.op import Op, Params
from fnnet.core.walk import Layer
from fnnet.trees import from_leaves, leaves


def _conv2d(x: Any, p: Params, s: Params, training: bool) -> Any:
    return functional.conv2d(x, p["weight"], p.get("bias"), s["stride"], s["padding"], s["dilation"], s["groups"])


def _conv_transpose2d(x: Any, p: Params, s: Params, training: bool) -> Any:
    return functional.conv_transpose2d(x, p["weight"], p.get("bias"), s["stride"], s["padding"], s["output_padding"])


def _layer_norm(x: Any, p: Params, s: Params, training: bool) -> Any:
    if x.ndim == 4 and not s["per_pixel"]:
        return functional.group_norm(x, 1, p["weight"], p["bias"], s["eps"])
    return functional.layer_norm(x.movedim(1, -1), x.shape[1:2], p["weight"], p["bias"], s["eps"]).movedim(-1, 1)


def _normalize(x: Any, p: Params, s: Params, training: bool) -> Any:
    mean, scale = (x.new_tensor(s[name]).reshape(-1, 1, 1) for name in ("mean", "scale"))
    return (x - mean) * scale


def _crop(x: Any, p: Params, s: Params, training: bool) -> Any:
    return x[:, :, s["top"] : x.shape[2] - s["bottom"], s["left"] : x.shape[3] - s["right"]]


def _dropout(x: Any, p: Params, s: Params, training: bool) -> Any:
    x = functional.dropout(x, s["rate"], training)
    return x if s["inverted"] else x * (1 - s["rate"])


def _batch_norm(x: Any, p: Params, s: Params, training: bool) -> Any:
    statistics = p["running_mean"], p["running_var"]
    return functional.batch_norm(x, *statistics, p["weight"], p["bias"], training, s["momentum"], s["eps"])


# kind -> (x, params, settings, training) -> out
LAYERS: dict[str, Callable[[Any, Params, Params, bool], Any]] = {
    "affine": lambda x, p, s, _: torch.addmm(p["bias"], x, p["weight"]) if "bias" in p else x @ p["weight"],
    "add": lambda x, *_: reduce(torch.add, x),
    "concat": lambda x, *_: torch.cat(x, 1),
    "multiply": lambda x, *_: reduce(torch.mul, x),
    "avg_pool": lambda x, p, s, _: functional.avg_pool2d(x, s["kernel"], s["stride"], s["padding"]),
    "batch_norm": _batch_norm,
    "conv2d": _conv2d,
    "conv_transpose2d": _conv_transpose2d,
    "crop": _crop,
    "dropout": _dropout,
    "flatten": lambda x, *_: x.flatten(1),
    "gelu": lambda x, *_: functional.gelu(x, approximate="tanh"),
    "global_avg_pool": lambda x, *_: x.mean((2, 3)),
    "group_norm": lambda x, p, s, _: functional.group_norm(x, s["groups"], p["weight"], p["bias"], s["eps"]),
    "hard_sigmoid": lambda x, *_: functional.hardsigmoid(x),
    "hard_swish": lambda x, *_: functional.hardswish(x),
    "identity": lambda x, *_: x,
    "layer_norm": _layer_norm,
    "leaky_relu": lambda x, p, s, _: functional.leaky_relu(x, s["slope"]),
    "lrn": lambda x, p, s, _: functional.local_response_norm(x, s["size"], s["alpha"] * s["size"], s["beta"], s["k"]),
    "max_pool": lambda x, p, s, _: functional.max_pool2d(x, s["kernel"], s["stride"], s["padding"]),
    "normalize": _normalize,
    "relu": lambda x, *_: x.relu(),
    "reshape": lambda x, p, s, _: x.reshape(len(x), *s["shape"]),
    "sigmoid": lambda x, *_: x.sigmoid(),
    "silu": lambda x, *_: functional.silu(x),
    "softmax": lambda x, *_: x.softmax(1),
    "tanh": lambda x, *_: x.tanh(),
    "upsample": lambda x, p, s, _: functional.interpolate(x, scale_factor=s["factor"]),
}


class Twin(torch.nn.Module):
    """The same function of the same params. `tensors` holds them by path.

    `in_place` lets ReLUs overwrite their input, which is faster, and right unless a residual still needs that input.
    """

    def __init__(self, model: Op, params: Params, *, channels_last: bool = False, in_place: bool = False) -> None:
        super().__init__()
        self.model, self.in_place, self.tensors = model, in_place, {}
        for path, value in leaves(params).items():
            tensor = torch.from_numpy(np.array(value, order="C"))
            tensor = tensor.to(memory_format=torch.channels_last) if channels_last and value.ndim == 4 else tensor
            self.tensors[path] = torch.nn.Parameter(tensor, requires_grad="running_" not in path)
            self.register_parameter(path.replace(".", "_"), self.tensors[path])
        self.tree = from_leaves(self.tensors)

    def forward(self, x: Any) -> Any:
        return self.with_params(self.tree, x)

    def with_params(self, tree: Params, x: Any) -> Any:
        return fn.walk(self.model, tree, self._layer, x)

    def _layer(self, layer: Layer, x: Any) -> Any:
        if layer.op.kind == "relu" and self.in_place:
            return x.relu_()
        return LAYERS[layer.op.kind](x, layer.params, layer.op.settings, self.training)
