"""Softmax cross-entropy: loss = the mean of -sum over the classes of weight * target * log softmax(logits).

The target is a probability for each class, and a label stands for a one-hot target. Label smoothing spreads a share of
it evenly over all classes. The mean is over the samples, and over the pixels too if each has a target of its own.
"""

from functools import partial

import numpy as np

from fnnet.core import Array, Grads, LayerError, Op, Params, tuple_constructor
from fnnet.core.checks import fraction, require
from fnnet.kernels import cross_entropy
from fnnet.metrics import log_softmax
from fnnet.ops._channels import along_channels
from fnnet.ops._targets import loss_shape, probabilities, split_pair

Weights = tuple[float, ...] | None
Cache = tuple[Array, Array, float]


def _weight(weights: Weights, logits: Array) -> Array:
    return along_channels(np.array(weights or [1], logits.dtype), logits)


def divisor(weights: Weights, logits: Array, given: Array) -> float:
    """The number of samples or pixels. As in PyTorch, a label counts as often as its class weight says."""
    if weights and given.shape != logits.shape:
        return float((_weight(weights, logits) * probabilities(given, logits)).sum())
    return logits.size / logits.shape[1]


def forward(smoothing: float, weights: Weights, params: Params, x: tuple[Array, Array]) -> tuple[np.floating, Cache]:
    """((N, classes) or (N, classes, H, W) logits, labels or probabilities) -> a scalar."""
    logits, given = split_pair(x)
    target, count = probabilities(given, logits), divisor(weights, logits, given) or 1.0
    target = _weight(weights, logits) * (target * (1 - smoothing) + smoothing / logits.shape[1])
    log_probabilities = log_softmax(logits, axis=1)
    return -(target * log_probabilities).sum() / count, (log_probabilities, target, count)


def backward(cache: Cache, dout: float) -> Grads:
    """Without weights the target sums to 1, and the gradient by the logits is (softmax - target) / count."""
    log_probabilities, target, count = cache
    return Grads((np.exp(log_probabilities) * target.sum(axis=1, keepdims=True) - target) * (dout / count))


def expects(weights: Weights, params: Params, x: tuple[Array, Array]) -> None:
    """There is a weight for each class."""
    logits, _ = split_pair(x)
    if weights and logits.shape[1:2] != (len(weights),):
        raise LayerError(f"it has {len(weights)} class_weights, but got logits of shape {logits.shape}")


@tuple_constructor
def softmax_cross_entropy(*, label_smoothing: float = 0.0, class_weights: Weights | np.ndarray = None) -> Op:
    """The loss for classification and segmentation. Its input is the pair (logits, labels or probabilities).

    `class_weights` has a number for each class. A high one makes a rare class count more, and 0 leaves a class out.
    """
    fraction(label_smoothing=label_smoothing)
    weights = None if class_weights is None else tuple(np.ravel(class_weights).tolist())
    is_valid = weights is None or (any(weights) and all(0 <= weight < np.inf for weight in weights))
    require(is_valid, "class_weights must be finite and 0 or more, and not all 0")
    pair = partial(forward, label_smoothing, weights), backward
    fast = cross_entropy.functions(*pair, is_simple=not (label_smoothing or weights))
    loss = Op(*pair, loss_shape, expects=partial(expects, weights), fast=fast)
    return loss.but(divisor=partial(divisor, weights)) if weights else loss.but(is_mean=True)
