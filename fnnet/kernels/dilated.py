"""A dilated convolution as an ordinary one, which Winograd's kernel can do.

With a dilation of 2, an output pixel in an even row sees only even rows, and so for odd rows and for columns. So each
image falls into four smaller ones that never meet. They become samples of a batch that is four times as large.
"""

from functools import partial
from typing import Any

from fnnet.core import Array, Functions, Grads, Pair, Params, Window
from fnnet.kernels.layout import to_hwnc, to_nchw, zeros


def suits(window: Window) -> bool:
    """Whether the smaller images all get the same padding."""
    is_even = all(padding % gap == 0 for padding, gap in zip(window.padding, window.dilation, strict=True))
    return window.dilation != (1, 1) and window.stride == (1, 1) and is_even


def undilated(window: Window) -> Window:
    """The window for the smaller images."""
    return Window(
        window.kernel, padding=(window.padding[0] // window.dilation[0], window.padding[1] // window.dilation[1])
    )


def _split(gaps: Pair, x: Array) -> Array:
    """Maps that do not divide evenly first get more zeros."""
    maps = to_hwnc(x)
    if any(extra := [-size % gap for size, gap in zip(maps.shape[:2], gaps, strict=True)]):
        larger = zeros((len(maps) + extra[0], maps.shape[1] + extra[1], *maps.shape[2:]), x.dtype)
        larger[: len(maps), : maps.shape[1]] = maps
        maps = larger
    rows, columns = maps.shape[0] // gaps[0], maps.shape[1] // gaps[1]
    return to_nchw(maps.reshape(rows, gaps[0], columns, -1).swapaxes(1, 2).reshape(rows, columns, -1, x.shape[1]))


def _merged(gaps: Pair, size: Pair, x: Array) -> Array:
    rows, columns = x.shape[2:]
    maps = to_hwnc(x).reshape(rows, columns, gaps[0], -1).swapaxes(1, 2)
    return to_nchw(maps.reshape(rows * gaps[0], columns * gaps[1], -1, x.shape[1])[: size[0], : size[1]])


def _forward(window: Window, inner: Functions, params: Params, x: Array) -> tuple[Array, Any]:
    out, cache = inner.forward(params, _split(window.dilation, x))
    return _merged(window.dilation, window.positions(*x.shape[2:]), out), (cache, x.shape[2:])


def _backward(window: Window, inner: Functions, cache: Any, dout: Array) -> Grads:
    dx, grads = inner.backward(cache[0], _split(window.dilation, dout))
    return Grads(_merged(window.dilation, cache[1], dx), grads)


def around(window: Window, inner: Functions) -> Functions:
    """The substitute for a dilated convolution, from that for its `undilated` window."""
    return Functions(partial(_forward, window, inner), partial(_backward, window, inner), replayable=True)
