"""The sizes of one convolution, and a way to cut a length into parts."""

from typing import NamedTuple

from fnnet.core import Shape, Window

RUN = 1024  # NumPy broadcasts a row much faster if it has at least so many values


class Sizes(NamedTuple):
    """The shapes are (H, W, N, C). `channels` counts all outputs, and `depth` the input channels of one group."""

    window: Window
    shape: Shape
    out_shape: Shape
    channels: int
    groups: int
    depth: int
    has_bias: bool

    @property
    def is_depthwise(self) -> bool:
        """Whether each output channel has one input channel to itself."""
        return self.depth == 1 and 1 < self.groups == self.channels

    @property
    def is_pointwise(self) -> bool:
        """Whether each output pixel depends on the same input pixel alone."""
        return self.window.kernel == self.window.stride == (1, 1) and self.window.padding == (0, 0)

    @property
    def filters_shape(self) -> Shape:
        """The weights as (O, C / groups, taps). A tap is one pixel of the window."""
        return self.channels, self.depth, self.window.kernel[0] * self.window.kernel[1]

    @property
    def patch(self) -> int:
        """How many input values one output sums over."""
        return self.window.kernel[0] * self.window.kernel[1] * self.depth


def bands(count: int, most: int) -> list[slice]:
    """Cuts `range(count)` into the fewest near-equal parts of at most `most` (but at least one) each."""
    parts = -(-count // max(1, most))
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def repeats(samples: int, channels: int) -> int:
    """How many samples to lay side by side: the fewest that divide `samples` and make a `RUN`, or else the most."""
    divisors = [n for n in range(1, min(samples, 8 * RUN // channels + 1) + 1) if samples % n == 0]
    return next((n for n in divisors if n * channels >= RUN), divisors[-1])
