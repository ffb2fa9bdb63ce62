"""The substitute for `fnnet.ops.conv2d`, which chooses among the kernels.

The shapes alone decide, so the choice is the same on every machine. `direct` and `winograd` first reorder or transform
the weights. When there are only a few windows, that would cost more than the convolution, and `few_windows` does the
forward pass instead. `depthwise` is for filters that see one channel each, and `dilated` wraps any of these.
"""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Literal, NamedTuple

import numpy as np

from fnnet.core import Array, Functions, Grads, Params, Shape, Window
from fnnet.core.checks import require
from fnnet.kernels import depthwise, dilated, direct, few_windows, patches, winograd, winograd_plan
from fnnet.kernels.groups import bundle_size, bundled, unbundled
from fnnet.kernels.layout import in_c_order, in_order, to_hwnc, to_nchw
from fnnet.kernels.recording import Recording, results
from fnnet.kernels.sizes import Sizes

Algorithm = Literal["auto", "direct", "winograd"]
KERNELS = {"depthwise": depthwise, "direct": direct, "winograd": winograd}


class Plan(NamedTuple):
    """How a convolution of given shapes is computed. `small` is the recording of `few_windows`, where that suits."""

    algorithm: str
    sizes: Sizes
    small: Recording | None


@lru_cache(maxsize=256)
def plan(
    window: Window, groups: int, algorithm: Algorithm, channels: int, has_bias: bool, shape: Shape, dtype: np.dtype
) -> Plan:
    """The kernel of lower estimated cost. A picture's few channels go to `direct`, which alone reads them quickly."""
    batch, inputs, height, width = shape
    shapes = (height, width, batch, inputs), (*window.positions(height, width), batch, channels)
    sizes = Sizes(window, *shapes, channels, groups, inputs // groups, has_bias)
    if algorithm == "auto" and depthwise.suits(sizes):
        return Plan("depthwise", sizes, None)
    if sizes.is_depthwise and algorithm != "direct" and winograd_plan.fits(window):
        return Plan("winograd", sizes, None)
    bundles = groups // bundle_size(groups, inputs // groups)
    sizes = sizes._replace(groups=bundles, depth=inputs // bundles)
    if algorithm != "auto":
        return Plan(algorithm, sizes, None)
    pays = inputs > 4 and winograd_plan.fits(window) and winograd_plan.cost(sizes) < direct.cost(sizes)
    is_small = (
        groups == 1 and few_windows.suits(sizes) and not (pays and winograd_plan.cost(sizes) < few_windows.cost(sizes))
    )
    return Plan("winograd" if pays else "direct", sizes, few_windows.recording(sizes, dtype) if is_small else None)


@dataclass(slots=True)
class Cache:
    algorithm: str
    sizes: Sizes
    params: Params
    maps: Array
    filters: Array | None  # None after `few_windows`, which does not arrange the maps for the kernel either


def _arranged(algorithm: str, sizes: Sizes, params: Params, maps: Array) -> Cache:
    maps = patches.arranged(sizes, maps) if algorithm == "direct" else in_order(maps)
    return Cache(algorithm, sizes, params, maps, bundled(sizes, params["weight"]))


def _forward(window: Window, groups: int, algorithm: Algorithm, params: Params, x: Array) -> tuple[Array, Cache]:
    weight, bias, maps = params["weight"], params.get("bias"), x.transpose(2, 3, 0, 1)
    chosen, sizes, small = plan(window, groups, algorithm, len(weight), bias is not None, x.shape, x.dtype)
    bias = None if bias is None else in_c_order(bias)
    if small:
        (out,) = results(small, in_c_order(maps), bundled(sizes, weight), bias)
        return to_nchw(out), Cache(chosen, sizes, params, maps, None)
    cache = _arranged(chosen, sizes, params, maps)
    out, cache.maps = KERNELS[chosen].forward(sizes, cache.filters, bias, cache.maps)
    return to_nchw(out), cache


def _backward(cache: Cache, dout: Array, needs_dx: bool = True) -> Grads:
    algorithm, sizes, params = cache.algorithm, cache.sizes, cache.params
    cache = _arranged(algorithm, sizes, params, cache.maps) if cache.filters is None else cache
    dmaps, dfilters, dbias = KERNELS[algorithm].backward(sizes, cache.filters, cache.maps, to_hwnc(dout), needs_dx)
    dweight = unbundled(sizes, dfilters, params["weight"].shape)
    return Grads(to_nchw(dmaps), {"weight": dweight, "bias": dbias} if "bias" in params else {"weight": dweight})


def _param_grads(cache: Cache, dout: Array) -> Params:
    return _backward(cache, dout, needs_dx=False).params


def functions(window: Window, groups: int, algorithm: Algorithm) -> Functions:
    """The substitute for a convolution with these settings."""
    limits = f"dilation 1, and a kernel of 1 to {winograd_plan.LONGEST_KERNEL} times the stride"
    require(algorithm != "winograd" or winograd_plan.fits(window), f'algorithm="winograd" needs {limits}')
    if algorithm == "auto" and dilated.suits(window):
        return dilated.around(window, functions(dilated.undilated(window), groups, algorithm))
    return Functions(partial(_forward, window, groups, algorithm), _backward, _param_grads, replayable=True)
