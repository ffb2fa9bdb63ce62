"""Makes a model, a loss and the targets fit each other, or says why they do not."""

import math
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.errors import LayerError
from fnnet.core.shapes import Array, arrays, map_arrays, shape_of
from pipelines.data.load import Data
from pipelines.data.names import listed
from pipelines.runs.description import has_constructor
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


def loss_at(loss: fn.Op, targets: Array, out: Array) -> float:
    """Infinite, where the loss does not take such outputs."""
    with np.errstate(all="ignore"), suppress(Exception):
        return float(np.nan_to_num(loss.forward({}, (out.astype(np.float32), targets))[0], nan=np.inf))
    return np.inf


def favours_the_label(loss: fn.Op, targets: Array, labels: Array, classes: int) -> bool:
    """Whether the loss is lower if the right class has the highest output. To an embedding's loss, that is nothing."""
    right = 0.9 * np.moveaxis(labels[..., None] == np.arange(classes), -1, 1) + 0.1 / classes
    if_right, if_wrong = (loss_at(loss, targets, out) for out in (right, np.roll(right, 1, axis=1)))
    return if_right + 0.01 * abs(if_right) < if_wrong


def _chooses_a_class(data: Data, shape: Any, loss: fn.Op) -> bool:
    count, labels = len(data.classes), np.resize(np.arange(len(data.classes)), 256)
    if not count or shape != (count,):
        return (count, shape, loss.kind) == (2, (1,), "sigmoid_cross_entropy")
    targets = labels.reshape(-1, *data.train.labels.shape[1:])
    return count == 1 or has_constructor(loss) or favours_the_label(loss, targets, labels, count)


def classes_for(data: Data, out: Any, loss: fn.Op, loss_name: str) -> tuple[str, ...]:
    """The classes among which the model chooses, if it does. `out` is its output for the first training samples."""
    shape, count = shape_of(out), len(data.classes)
    if _chooses_a_class(data, shape, loss):
        return data.classes
    require(
        not count or loss_name == CUSTOM or (loss_name, shape) == ("mse", (1,)),
        f"the model gives outputs of shape {shape}, but there are {count} classes",
    )
    require(
        not (data.origin and shape == (1,) and count > 2) or data.classes == tuple(map(str, range(count))),
        f"the labels {listed(data.classes, 4)} were read as classes and numbered from 0, so one output would learn "
        "those numbers; for a regression, pass data=fn.Dataset(images, targets), with the targets as floats",
    )
    for name, part in data.parts.items() if has_constructor(loss) else ():  # a user's loss may take NaN for "not known"
        require(all(np.isfinite(y).all() for y in arrays(part.labels)), f"some {name} targets are NaN or infinite")
    try:
        loss.forward({}, (out, with_float_targets(data.train[: len(arrays(out)[0])], shape).labels))
    except LayerError as error:
        hint = "pass one that does as loss=, such as fn.mean_squared_error() or fn.sigmoid_cross_entropy()"
        raise fn.InputError(f"the loss does not fit the outputs and the targets; {hint} ({error})") from None
    return ()
