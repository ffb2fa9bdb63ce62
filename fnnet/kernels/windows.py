"""Sliding windows, as convolution and pooling see them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fnnet.checks import Size, pair, require
from fnnet.errors import LayerError
from fnnet.layout import Array, Pair, Shape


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

    def taps(self, x: Array, axis: int) -> list[Array]:
        """For each offset in the window along `axis`, a view of padded `x` at that offset in every window."""
        return [x[index] for index in _tap_indices(self, x.shape[axis], axis)]

    def combine(self, function: np.ufunc, x: Array, axis: int) -> Array:
        """Reduces each window of padded `x` along one axis."""
        first, *others = self.taps(x, axis)
        out = function(first, others[0]) if others else first
        for tap in others[1:]:
            function(out, tap, out=out)
        return out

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
def _tap_indices(window: Window, size: int, axis: int) -> tuple[tuple[slice, ...], ...]:
    reach, before = size - window.span(axis) + 1, (slice(None),) * axis
    offsets = range(0, window.span(axis), window.dilation[axis])
    return tuple((*before, slice(offset, offset + reach, window.stride[axis])) for offset in offsets)


class Convolution(NamedTuple):
    """The sizes of one convolution. The shapes are (H, W, N, C); `depth` is the input channels in a group."""

    window: Window
    shape: Shape
    out_shape: Shape
    channels: int
    groups: int
    depth: int

    @property
    def taps_shape(self) -> Shape:
        """The filters' shape, with the kernel's two axes as one."""
        return self.window.kernel[0] * self.window.kernel[1], self.depth, self.channels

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
