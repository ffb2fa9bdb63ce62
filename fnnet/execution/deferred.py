"""Leaves the gradient of a large dense layer's weights as a product, until the update needs it.

That gradient, xᵀ @ dout, is far larger than its two factors. So the shards hand over only the factors. The update then
multiplies out one block of rows at a time, over the whole batch, and uses it while it is in the cache.
"""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from toolz import valmap

from fnnet.core import Array, Grads, Op, Params, Shape
from fnnet.core.combinator import with_children
from fnnet.core.contract import Cache
from fnnet.execution.programs import aligned
from fnnet.kernels import dense
from fnnet.kernels.layout import in_c_order
from fnnet.trees import read_only

FEWEST, NARROWEST = 1 << 20, 256  # the weights, and the inputs and outputs, of a layer that is worth it


class Product(NamedTuple):
    """Stands for the array x.T @ dout."""

    x: Array
    dout: Array

    @property
    def shape(self) -> Shape:
        return self.x.shape[1], self.dout.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self.x.dtype

    def rows(self, rows: slice) -> Array:
        """These rows of the array."""
        return dense.weight_gradient(self.x, self.dout, rows)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self.rows(slice(None))


Terms = list[Any]  # arrays or products, whose sum is a gradient


def fewer(terms: Terms) -> Terms:
    """Terms with the same sum. Products join into one, whose factors hold all their samples."""
    if type(terms[0]) is not Product or len(terms) == 1:
        return terms
    xs, douts = zip(*terms, strict=True)
    dout = aligned((sum(map(len, douts)), douts[0].shape[1]), douts[0].dtype)
    return [Product(np.concatenate(xs), np.concatenate(douts, out=dout))]


class _Deferring(Op):
    """An affine layer whose weight gradient may be a `Product`."""

    def backward(self, cache: Cache, dout: Array) -> Grads:
        return Grads(read_only(dense.input_gradient(cache.saved, dout)), self.param_grads(cache, dout))

    def param_grads(self, cache: Cache, dout: Array) -> Params:
        x, params = cache.saved
        if params["weight"].size < FEWEST or min(params["weight"].shape) < NARROWEST:
            return super().param_grads(cache, dout)
        return dense.with_bias(params, dout, Product(x, in_c_order(dout)))


def _deferring(op: Op) -> Op:
    if op.route and op.route.fixed and op.route.nests:
        return with_children(op, valmap(_deferring, op.children))
    if op.functions is not dense.AFFINE or op.is_frozen:
        return op
    return _Deferring(*op.definition[:2], kind=op.kind, expects=op.expects, fast=op.fast).but(takes_tuples=False)


_made: WeakKeyDictionary[Op, Op] = WeakKeyDictionary()


def deferring(model: Op) -> Op:
    """The same model for a training step, whose gradients only the update may read. It is made once."""
    if model not in _made and (other := _deferring(model)) is not model:
        _made[model] = other
    return _made.get(model, model)
