"""Affine map: out = x @ weight + bias."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.core import Array, Grads, LayerError, Op, Params, Shape, constructor
from fnnet.core.checks import at_least, batched
from fnnet.init import Initializer, he
from fnnet.kernels import dense
from fnnet.keys import Key
from fnnet.ops._weights import expect_weights, first_params


class Cache(NamedTuple):
    x: Array
    params: Params


def forward(params: Params, x: Array) -> tuple[Array, Cache]:
    """(N, in) -> (N, out)."""
    return x @ params["weight"] + params.get("bias", 0), Cache(x, params)


def backward(cache: Cache, dout: Array) -> Grads:
    """The transpose of a linear map carries the gradient back."""
    return Grads(dout @ cache.params["weight"].T, param_grads(cache, dout))


def param_grads(cache: Cache, dout: Array) -> Params:
    """The bias was broadcast over the batch, so its gradient sums over the batch."""
    dbias = {"bias": dout.sum(axis=0)} if "bias" in cache.params else {}
    return {"weight": cache.x.T @ dout, **dbias}


def weight_shape(features: int, shape: Shape) -> Shape:
    """(in, out), for samples of this shape."""
    if len(shape) != 1:
        raise LayerError(f"expected input of shape (N, features), got {batched(shape)}; put flatten() before it")
    return shape[0], features


def initialize(features: int, init: Initializer, bias: float, key: Key, shape: Shape, dtype: np.dtype) -> tuple:
    """The first params, whose weights `init` draws, and the shape of the output."""
    weight = init(key, weight_shape(features, shape), shape[0], features)
    return first_params(weight, features, bias, dtype), (features,)


@constructor
def affine(features: int, *, init: Initializer = he, bias: bool | float = 0.0) -> Op:
    """A fully connected layer. `init` and `bias` are as in `conv2d`."""
    at_least(1, features=features)
    expects = partial(expect_weights, partial(weight_shape, features), features, bias)
    fast = dense.AFFINE
    return Op(forward, backward, partial(initialize, features, init, bias), param_grads, expects=expects, fast=fast)
