"""The affine layer's gradient by x, with the product cut into parts that BLAS does in place.

Otherwise BLAS first copies the weights, and for a shard of a few samples that takes longer than the arithmetic.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from fnnet.core import Array, Grads, Params
from fnnet.kernels.products import IN_PLACE, multiplies_in_place

FEW = range(8, 65)  # samples
CACHED = 1 << 19  # larger weights are read from memory, where the copy costs nothing


@lru_cache(maxsize=256)
def _parts(samples: int, inputs: int, outputs: int) -> int:
    """Into how many equal parts the rows of the weights are cut."""
    if not multiplies_in_place() or samples not in FEW or inputs * outputs > CACHED:
        return 1
    return next((inputs // n for n in (32, 16, 8) if inputs % n == 0 and n * samples * outputs <= IN_PLACE), 1)


def _backward(param_grads: Callable[..., Params], cache: Any, dout: Array) -> Grads:
    weight = np.ascontiguousarray(cache.params["weight"])
    parts, dx = _parts(len(dout), *weight.shape), np.empty(cache.x.shape, dout.dtype)
    left = np.asfortranarray(dout) if parts > 1 else dout  # BLAS is quickest if both factors are transposed
    np.matmul(left, weight.reshape(parts, -1, dout.shape[1]).mT, dx.reshape(len(dx), parts, -1).swapaxes(0, 1))
    return Grads(dx, param_grads(cache, dout))


def backward_with(param_grads: Callable[..., Params]) -> Callable[..., Grads]:
    """The substitute for the backward of `fnnet.ops.affine`."""
    return partial(_backward, param_grads)
