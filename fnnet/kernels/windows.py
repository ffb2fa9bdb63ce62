"""Sliding windows, as convolution and pooling see them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fnnet.core.checks import Size, pair, require
from fnnet.core.errors import LayerError
from fnnet.core.shapes import Array, Pair, Shape


class Window(NamedTuple):
    """Each field is (rows, columns)."""

    kernel: Pair
    stride: Pair
    padding: Pair
    dilation: Pair = (1, 1)

    def span(self, axis: int) -> int:
        """How many pixels one window reaches across."""
        return (self.kernel[axis] - 1) * self.dilation[axis] + 1

    def positions(self, height: int, width: int) -> Pair:
        """How many windows fit along each axis: the size of the output."""
        rows = (height + 2 * self.padding[0] - self.span(0)) // self.stride[0] + 1
        columns = (width + 2 * self.padding[1] - self.span(1)) // self.stride[1] + 1
        if rows < 1 or columns < 1:
            least = "×".join(str(max(1, self.span(axis) - 2 * self.padding[axis])) for axis in (0, 1))
            raise LayerError(f"expected maps of at least {least} for its window, got {height}×{width}")
        return rows, columns

    def taps(self, x: Array, axis: int) -> Array:
        """For each offset in the window along `axis`, a view of padded, contiguous `x` at it in every window."""
        shape, strides = _tap_layout(self, axis, x.shape, x.strides)
        return np.ndarray(shape, x.dtype, x, 0, strides)

    def combine(self, function: np.ufunc, x: Array, axis: int) -> Array:
        """Reduces each window of padded `x` along one axis."""
        return fold(function, self.taps(x, axis))

    def pad(self, x: Array, value: float = 0) -> Array:
        """`x` inside a border of `value`."""
        if self.padding == (0, 0):
            return x
        padded = np.full(self.padded_shape(x.shape), value, x.dtype)
        self.unpad(padded)[...] = x
        return padded

    def padded_shape(self, shape: Shape) -> Shape:
        """The shape that `pad` gives."""
        return (shape[0] + 2 * self.padding[0], shape[1] + 2 * self.padding[1], *shape[2:])

    def unpad(self, x: Array) -> Array:
        """A view of `x` without its border."""
        top, left = self.padding
        return x[top : x.shape[0] - top, left : x.shape[1] - left]


@lru_cache(maxsize=256)
def _tap_layout(window: Window, axis: int, shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
    positions, step = (shape[axis] - window.span(axis)) // window.stride[axis] + 1, strides[axis]
    return (
        (window.kernel[axis], *shape[:axis], positions, *shape[axis + 1 :]),
        (step * window.dilation[axis], *strides[:axis], step * window.stride[axis], *strides[axis + 1 :]),
    )


def fold(function: np.ufunc, taps: Array) -> Array:
    """`function.reduce(taps)`, without that method's extra pass."""
    out = function(taps[0], taps[1]) if len(taps) > 1 else taps[0].copy()
    for index in range(2, len(taps)):
        function(out, taps[index], out=out)
    return out


class Convolution(NamedTuple):
    """The sizes of one convolution. The shapes are (H, W, N, C); `depth` is the input channels in a group."""

    window: Window
    shape: Shape
    out_shape: Shape
    channels: int
    groups: int
    depth: int

    @property
    def filters_shape(self) -> Shape:
        """(kh, kw, C / groups, O)."""
        return *self.window.kernel, self.depth, self.channels

    @property
    def patch(self) -> int:
        """How many input values one output sums over."""
        return self.window.kernel[0] * self.window.kernel[1] * self.depth


def pooling_window(kernel: Size, stride: Size | None, padding: Size) -> Window:
    """The window of a pooling op, whose stride is its kernel by default."""
    size, border = pair("kernel", kernel), pair("padding", padding, 0)
    require(border[0] < size[0] and border[1] < size[1], f"padding must be less than the kernel, got {padding}")
    return Window(size, size if stride is None else pair("stride", stride), border)


def bands(count: int, most: int) -> list[slice]:
    """Cuts `range(count)` into the fewest near-equal parts of at most `most` (but at least one) each."""
    parts = -(-count // max(1, most))
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
