"""Makes a model, a loss and the targets fit each other, or says why they do not."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.errors import LayerError
from fnnet.core.shapes import Array, arrays, map_arrays, shape_of
from pipelines.data.load import Data
from pipelines.settings.group import CUSTOM, flag
from pipelines.settings.inputs import Inputs

MOVE_PIXELS = ("crop", "ten_crop", "mirror", "shift", "warp", "elastic", "strokes")


def unsuited(data: Data) -> dict[str, str]:
    """The settings that this data cannot take, each with the reason."""
    if isinstance(data.train.images, tuple):
        return dict.fromkeys((*asdict(Inputs()), "image_size"), "several inputs; put such layers into your model")
    has_images = any(part.ndim > 2 for part in arrays(data.train.labels))
    return dict.fromkeys(MOVE_PIXELS * has_images, "targets that are images, which would not move with their inputs")


def for_targets(chosen: dict[str, Any], data: Data) -> dict[str, Any]:
    """The chosen settings, and none of a recipe's augmentation where that could make the targets wrong."""
    has_tuples, off = isinstance(data.train.images, tuple), asdict(Inputs())
    if data.classes and not has_tuples:
        return chosen
    for name, reason in unsuited(data).items():
        require(chosen.get(name, off.get(name)) == off.get(name), f"{flag(name)} does not apply to {reason}")
    is_flat = not isinstance(data.train.labels, tuple) and data.train.labels.ndim <= 2
    require(
        chosen.get("model") == CUSTOM or (is_flat and not has_tuples),
        "the named models take one image and give a row of numbers; for this data, pass your own as model=",
    )
    return off | chosen


def outputs_for(data: Data) -> int:
    """How many outputs a named model needs."""
    return len(data.classes) or math.prod(arrays(data.train.labels)[0].shape[1:])


def with_float_targets(data: fn.Dataset, output_shape: Any) -> fn.Dataset:
    """Target images of bytes become floats in 0-1, as input images do. Labels for each pixel stay as they are."""
    shapes = output_shape if output_shape and isinstance(output_shape[0], tuple) else [output_shape]

    def converted(targets: Array) -> Array:
        is_image = targets.ndim > 2 and (targets.shape[1:] in shapes or (1, *targets.shape[1:]) in shapes)
        return fn.data.to_float(targets) if is_image and targets.dtype == np.uint8 and targets.max() > 1 else targets

    return fn.Dataset(data.images, map_arrays(converted, data.labels))


def classes_for(data: Data, out: Any, loss: fn.Op, loss_name: str) -> tuple[str, ...]:
    """The classes among which the model chooses, if it does. `out` is its output for the first training samples."""
    shape, count = shape_of(out), len(data.classes)
    if count and (shape == (count,) or (count, shape, loss.kind) == (2, (1,), "sigmoid_cross_entropy")):
        return data.classes
    require(
        not count or loss_name == CUSTOM or (loss_name, shape) == ("mse", (1,)),
        f"the model gives outputs of shape {shape}, but there are {count} classes",
    )
    try:
        loss.forward({}, (out, with_float_targets(data.train[: len(arrays(out)[0])], shape).labels))
    except LayerError as error:
        hint = "pass one that does as loss=, such as fn.mean_squared_error() or fn.sigmoid_cross_entropy()"
        raise fn.InputError(f"the loss does not fit the outputs and the targets; {hint} ({error})") from None
    return ()
