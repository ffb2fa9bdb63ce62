"""ReLU and hard swish, in few passes.

NumPy uses vectors for `clip`, but not for `maximum` with a scalar, so that is how ReLU is written here. Its output is
positive exactly where its input is, so the output serves as the cache, and the input's memory is freed.
"""

from collections.abc import Callable

import numpy as np

from fnnet.core import Array, Functions, Grads, Params
from fnnet.execution.threads import available, run_phases
from fnnet.kernels.sizes import bands

SMALL = 3000  # for fewer values than this, calling `clip` takes longer than it saves
WORTH_THREADS = 1 << 20


def _elementwise(function: Callable[..., Array], x: Array, *more: Array) -> Array:
    """`function(x, *more, out)`. Large arrays that lie alike in memory are shared among the idle threads."""
    if x.size <= WORTH_THREADS or (threads := available()) == 1:
        return function(x, *more, None)
    out = np.empty_like(x)
    if any(array.strides != out.strides for array in (x, *more)):
        return function(x, *more, out)
    flat = [array.ravel("K") for array in (x, *more, out)]
    run_phases(lambda part: function(*[array[part] for array in flat]), [bands(x.size, -(-x.size // threads))])
    return out


def _relu(x: Array, out: Array | None) -> Array:
    return x.clip(0.0, np.inf, out)


def _relu_forward(params: Params, x: Array) -> tuple[Array, Array]:
    out = np.maximum(x, 0.0) if x.size < SMALL else _elementwise(_relu, x)
    return out, out


def _relu_gradient(x: Array, dout: Array, out: Array | None) -> Array:
    return np.multiply(dout, x > 0, out)


def _relu_backward(x: Array, dout: Array) -> Grads:
    return Grads(_elementwise(_relu_gradient, x, dout))


def _hard_swish(x: Array, out: Array | None) -> Array:
    """x * (clip(x, -3, 3) + 3) / 6."""
    out = x.clip(-3.0, 3.0, out)
    out += 3.0
    out *= 1 / 6
    out *= x
    return out


def _hard_swish_gradient(x: Array, dout: Array, out: Array | None) -> Array:
    """With c = clip(x, -3, 3), the slope is c / 3 + 1 / 2 inside. At the ends it is that less trunc(c / 3) / 2."""
    out = x.clip(-3.0, 3.0, out)
    out /= 3.0
    ends = np.trunc(out)
    ends -= 1.0
    ends *= 0.5
    out -= ends
    out *= dout
    return out


def _hard_swish_forward(params: Params, x: Array) -> tuple[Array, Array]:
    return _elementwise(_hard_swish, x), x


def _hard_swish_backward(x: Array, dout: Array) -> Grads:
    return Grads(_elementwise(_hard_swish_gradient, x, dout))


RELU = Functions(_relu_forward, _relu_backward)
HARD_SWISH = Functions(_hard_swish_forward, _hard_swish_backward)
