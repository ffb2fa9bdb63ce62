"""ReLU and hard swish, in few passes.

NumPy uses vectors for `clip`, but not for `maximum` with a scalar, so that is how ReLU is written here. Its output is
positive exactly where its input is, so the output serves as the cache, and the input's memory is freed.
"""

import numpy as np

from fnnet.core import Array, Functions, Grads, Params

SMALL = 3000  # for fewer values than this, calling `clip` takes longer than it saves


def _relu_forward(params: Params, x: Array) -> tuple[Array, Array]:
    out = np.maximum(x, 0.0) if x.size < SMALL else x.clip(0.0, np.inf)
    return out, out


def _relu_backward(out: Array, dout: Array) -> Grads:
    return Grads(dout * (out > 0))


def _hard_swish_forward(params: Params, x: Array) -> tuple[Array, Array]:
    """x * (clip(x, -3, 3) + 3) / 6."""
    out = x.clip(-3.0, 3.0)
    out += 3.0
    out *= 1 / 6
    out *= x
    return out, x


def _hard_swish_backward(x: Array, dout: Array) -> Grads:
    """With c = clip(x, -3, 3), the slope is c / 3 + 1 / 2 inside. At the ends it is that less trunc(c / 3) / 2."""
    dx = x.clip(-3.0, 3.0)
    dx /= 3.0
    ends = np.trunc(dx)
    ends -= 1.0
    ends *= 0.5
    dx -= ends
    dx *= dout
    return Grads(dx)


RELU = Functions(_relu_forward, _relu_backward, replayable=True)
HARD_SWISH = Functions(_hard_swish_forward, _hard_swish_backward, replayable=True)
