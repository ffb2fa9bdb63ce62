"""Sigmoid cross-entropy: loss = the mean of -target * log p - (1 - target) * log (1 - p), with p = sigmoid(logit).

Each output answers a yes-or-no question of its own. The mean is over all outputs of all samples.
"""

import numpy as np

from fnnet.core import Array, Grads, LayerError, Op, Params, tuple_constructor
from fnnet.ops._targets import loss_shape, one_for_each_output, split_pair


def forward(params: Params, x: tuple[Array, Array]) -> tuple[np.floating, tuple[Array, Array]]:
    """(logits, targets from 0 to 1) -> a scalar. Each term equals log(1 + exp(logit)) - target * logit."""
    logits, given = split_pair(x)
    target = one_for_each_output(given, logits)
    if not 0 <= target.min() <= target.max() <= 1:
        raise LayerError(f"expected targets from 0 to 1, got {target.min():g} to {target.max():g}")
    softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))  # log(1 + exp(logits)) without overflow
    return (softplus - target * logits).mean(), (logits, target)


def backward(cache: tuple[Array, Array], dout: float) -> Grads:
    """The gradient by the logits is sigmoid - target, averaged over all outputs. The target has none."""
    logits, target = cache
    return Grads((0.5 + 0.5 * np.tanh(0.5 * logits) - target) * (dout / logits.size))


@tuple_constructor
def sigmoid_cross_entropy() -> Op:
    """The loss for two classes, several labels at once, or a mask. Its input is the pair (logits, targets)."""
    return Op(forward, backward, loss_shape, is_mean=True)
