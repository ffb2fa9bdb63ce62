"""Flatten, for maps that are stored as (H, W, N, C).

Reordering large maps in two steps keeps each step within the cache. The gradient goes back in the order of the maps,
because arithmetic between arrays of different orders is several times slower.
"""

from fnnet.core import Array, Functions, Grads, Params, Shape
from fnnet.kernels.layout import in_c_order, to_hwnc, to_nchw


def _forward(params: Params, x: Array) -> tuple[Array, Shape]:
    if x.ndim == 4 and x.shape[2] * x.shape[3] > 32 and x.strides[3] > x.strides[0]:
        x = in_c_order(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    return x.reshape(len(x), -1), x.shape


def _backward(shape: Shape, dout: Array) -> Grads:
    dx = dout.reshape(shape)
    return Grads(to_nchw(to_hwnc(dx)) if len(shape) == 4 else dx)


FLATTEN = Functions(_forward, _backward, replayable=True)
