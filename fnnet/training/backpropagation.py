"""Backpropagation: forward through the model and the loss, and then back through both."""

from collections.abc import Mapping
from typing import Any

from fnnet.core import Op, Params
from fnnet.core.checks import checked
from fnnet.data import as_batch
from fnnet.keys import Key


def backpropagate(model: Any, loss: Any, params: Params, batch: Any, key: Key | None, share: Any = 1.0) -> tuple:
    """The loss, the gradients of `share` times the loss, the model's output, and its cache."""
    x, targets = batch
    out, cache = model.forward(params, x, key=key)
    value, loss_cache = loss.forward({}, (out, targets))
    dout = loss.backward(loss_cache, share).x
    return value, model.param_grads(cache, dout), out, cache


@checked
def loss_and_grads(model: Op, loss: Op, params: Mapping, batch: Any, *, key: Key | None = None) -> tuple[Any, Params]:
    """The loss on a batch of (inputs, targets), and its gradient by each parameter. A key means training."""
    value, grads, _, _ = backpropagate(model, loss, params, as_batch(*batch), key)
    return value, grads
