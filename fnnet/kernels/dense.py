"""The affine layer, with its products cut into parts that threads can share, and that BLAS does in place.

Otherwise BLAS first copies the weights, and for a shard of a few samples that takes longer than the arithmetic.
"""

import numpy as np

from fnnet.core import Array, Functions, Grads, Params
from fnnet.kernels.layout import in_c_order
from fnnet.kernels.products import IN_PLACE, LANES, SHARED, Stack, contiguous, matmul, multiplies_in_place, stacks_for
from fnnet.kernels.recording import Recorder, empty, recorded

FEW = range(8, 65)  # samples
CACHED = 1 << 19  # larger weights are read from memory, where the copy costs nothing
COLUMNS = 4 * LANES  # the width at which the in-place products are fastest


def _by_tiles(recorder: Recorder, a: Array, b: Array, out: Array) -> None:
    """out = a @ b, as a stack of tiles if BLAS does those in place."""
    if not multiplies_in_place() or b.shape[1] % COLUMNS or b.size > CACHED or len(b) * COLUMNS * 8 > IN_PLACE:
        return matmul(recorder, a, b, out)
    columns = Stack(slice(None), b.shape[1] // COLUMNS)
    for rows in stacks_for(len(a), len(b) * COLUMNS, 4, thin=8):
        matmul(recorder, rows.of_rows(a), columns.of_rows(b.T).mT[:, None], rows.of_rows(columns.of_rows(out.T).mT))


_product = recorded(_by_tiles)


def _forward(params: Params, x: Array) -> tuple[Array, tuple[Array, Params]]:
    x, weight = in_c_order(x), in_c_order(params["weight"])
    if len(x) < FEW.start and len(x) * weight.size <= SHARED:
        out = x @ weight
    else:
        _product(x, weight, out := empty((len(x), weight.shape[1]), x.dtype))
    if "bias" in params:
        out += params["bias"]
    return out, (x, params)


@recorded
def _weight_gradient(recorder: Recorder, x: Array, dout: Array, dweight: Array) -> None:
    _by_tiles(recorder, x.T, dout, dweight)


@recorded
def _input_gradient(recorder: Recorder, weight: Array, dout: Array, dx: Array) -> None:
    rows = [n for n in (32, 16, 8) if len(weight) % n == 0 and n * dout.size <= IN_PLACE]
    if not (rows and multiplies_in_place() and len(dout) in FEW):
        return matmul(recorder, dout, weight.T, dx)
    parts, left = len(weight) // rows[0], contiguous(recorder, dout.T).T  # BLAS is quickest with both transposed
    matmul(recorder, left, weight.reshape(parts, rows[0], -1).mT, dx.reshape(len(dx), parts, -1).swapaxes(0, 1))


def weight_gradient(x: Array, dout: Array, rows: slice) -> Array:
    """These rows of x.T @ dout."""
    x = in_c_order(x[:, rows])
    if x.size * dout.shape[1] <= IN_PLACE:
        return x.T @ dout
    _weight_gradient(x, in_c_order(dout), dweight := empty((x.shape[1], dout.shape[1]), x.dtype))
    return dweight


def input_gradient(cache: tuple[Array, Params], dout: Array) -> Array:
    """dout @ weight.T."""
    x, params = cache
    _input_gradient(in_c_order(params["weight"]), in_c_order(dout), dx := empty(x.shape, x.dtype))
    return dx


def with_bias(params: Params, dout: Array, dweight: object) -> Params:
    """The gradients of all params, given that of the weights."""
    return {"weight": dweight, "bias": np.add.reduce(dout)} if "bias" in params else {"weight": dweight}


def _param_grads(cache: tuple[Array, Params], dout: Array) -> Params:
    return with_bias(cache[1], dout, weight_gradient(cache[0], dout, slice(None)))


def _backward(cache: tuple[Array, Params], dout: Array) -> Grads:
    return Grads(input_gradient(cache, dout), _param_grads(cache, dout))


AFFINE = Functions(_forward, _backward, _param_grads, replayable=True)
