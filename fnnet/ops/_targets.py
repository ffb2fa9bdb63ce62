"""What the loss ops share: their input is a pair, and their output a scalar."""

from typing import Any

import numpy as np

from fnnet.core import Array, LayerError, Params, Shape
from fnnet.keys import Key
from fnnet.ops._channels import along_channels


def split_pair(x: Any) -> tuple[Array, Array]:
    """A loss's input as (prediction, target)."""
    if not isinstance(x, tuple) or len(x) != 2 or isinstance(x[0], tuple):
        raise LayerError("expected the pair (prediction, target), with one array as the prediction")
    return x[0], np.asarray(x[1])


def one_hot(labels: Array, logits: Array) -> Array:
    """An array like `logits` that is 1 at the label of each sample or pixel, and 0 for the other classes."""
    shape = (len(logits), *logits.shape[2:])
    if logits.ndim < 2 or labels.shape not in (shape, (len(logits), 1, *shape[1:])):
        expected = "(N, classes) logits and (N,) labels, or (N, classes, H, W) logits and (N, H, W) labels"
        raise LayerError(f"expected {expected}, got {logits.shape} and {labels.shape}")
    if labels.dtype.kind not in "iub":
        raise LayerError(f"expected integer labels, got {labels.dtype}; pass labels.astype(int)")
    classes = logits.shape[1]
    if labels.min() < 0 or labels.max() >= classes:
        stray = labels[(labels < 0) | (labels >= classes)][0]
        raise LayerError(f"expected labels from 0 to {classes - 1} for {classes} classes, got label {stray}")
    return (labels.reshape(shape)[:, None] == along_channels(np.arange(classes), logits)).astype(logits.dtype)


def probabilities(target: Array, logits: Array) -> Array:
    """The probability that the target gives to each class. Labels give all of it to one."""
    if target.shape != logits.shape or logits.ndim < 2 or logits.shape[1] == 1:
        return one_hot(target, logits)
    if not (target.min() >= 0 and np.allclose(target.sum(axis=1), 1, atol=0.01)):
        hint = "for several labels at once, use sigmoid_cross_entropy"
        raise LayerError(f"expected labels, or probabilities that add up to 1 over the classes; {hint}")
    return target.astype(logits.dtype, copy=False)


def one_for_each_output(target: Array, prediction: Array) -> Array:
    """The target in the prediction's shape. Integer labels for several outputs stand for one-hot targets."""
    is_single = prediction.shape[1:2] == (1,) and target.shape == (len(prediction), *prediction.shape[2:])
    if target.shape == prediction.shape or is_single:
        if target.dtype == np.uint8 and target.ndim > 2 and target.max() > 1:
            raise LayerError("expected target images as floats, got uint8; pass fnnet.data.to_float(targets)")
        return target.reshape(prediction.shape).astype(prediction.dtype, copy=False)
    if target.dtype.kind not in "iu":
        raise LayerError(f"expected a target of the prediction's shape, {prediction.shape}, got {target.shape}")
    return one_hot(target, prediction)


def loss_shape(key: Key, shape: Shape, dtype: np.dtype) -> tuple[Params, Shape]:
    """The `init` of a loss: no params, and a scalar output."""
    return {}, ()
