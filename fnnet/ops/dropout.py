"""Dropout: in training, each value is set to zero with probability `rate`.

That lowers the expected value by keep = 1 - rate, and something must make up for it. AlexNet multiplies by keep at
inference. Inverted dropout divides by keep in training instead, and leaves inference alone.
"""

from functools import partial

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor
from fnnet.core.checks import fraction
from fnnet.kernels.recording import replayable
from fnnet.keys import Key


def forward(
    rate: float, inverted: bool, params: Params, x: Array, *, key: Key | None = None
) -> tuple[Array, Array | float]:
    """Any shape. A key means training."""
    keep = 1.0 - rate
    if key is None or rate == 0:
        return (x, 1.0) if inverted else (x * keep, keep)
    mask = key.generator().random(x.shape, np.float32) >= rate
    factor = mask * x.dtype.type(1 / keep) if inverted else mask
    return x * factor, factor


def backward(factor: Array | float, dout: Array) -> Grads:
    """Each value was multiplied by a factor, so its gradient is too."""
    return Grads(dout * factor)


@constructor
def dropout(rate: float, *, inverted: bool = True) -> Op:
    """Drops the share `rate` of the values. `inverted=False` is AlexNet's form."""
    fraction(rate=rate)
    pair = partial(forward, rate, inverted), backward
    return Op(*pair, fast=replayable(*pair))
