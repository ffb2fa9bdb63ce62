"""Affine map: out = x @ weight + bias."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.core.checks import at_least, batched, parameter
from fnnet.core.errors import LayerError
from fnnet.core.op import Grads, Op, Params, constructor
from fnnet.core.shapes import Array, Shape
from fnnet.init import Initializer, he
from fnnet.keys import Key


class Cache(NamedTuple):
    x: Array
    weight: Array


def forward(features: int, params: Params, x: Array) -> tuple[Array, Cache]:
    """(N, in) -> (N, features)."""
    weight = np.ascontiguousarray(parameter(params, "weight", (_width(x.shape[1:]), features), x))
    out = x @ weight
    out += parameter(params, "bias", (features,), x)
    return out, Cache(x, weight)


def backward(cache: Cache, dout: Array) -> Grads:
    """The transpose of a linear map carries the gradient back."""
    return Grads(dout @ cache.weight.T, param_grads(cache, dout))


def param_grads(cache: Cache, dout: Array) -> Params:
    """The bias was broadcast over the batch, so its gradient sums over the batch."""
    return {"weight": cache.x.T @ dout, "bias": dout.sum(axis=0)}


def _width(shape: Shape) -> int:
    if len(shape) != 1:
        raise LayerError(f"expected input of shape (N, features), got {batched(shape)}; put flatten() before it")
    return shape[0]


def initialize(
    features: int, init: Initializer, bias: float, key: Key, shape: Shape, dtype: np.dtype
) -> tuple[Params, Shape]:
    """The weight is (in, features)."""
    weight = init(key, (_width(shape), features), shape[0], features).astype(dtype, copy=False)
    return {"weight": weight, "bias": np.full(features, bias, dtype)}, (features,)


@constructor
def affine(features: int, *, init: Initializer = he, bias: float = 0.0) -> Op:
    """A fully connected layer. `init` draws the weights, and the biases start at `bias`."""
    at_least(1, features=features)
    return Op(partial(forward, features), backward, partial(initialize, features, init, bias), param_grads)
