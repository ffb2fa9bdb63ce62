"""Pooling along one axis at a time: the maximum of a window is the maximum of its rows' maxima, and so for the sum.

A *tap* is one position within the window. In (H, W, N, C) order, the pixels at one tap of all windows are a few long
runs of memory, so a window of k pixels costs k - 1 fast passes and no gathering.
"""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from fnnet.core import Array, Functions, Grads, Pair, Params, Shape, Window
from fnnet.kernels.layout import pad, to_hwnc, to_nchw, unpad, window_places
from fnnet.keys import Key

SMALL = 1 << 14  # in maps of up to this many values the runs are short, and one `take` gathers the taps sooner


@lru_cache(maxsize=256)
def _tap_layout(window: Window, axis: int, shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
    positions, step = (shape[axis] - window.kernel[axis]) // window.stride[axis] + 1, strides[axis]
    return (
        (window.kernel[axis], *shape[:axis], positions, *shape[axis + 1 :]),
        (step, *strides[:axis], step * window.stride[axis], *strides[axis + 1 :]),
    )


def _taps(window: Window, maps: Array, axis: int) -> Array:
    """For each tap along `axis`, a view of padded, contiguous maps at that tap of every window."""
    shape, strides = _tap_layout(window, axis, maps.shape, maps.strides)
    return np.ndarray(shape, maps.dtype, maps, 0, strides)


def _reduce(function: np.ufunc, taps: Array) -> Array:
    """`function.reduce(taps)`, without that method's extra pass."""
    out = function(taps[0], taps[1]) if len(taps) > 1 else taps[0].copy()
    for index in range(2, len(taps)):
        function(out, taps[index], out=out)
    return out


def _pool(function: np.ufunc, window: Window, padded: Array) -> Array:
    return _reduce(function, _taps(window, _reduce(function, _taps(window, padded, 0)), 1))


class Winners(NamedTuple):
    """Along one axis: the shape of the input, and for each tap but the last, a mask of where it holds the maximum."""

    shape: Shape
    masks: Array


def _maxima_and_winners(window: Window, x: Array) -> tuple[Array, tuple[Winners, ...]]:
    """Pooling across first, and then down, makes the first maximum in reading order win."""
    maps, winners = pad(window, to_hwnc(x), -np.inf), []
    for axis in (1, 0):
        shape, taps = maps.shape, _taps(window, maps, axis)
        maps = _reduce(np.maximum, taps)
        winners.append(Winners(shape, taps[:-1] == maps))
    return to_nchw(maps), tuple(winners)


@lru_cache(maxsize=256)
def _places(window: Window, size: Pair) -> Array:
    return window_places(window, (*size, 1)).T.reshape(-1, *window.positions(*size)).copy()


def _max_forward(window: Window, params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, Any]:
    """In training the winners are found at once, so that the input can be freed. Inference rarely needs them."""
    if key is None and x.size <= SMALL and window.padding == (0, 0):
        maps = x.transpose(2, 3, 0, 1)
        taps = maps.reshape(-1, *maps.shape[2:]).take(_places(window, maps.shape[:2]), 0, None, "wrap")
        return np.maximum.reduce(taps).transpose(2, 3, 0, 1), x
    if key is None:
        return to_nchw(_pool(np.maximum, window, pad(window, to_hwnc(x), -np.inf))), x
    return _maxima_and_winners(window, x)


def _max_backward(window: Window, cache: Any, dout: Array) -> Grads:
    across, down = cache if isinstance(cache, tuple) else _maxima_and_winners(window, cache)[1]
    dpadded = _to_winners(window, 1, across, _to_winners(window, 0, down, to_hwnc(dout)))
    return Grads(to_nchw(unpad(window, dpadded)))


def _to_winners(window: Window, axis: int, winners: Winners, dmaxima: Array) -> Array:
    """Sends each window's gradient to its first maximum along one axis.

    The taps are visited in order. Where a tap holds the maximum it takes the gradient that is still unclaimed, so
    later ties get nothing. The last tap needs no mask: it takes all that remains.
    """
    kernel, stride, (shape, masks) = window.kernel[axis], window.stride[axis], winners
    dx = np.empty(shape, dmaxima.dtype)
    written = dmaxima.shape[axis] * stride if kernel >= max(2, stride) else 0
    if written < shape[axis]:
        dx.swapaxes(0, axis)[written:] = 0
    taps, unclaimed = _taps(window, dx, axis), dmaxima
    for index in range(kernel - 1):
        tap = taps[index]
        if index < stride:  # these taps do not overlap each other, so they can write instead of add
            taken = np.multiply(unclaimed, masks[index], out=tap)
        else:
            tap += (taken := unclaimed * masks[index])
        if index + 2 == kernel <= stride:
            np.subtract(unclaimed, taken, out=taps[-1])
            return dx
        unclaimed = np.subtract(unclaimed, taken, out=unclaimed if index else None)
    last = taps[-1]
    last += unclaimed
    return dx


def maximum(window: Window) -> Functions:
    """The substitute for `fnnet.ops.max_pool`."""
    return Functions(partial(_max_forward, window), partial(_max_backward, window))


def _average_forward(window: Window, params: Params, x: Array) -> tuple[Array, Shape]:
    padded = pad(window, to_hwnc(x))
    return to_nchw(_pool(np.add, window, padded) / (window.kernel[0] * window.kernel[1])), padded.shape


def _average_backward(window: Window, shape: Shape, dout: Array) -> Grads:
    shares = to_hwnc(dout) / (window.kernel[0] * window.kernel[1])
    for axis in (1, 0):
        wider = np.zeros((*shares.shape[:axis], *shape[axis:]), dout.dtype)
        for tap in _taps(window, wider, axis):
            tap += shares
        shares = wider
    return Grads(to_nchw(unpad(window, shares)))


def average(window: Window) -> Functions:
    """The substitute for `fnnet.ops.avg_pool`."""
    return Functions(partial(_average_forward, window), partial(_average_backward, window))


def _global_forward(params: Params, x: Array) -> tuple[Array, Shape]:
    return to_hwnc(x).reshape(-1, *x.shape[:2]).mean(axis=0), x.shape


def _global_backward(shape: Shape, dout: Array) -> Grads:
    return Grads(to_nchw(np.tile(dout / (shape[2] * shape[3]), (*shape[2:], 1, 1))))


GLOBAL_AVERAGE = Functions(_global_forward, _global_backward)
