"""Softmax cross-entropy: loss = the mean over the batch of -sum(target * log softmax(logits)).

The target is one-hot; label smoothing spreads a share of it evenly over all classes.
"""

from functools import partial

import numpy as np

from fnnet.core.checks import fraction
from fnnet.core.constructor import tuple_constructor
from fnnet.core.op import Grads, Op, Params
from fnnet.core.shapes import Array
from fnnet.metrics import log_softmax
from fnnet.ops._targets import loss_shape, one_hot, split_pair


def forward(smoothing: float, params: Params, x: tuple[Array, Array]) -> tuple[np.floating, Array]:
    """((N, classes) logits, (N,) integer labels) -> a scalar."""
    logits, labels = split_pair(x)
    target = one_hot(labels, logits)
    if smoothing:
        target = target * (1 - smoothing) + smoothing / logits.shape[1]
    log_probabilities = log_softmax(logits)
    loss = -(target * log_probabilities).sum() / len(logits)
    return loss, np.exp(log_probabilities) - target


def backward(excess: Array, dout: float) -> Grads:
    """The gradient by the logits is softmax - target, averaged over the batch. Labels have none."""
    return Grads(excess * (dout / len(excess)))


@tuple_constructor
def softmax_cross_entropy(*, label_smoothing: float = 0.0) -> Op:
    """The loss for classification. Its input is the pair (logits, labels)."""
    fraction(label_smoothing=label_smoothing)
    return Op(partial(forward, label_smoothing), backward, loss_shape)
