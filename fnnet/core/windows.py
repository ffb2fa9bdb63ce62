"""The geometry of a sliding window, which convolution and pooling share."""

from functools import lru_cache
from typing import NamedTuple

from fnnet.core.checks import Size, image_shape, pair, require
from fnnet.core.errors import LayerError
from fnnet.core.op import Params
from fnnet.core.shapes import Array, Pair


class Window(NamedTuple):
    """Each field is (rows, columns)."""

    kernel: Pair
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)

    @property
    def span(self) -> Pair:
        """How many pixels one window reaches across."""
        return (self.kernel[0] - 1) * self.dilation[0] + 1, (self.kernel[1] - 1) * self.dilation[1] + 1

    @property
    def border(self) -> tuple[Pair, ...]:
        """The padding of (N, C, H, W) maps, as `np.pad` takes it."""
        top, left = self.padding
        return (0, 0), (0, 0), (top, top), (left, left)

    @property
    def inside(self) -> tuple[slice, ...]:
        """The index that takes that padding off again."""
        return tuple(slice(before, -after or None) for before, after in self.border)

    @lru_cache(maxsize=256)  # noqa: B019
    def positions(self, height: int, width: int) -> Pair:
        """How many windows fit along each axis: the size of the output."""
        (tall, wide), (top, left) = self.span, self.padding
        if height + 2 * top < tall or width + 2 * left < wide:
            least = f"{max(1, tall - 2 * top)}×{max(1, wide - 2 * left)}"
            raise LayerError(f"expected maps of at least {least} for its window, got {height}×{width}")
        return (height + 2 * top - tall) // self.stride[0] + 1, (width + 2 * left - wide) // self.stride[1] + 1

    def expects(self, params: Params, x: Array) -> None:
        """Refuses anything but images that the window fits into."""
        self.positions(*(x.shape[2:] if x.ndim == 4 else image_shape(x.shape[1:])))


def pooling_window(kernel: Size, stride: Size | None, padding: Size) -> Window:
    """The window of a pooling op, whose stride is its kernel by default."""
    size, border = pair("kernel", kernel), pair("padding", padding, 0)
    require(border[0] < size[0] and border[1] < size[1], f"padding must be less than the kernel, got {padding}")
    return Window(size, size if stride is None else pair("stride", stride), border)
