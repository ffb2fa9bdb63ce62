"""Softmax: out[c] = exp(x[c]) / the sum of exp(x) over all classes."""

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor
from fnnet.ops._channels import channels_of


def forward(params: Params, x: Array) -> tuple[Array, Array]:
    """(N, classes) or (N, classes, H, W) -> the same. Subtracting the maximum changes nothing, but keeps exp finite."""
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    out = powers / powers.sum(axis=1, keepdims=True)
    return out, out


def backward(out: Array, dout: Array) -> Grads:
    """Raising one input raises its own probability, and lowers all of them through the sum."""
    return Grads(out * (dout - (dout * out).sum(axis=1, keepdims=True)))


def expects(params: Params, x: Array) -> None:
    """The classes lie along the second axis."""
    channels_of(x.shape[1:])


@constructor
def softmax() -> Op:
    """Turns logits into probabilities. Leave it out before `softmax_cross_entropy`, which has its own."""
    return Op(forward, backward, expects=expects)
