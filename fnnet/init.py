"""Initialisers: (key, shape, fan_in, fan_out) -> float32 weights.

All three scale the same normal draw, so models that differ only in their initialiser start in the same direction.
"""

from collections.abc import Callable

import numpy as np

from fnnet.core import Array, Shape
from fnnet.core.checks import checked
from fnnet.keys import Key

Initializer = Callable[[Key, Shape, int, int], Array]


@checked
def gaussian(key: Key, shape: Shape, fan_in: int, fan_out: int, deviation: float = 0.01) -> Array:
    """AlexNet's: normal with deviation 0.01, whatever the layer's size."""
    return key.generator().standard_normal(shape, np.float32) * float(deviation)


@checked
def he(key: Key, shape: Shape, fan_in: int, fan_out: int) -> Array:
    """Normal with variance 2 / fan_in, which keeps the signal's size through ReLUs."""
    return gaussian(key, shape, fan_in, fan_out, (2 / fan_in) ** 0.5)


@checked
def xavier(key: Key, shape: Shape, fan_in: int, fan_out: int) -> Array:
    """Normal with variance 2 / (fan_in + fan_out), made for tanh."""
    return gaussian(key, shape, fan_in, fan_out, (2 / (fan_in + fan_out)) ** 0.5)
