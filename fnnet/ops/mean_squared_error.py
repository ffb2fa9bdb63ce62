"""Mean squared error: loss = the mean of (prediction - target)² over all values."""

import numpy as np

from fnnet.core import Array, Grads, Op, Params, tuple_constructor
from fnnet.ops._targets import loss_shape, one_for_each_output, split_pair


def forward(params: Params, x: tuple[Array, Array]) -> tuple[np.floating, Array]:
    """(prediction, target) -> a scalar. Integer labels for several outputs stand for one-hot targets."""
    prediction, target = split_pair(x)
    error = prediction - one_for_each_output(target, prediction)
    return (error * error).mean(), error


def backward(error: Array, dout: float) -> Grads:
    """The gradient by the prediction. The target has none."""
    return Grads(error * (2 * dout / error.size))


@tuple_constructor
def mean_squared_error() -> Op:
    """The loss for regression. Its input is the pair (prediction, target)."""
    return Op(forward, backward, loss_shape, is_mean=True)
