"""The affine layer, with its products cut into parts that threads can share, and that BLAS does in place.

Otherwise BLAS first copies the weights, and for a shard of a few samples that takes longer than the arithmetic.
"""

import numpy as np

from fnnet.core import Array, Functions, Grads, Params
from fnnet.kernels.layout import in_c_order
from fnnet.kernels.products import IN_PLACE, SHARED, Stack, contiguous, matmul, multiplies_in_place, stacks_for
from fnnet.kernels.recording import Recorder, empty, recorded

FEW = range(8, 65)  # samples
CACHED = 1 << 19  # larger weights are read from memory, where the copy costs nothing

_product = recorded(matmul)


def _forward(params: Params, x: Array) -> tuple[Array, tuple[Array, Params]]:
    x, weight = in_c_order(x), in_c_order(params["weight"])
    if len(x) * weight.size <= SHARED:
        out = x @ weight
    else:
        _product(x, weight, out := empty((len(x), weight.shape[1]), x.dtype))
    if "bias" in params:
        out += params["bias"]
    return out, (x, params)


@recorded
def _weight_gradient(recorder: Recorder, x: Array, dout: Array, dweight: Array) -> None:
    for stack in stacks_for(len(dweight), dout.size, 8, thin=8) if len(x) <= 32 else [Stack(slice(None), 1)]:
        matmul(recorder, stack.of_rows(x.T), dout[None], stack.of_rows(dweight))


@recorded
def _input_gradient(recorder: Recorder, weight: Array, dout: Array, dx: Array) -> None:
    rows = [n for n in (32, 16, 8) if len(weight) % n == 0 and n * dout.size <= IN_PLACE]
    if not (rows and multiplies_in_place() and len(dout) in FEW and weight.size <= CACHED):
        return matmul(recorder, dout, weight.T, dx)
    parts, left = len(weight) // rows[0], contiguous(recorder, dout.T).T  # BLAS is quickest with both transposed
    matmul(recorder, left, weight.reshape(parts, rows[0], -1).mT, dx.reshape(len(dx), parts, -1).swapaxes(0, 1))


def _param_grads(cache: tuple[Array, Params], dout: Array) -> Params:
    x, params = cache
    if x.size * dout.shape[1] <= SHARED:
        dweight = x.T @ dout
    else:
        _weight_gradient(x, in_c_order(dout), dweight := empty(params["weight"].shape, x.dtype))
    return {"weight": dweight, "bias": np.add.reduce(dout)} if "bias" in params else {"weight": dweight}


def _backward(cache: tuple[Array, Params], dout: Array) -> Grads:
    (x, params), dout = cache, in_c_order(dout)
    _input_gradient(in_c_order(params["weight"]), dout, dx := np.empty_like(x))
    return Grads(dx, _param_grads(cache, dout))


AFFINE = Functions(_forward, _backward, _param_grads, replayable=True)
