"""Average pooling: out = the mean of each window, summed along one axis at a time."""

from functools import partial

import numpy as np

from fnnet.core.checks import Size, image_shape
from fnnet.core.op import Grads, Op, Params, constructor
from fnnet.core.shapes import Array, Shape
from fnnet.kernels.layout import to_hwnc, to_nchw
from fnnet.kernels.windows import Window, pooling_window


def forward(window: Window, params: Params, x: Array) -> tuple[Array, Shape]:
    """(N, C, H, W) -> (N, C, H', W'). The padding is zero, and counts."""
    window.positions(*image_shape(x.shape[1:])[1:])
    padded = window.pad(to_hwnc(x))
    sums = window.combine(np.add, window.combine(np.add, padded, 0), 1)
    return to_nchw(sums / (window.kernel[0] * window.kernel[1])), padded.shape


def backward(window: Window, shape: Shape, dout: Array) -> Grads:
    """Each window shares its gradient equally among its pixels. Overlapping windows add up."""
    shares = to_hwnc(dout) / (window.kernel[0] * window.kernel[1])
    for axis in (1, 0):
        wider = np.zeros((*shares.shape[:axis], *shape[axis:]), dout.dtype)
        for tap in window.taps(wider, axis):
            tap += shares
        shares = wider
    return Grads(to_nchw(window.unpad(shares)))


@constructor
def avg_pool(kernel: Size, *, stride: Size | None = None, padding: Size = 0) -> Op:
    """Average pooling. The stride is the kernel by default. Sizes round down."""
    window = pooling_window(kernel, stride, padding)
    return Op(partial(forward, window), partial(backward, window))
