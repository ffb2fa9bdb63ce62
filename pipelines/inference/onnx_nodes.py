"""Each op at inference, as ONNX nodes."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from fnnet.core.checks import pair
from fnnet.core.op import Params
from fnnet.core.shapes import Array, Shape
from fnnet.ops.lrn import nearby
from fnnet.ops.resize import weights as resize_weights


class Site(NamedTuple):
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


def _weight_and_bias(s: Site) -> list[Array]:
    return [s.params[name] for name in ("weight", "bias") if name in s.params]


def _conv2d(s: Site) -> str:
    more = {"dilations": pair("", s.settings["dilation"]), "group": s.settings["groups"]}
    return s.add("Conv", s.x, *_weight_and_bias(s), **_window(s.settings), **more)


def _conv_transpose2d(s: Site) -> str:
    extra = pair("", s.settings["output_padding"], 0)
    return s.add("ConvTranspose", s.x, *_weight_and_bias(s), **_window(s.settings), output_padding=extra)


def _crop(s: Site) -> str:
    centred = np.subtract(s.shape[1:], s.out_shape[1:]) // 2
    corner = np.array([s.settings["top"], s.settings["left"]]) if "top" in s.settings else centred
    return s.add("Slice", s.x, corner, corner + s.out_shape[1:], [2, 3])


def _lrn(s: Site) -> str:
    size, alpha, beta, k = (s.settings[name] for name in ("size", "alpha", "beta", "k"))
    if size % 2 and alpha and beta:  # all that ONNX Runtime's LRN takes
        return s.add("LRN", s.x, size=size, alpha=float(alpha * size), beta=float(beta), bias=float(k))
    sums = nearby(size, s.shape[0], np.dtype(np.float32)).T[:, :, None, None]
    scale = s.add("Conv", s.add("Mul", s.x, s.x), alpha * sums, np.full(s.shape[0], float(k)))
    return s.add("Mul", s.x, s.add("Pow", scale, -float(beta)))


def _resize(s: Site) -> str:
    rows, columns = (resize_weights(s.out_shape[axis], s.shape[axis], np.dtype(np.float32)) for axis in (1, 2))
    return s.add("MatMul", s.add("MatMul", rows, s.x), columns.T)


def _normalize(s: Site) -> str:
    mean, scale = (np.array(s.settings[name], float).reshape(-1, 1, 1) for name in ("mean", "scale"))
    return s.add("Mul", s.add("Sub", s.x, mean), scale)


def _standardized(s: Site, view: Shape, axis: int) -> str:
    """Group and layer norm: each sample is seen in the shape `view`, and normalised along one axis of it."""
    x = s.add("Reshape", s.x, [0, *view])
    centred = s.add("Sub", x, s.add("ReduceMean", x, [axis]))
    variance = s.add("ReduceMean", s.add("Mul", centred, centred), [axis])
    normal = s.add("Div", centred, s.add("Sqrt", s.add("Add", variance, float(s.settings["eps"]))))
    weight, bias = (array.reshape(-1, *[1] * len(s.shape[1:])) for array in _weight_and_bias(s))
    return s.add("Add", s.add("Mul", s.add("Reshape", normal, [0, *s.shape]), weight), bias)


def _upsample(s: Site) -> str:
    scales = np.array([1, 1, *pair("", s.settings["factor"])], float)
    return s.add("Resize", s.x, "", scales, mode="nearest")


def _batch_norm(s: Site) -> str:
    arrays = (s.params[name] for name in ("weight", "bias", "running_mean", "running_var"))
    return s.add("BatchNormalization", s.x, *arrays, epsilon=float(s.settings["eps"]))


NODES: dict[str, Callable[[Site], str]] = {
    "affine": lambda s: s.add("Gemm", s.x, *_weight_and_bias(s)),
    "add": lambda s: reduce(partial(s.add, "Add"), s.x),
    "concat": lambda s: s.add("Concat", *s.x, axis=1),
    "multiply": lambda s: reduce(partial(s.add, "Mul"), s.x),
    "avg_pool": lambda s: s.add("AveragePool", s.x, **_window(s.settings), count_include_pad=1),
    "batch_norm": _batch_norm,
    "conv2d": _conv2d,
    "conv_transpose2d": _conv_transpose2d,
    "dropout": lambda s: s.x if s.settings["inverted"] else s.add("Mul", s.x, 1.0 - s.settings["rate"]),
    "flatten": lambda s: s.add("Flatten", s.x),
    "gelu": lambda s: s.add("Gelu", s.x, approximate="tanh"),
    "global_avg_pool": lambda s: s.add("Flatten", s.add("GlobalAveragePool", s.x)),
    "group_norm": lambda s: _standardized(s, (s.settings["groups"], -1), 2),
    "hard_sigmoid": lambda s: s.add("HardSigmoid", s.x, alpha=1 / 6, beta=0.5),
    "hard_swish": lambda s: s.add("HardSwish", s.x),
    "layer_norm": lambda s: _standardized(s, s.shape if s.settings["per_pixel"] else (-1,), 1),
    "leaky_relu": lambda s: s.add("LeakyRelu", s.x, alpha=float(s.settings["slope"])),
    "lrn": _lrn,
    "max_pool": lambda s: s.add("MaxPool", s.x, **_window(s.settings)),
    "normalize": _normalize,
    "relu": lambda s: s.add("Relu", s.x),
    "reshape": lambda s: s.add("Reshape", s.x, [0, *s.out_shape]),
    "resize": _resize,
    "sigmoid": lambda s: s.add("Sigmoid", s.x),
    "silu": lambda s: s.add("Mul", s.x, s.add("Sigmoid", s.x)),
    "softmax": lambda s: s.add("Softmax", s.x, axis=1),
    "tanh": lambda s: s.add("Tanh", s.x),
    "upsample": _upsample,
    **dict.fromkeys(("crop", "center_crop", "random_crop"), _crop),
    **dict.fromkeys(
        ("identity", "color_noise", "elastic", "random_affine", "random_mirror", "random_shift", "random_strokes"),
        lambda s: s.x,
    ),
}
