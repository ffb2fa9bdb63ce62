"""Transposed convolution as an ordinary one, on the convolution's own kernels.

With a stride of 2, the even rows of the output see only the even rows of the kernel, and the odd rows only the odd
ones. So each phase, or place within a stride × stride cell of the output, is a convolution of the input with a small
kernel of its own. One convolution computes all phases as its channels, and these are then interleaved. No zeros are
put between the input's pixels, and each direction is a single call of the same direction of the convolution.
"""

from functools import partial
from typing import Any, NamedTuple

from fnnet.core import Array, Functions, Grads, Pair, Params, Shape, Window
from fnnet.kernels import convolution
from fnnet.kernels.layout import in_c_order, repeated, to_hwnc, to_nchw, zeros


class _Phases(NamedTuple):
    kernel: Pair
    stride: Pair
    taps: Pair  # the size of each phase's kernel
    margins: tuple[Pair, Pair]  # along each axis, the interleaved pixels before and after the output
    convolve: Functions


class _Cache(NamedTuple):
    inner: Any
    cells: Shape  # (H, W, N, stride, stride, O)


def _along_axis(kernel: int, stride: int, padding: int, extra: int) -> tuple[int, int, Pair]:
    """The phases' kernel, padding and margins. Whole cells that would be cut off are not computed."""
    end = kernel - padding + extra  # where the output ends, counted from the start of the last window
    taps = -(-max(kernel, end) // stride)
    before, after = padding, taps * stride - end
    skipped = min(taps - 1, before // stride, after // stride)
    return taps, taps - 1 - skipped, (before - skipped * stride, after - skipped * stride)


def _to_phases(phases: _Phases, weight: Array) -> Array:
    """(C, O, kh, kw) -> (stride * stride * O, C, taps, taps), with the taps in reverse."""
    (rows, columns), (down, across) = phases.taps, phases.stride
    whole = zeros((*weight.shape[:2], rows * down, columns * across), weight.dtype)
    whole[:, :, : phases.kernel[0], : phases.kernel[1]] = weight
    split = whole.reshape(*weight.shape[:2], rows, down, columns, across)[:, :, ::-1, :, ::-1]
    return split.transpose(3, 5, 1, 0, 2, 4).reshape(-1, len(weight), rows, columns)


def _from_phases(phases: _Phases, grads: Params) -> Params:
    """The gradients of the phases' params, as those of the op's own."""
    (rows, columns), (down, across) = phases.taps, phases.stride
    split = grads["weight"].reshape(down, across, -1, *grads["weight"].shape[1:])[..., ::-1, ::-1]
    whole = split.transpose(3, 2, 4, 0, 5, 1).reshape(split.shape[3], -1, rows * down, columns * across)
    dbias = {"bias": grads["bias"].reshape(down * across, -1).sum(axis=0)} if "bias" in grads else {}
    return {"weight": in_c_order(whole[:, :, : phases.kernel[0], : phases.kernel[1]]), **dbias}


def _inside(phases: _Phases) -> tuple[slice, ...]:
    return tuple(slice(before, -after or None) for before, after in phases.margins)


def _forward(phases: _Phases, params: Params, x: Array) -> tuple[Array, _Cache]:
    down, across = phases.stride
    bias = {"bias": repeated(params["bias"], down * across, axis=0).reshape(-1)} if "bias" in params else {}
    out, inner = phases.convolve.forward({"weight": _to_phases(phases, params["weight"]), **bias}, x)
    height, width = out.shape[2:]
    cells = to_hwnc(out).reshape(height, width, len(x), down, across, -1)
    maps = cells.transpose(0, 3, 1, 4, 2, 5).reshape(height * down, width * across, len(x), -1)
    return to_nchw(maps[_inside(phases)]), _Cache(inner, cells.shape)


def _by_phase(phases: _Phases, cells: Shape, dout: Array) -> Array:
    """The gradient by the output -> that by the convolution's output."""
    height, width, batch, down, across, channels = cells
    dmaps = dout.transpose(2, 3, 0, 1)
    if phases.margins != ((0, 0), (0, 0)):
        dmaps = zeros((height * down, width * across, batch, channels), dout.dtype)
        dmaps[_inside(phases)] = dout.transpose(2, 3, 0, 1)
    dcells = dmaps.reshape(height, down, width, across, batch, channels).transpose(0, 2, 4, 1, 3, 5)
    return to_nchw(dcells.reshape(height, width, batch, -1))


def _backward(phases: _Phases, cache: _Cache, dout: Array) -> Grads:
    dx, grads = phases.convolve.backward(cache.inner, _by_phase(phases, cache.cells, dout))
    return Grads(dx, _from_phases(phases, grads))


def _param_grads(phases: _Phases, cache: _Cache, dout: Array) -> Params:
    param_grads: Any = phases.convolve.param_grads
    return _from_phases(phases, param_grads(cache.inner, _by_phase(phases, cache.cells, dout)))


def functions(window: Window, extra: Pair) -> Functions:
    """The substitute for `fnnet.ops.conv_transpose2d`."""
    taps, padding, margins = zip(*map(_along_axis, window.kernel, window.stride, window.padding, extra), strict=True)
    convolve = convolution.functions(Window(taps, padding=padding), 1, "auto")
    phases = _Phases(window.kernel, window.stride, taps, margins, convolve)
    forward, backward, param_grads = (partial(function, phases) for function in (_forward, _backward, _param_grads))
    return Functions(forward, backward, param_grads, replayable=True)
