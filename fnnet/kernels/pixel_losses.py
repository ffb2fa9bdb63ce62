"""A loss with a label for each pixel, on logits in C order.

The kernels store the few classes of a pixel side by side, and NumPy sums over so short a run very slowly. In C order
each class is a whole map, so the same definition runs on long runs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fnnet.core.op import Functions, Params


def _forward(definition: Callable, params: Params, x: tuple[Any, Any]) -> Any:
    return definition(params, (np.ascontiguousarray(x[0]), x[1]))


def in_c_order(forward: Callable, backward: Callable) -> Functions:
    """The substitute for a loss with this definition."""
    return Functions(partial(_forward, forward), backward)
