"""Global average pooling: out[n, c] = the mean of map c."""

from fnnet.core.checks import image_shape
from fnnet.core.op import Grads, Op, Params, constructor
from fnnet.core.shapes import Array, Shape
from fnnet.kernels.layout import from_rows, to_rows


def forward(params: Params, x: Array) -> tuple[Array, Shape]:
    """(N, C, H, W) -> (N, C)."""
    image_shape(x.shape[1:])
    return to_rows(x).mean(axis=0).reshape(x.shape[:2]), x.shape


def backward(shape: Shape, dout: Array) -> Grads:
    """Each map shares its gradient equally among its pixels."""
    pixels = shape[2] * shape[3]
    return Grads(from_rows((dout / pixels).reshape(1, -1).repeat(pixels, axis=0), shape))


@constructor
def global_avg_pool() -> Op:
    """One feature for each channel, whatever the size of the maps."""
    return Op(forward, backward)
