"""What the loss ops share: their input is a pair, and their output a scalar."""

from typing import Any

import numpy as np

from fnnet.core.errors import LayerError
from fnnet.core.op import Params
from fnnet.core.shapes import Array, Shape
from fnnet.keys import Key


def split_pair(x: Any) -> tuple[Array, Array]:
    """A loss's input as (prediction, target)."""
    if not isinstance(x, tuple) or len(x) != 2 or isinstance(x[0], tuple):
        raise LayerError("expected the pair (prediction, target), with one array as the prediction")
    return x[0], np.asarray(x[1])


def one_hot(labels: Array, logits: Array) -> Array:
    """An array like `logits` that is 1 at each row's label, and 0 elsewhere."""
    if logits.ndim != 2 or labels.shape != logits.shape[:1]:
        raise LayerError(f"expected (N, classes) logits and (N,) labels, got {logits.shape} and {labels.shape}")
    if labels.dtype.kind not in "iu":
        raise LayerError(f"expected integer labels, got {labels.dtype}; pass labels.astype(int)")
    classes = logits.shape[1]
    if labels.min() < 0 or labels.max() >= classes:
        stray = labels[(labels < 0) | (labels >= classes)][0]
        raise LayerError(f"expected labels from 0 to {classes - 1} for {classes} classes, got label {stray}")
    return (labels[:, None] == np.arange(classes)).astype(logits.dtype)


def loss_shape(key: Key, shape: Shape, dtype: np.dtype) -> tuple[Params, Shape]:
    """The `init` of a loss: no params, and a scalar output."""
    return {}, ()
