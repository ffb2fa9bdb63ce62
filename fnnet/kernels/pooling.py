"""Pooling along one axis at a time: the maximum of a window is the maximum of its rows' maxima, and so for the sum.

A *tap* is one position within the window. In (H, W, N, C) order, the pixels at one tap of all windows are a few long
runs of memory, so a window of k pixels costs k - 1 fast passes and no gathering.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from fnnet.core import Array, Functions, Grads, Params, Shape, Window
from fnnet.execution import calls
from fnnet.kernels.layout import pad, repeated, to_hwnc, to_nchw, unpad, window_places
from fnnet.kernels.recording import Recorder, Recording, results
from fnnet.keys import Key

SMALL = 1 << 14  # in maps of up to this many values the runs are short, and one `take` gathers the taps sooner


def _taps(window: Window, maps: Array, axis: int) -> Array:
    """For each tap along `axis`, a view of padded maps at that tap of every window."""
    shape, strides = list(maps.shape), list(maps.strides)
    shape[axis] = (shape[axis] - window.kernel[axis]) // window.stride[axis] + 1
    strides[axis] *= window.stride[axis]
    return np.ndarray((window.kernel[axis], *shape), maps.dtype, maps, 0, (maps.strides[axis], *strides))


def _reduce(recorder: Recorder, function: Callable, taps: Array, out: Array) -> None:
    """Folds a function of two arrays over the taps."""
    recorder.call(function, *taps[:2], out) if len(taps) > 1 else recorder.call(np.copyto, out, taps[0])
    for tap in taps[2:]:
        recorder.call(function, out, tap, out)


def _shapes(window: Window, shape: Shape) -> tuple[Shape, Shape]:
    """What padded maps become by pooling across, and then down."""
    rows, columns = window._replace(padding=(0, 0)).positions(*shape[:2])
    return (shape[0], columns, *shape[2:]), (rows, columns, *shape[2:])


@lru_cache(maxsize=256)
def _pooling(function: Callable, window: Window, shape: Shape, dtype: np.dtype) -> Recording:
    recorder = Recorder(dtype, shape, _shapes(window, shape)[1])
    padded, out = recorder.arguments
    if function is calls.maximum and padded.size <= SMALL:
        places = window_places(window._replace(padding=(0, 0)), (*shape[:2], 1)).T.copy()
        taps = recorder.blank((*places.shape, padded[0, 0].size))
        recorder.call(partial(calls.take, places), padded.reshape(-1, taps.shape[2]), taps)
        recorder.call(np.maximum.reduce, taps, 0, None, out.reshape(taps.shape[1:]))
    else:
        _reduce(recorder, function, _taps(window, padded, 0), down := recorder.blank((len(out), *shape[1:])))
        _reduce(recorder, function, _taps(window, down, 1), out)
    return recorder.finish()


def _pool(function: Callable, window: Window, padded: Array) -> Array:
    return results(_pooling(function, window, padded.shape, padded.dtype), padded)[0]


@lru_cache(maxsize=256)
def _winners(window: Window, shape: Shape, dtype: np.dtype) -> tuple[Recording, Recording]:
    """Both directions in training. Along each axis, each tap but the last gets a mask of where it holds the maximum.

    Pooling across first, and then down, makes the first maximum in reading order win.
    """
    half, out_shape = _shapes(window, shape)
    masks = (window.kernel[1] - 1, *half), (window.kernel[0] - 1, *out_shape)
    forward, backward = Recorder(dtype, shape, out_shape), Recorder(dtype, out_shape)
    for recorder in (forward, backward):
        recorder.arguments += [recorder.blank(each, bool) for each in masks]
    backward.arguments.append(backward.blank(shape))

    (padded, out, across, down), maxima = forward.arguments, forward.blank(half)
    for axis, maps, pooled, where in ((1, padded, maxima, across), (0, maxima, out, down)):
        _reduce(forward, calls.maximum, taps := _taps(window, maps, axis), pooled)
        forward.call(np.equal, taps[:-1], pooled, where)

    (dout, across, down, dpadded), dmaxima = backward.arguments, backward.blank(half)
    _to_winners(backward, window, 0, down, dout, dmaxima)
    _to_winners(backward, window, 1, across, dmaxima, dpadded)
    return forward.finish(), backward.finish()


def _to_winners(recorder: Recorder, window: Window, axis: int, masks: Array, dmaxima: Array, dx: Array) -> None:
    """Sends each window's gradient to its first maximum along one axis.

    The taps are visited in order. Where a tap holds the maximum it takes the gradient that is still unclaimed, so
    later ties get nothing. The last tap needs no mask: it takes all that remains.
    """
    kernel, stride = window.kernel[axis], window.stride[axis]
    written = dmaxima.shape[axis] * stride if kernel >= max(2, stride) else 0
    if written < dx.shape[axis]:
        recorder.call(np.ndarray.fill, dx[written:] if axis == 0 else dx[:, written:], 0)
    taps, unclaimed, rest = _taps(window, dx, axis), dmaxima, recorder.blank(dmaxima.shape)
    for index, (tap, mask) in enumerate(zip(taps, masks, strict=False)):
        taken = tap if index < stride else recorder.blank(tap.shape)  # the first taps do not overlap, and need not add
        recorder.call(np.multiply, unclaimed, mask, taken)
        if taken is not tap:
            recorder.call(np.add, tap, taken, tap)
        if index + 2 == kernel <= stride:
            return recorder.call(np.subtract, unclaimed, taken, taps[-1])
        recorder.call(np.subtract, unclaimed, taken, unclaimed := rest)
    recorder.call(np.add, taps[-1], unclaimed, taps[-1])


def _maxima_and_masks(window: Window, x: Array) -> tuple[Array, tuple]:
    padded = pad(window, to_hwnc(x), -np.inf)
    out, *masks = results(_winners(window, padded.shape, x.dtype)[0], padded)
    return to_nchw(out), (padded.shape, masks)


def _max_forward(window: Window, params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, Any]:
    """In training the winners are found at once, so that the input can be freed. Inference rarely needs them."""
    if key is None:
        return to_nchw(_pool(calls.maximum, window, pad(window, to_hwnc(x), -np.inf))), x
    return _maxima_and_masks(window, x)


def _max_backward(window: Window, cache: Any, dout: Array) -> Grads:
    shape, masks = cache if isinstance(cache, tuple) else _maxima_and_masks(window, cache)[1]
    (dpadded,) = results(_winners(window, shape, dout.dtype)[1], to_hwnc(dout), *masks)
    return Grads(to_nchw(unpad(window, dpadded)))


def maximum(window: Window) -> Functions:
    """The substitute for `fnnet.ops.max_pool`."""
    return Functions(partial(_max_forward, window), partial(_max_backward, window), replayable=True)


def _average_forward(window: Window, params: Params, x: Array) -> tuple[Array, Shape]:
    padded = pad(window, to_hwnc(x))
    return to_nchw(_pool(np.add, window, padded) / (window.kernel[0] * window.kernel[1])), padded.shape


@lru_cache(maxsize=256)
def _spreading(window: Window, shape: Shape, dtype: np.dtype) -> Recording:
    """Adds each window's share to all of its pixels, across and then down."""
    recorder = Recorder(dtype, _shapes(window, shape)[1], shape)
    shares, dpadded = recorder.arguments
    for axis, wider in ((1, recorder.blank((len(shares), *shape[1:]))), (0, dpadded)):
        recorder.call(np.ndarray.fill, wider, 0)
        for tap in _taps(window, wider, axis):
            recorder.call(np.add, tap, shares, tap)
        shares = wider
    return recorder.finish()


def _average_backward(window: Window, shape: Shape, dout: Array) -> Grads:
    (dpadded,) = results(_spreading(window, shape, dout.dtype), to_hwnc(dout) / (window.kernel[0] * window.kernel[1]))
    return Grads(to_nchw(unpad(window, dpadded)))


def average(window: Window) -> Functions:
    """The substitute for `fnnet.ops.avg_pool`."""
    return Functions(partial(_average_forward, window), partial(_average_backward, window), replayable=True)


def _global_forward(params: Params, x: Array) -> tuple[Array, Shape]:
    return np.add.reduce(to_hwnc(x).reshape(-1, *x.shape[:2])) / (x.shape[2] * x.shape[3]), x.shape


def _global_backward(shape: Shape, dout: Array) -> Grads:
    pixels = shape[2] * shape[3]
    return Grads(to_nchw(repeated(dout / pixels, pixels, axis=0).reshape(*shape[2:], *dout.shape)))


GLOBAL_AVERAGE = Functions(_global_forward, _global_backward, replayable=True)
