"""The bias of a convolution or an affine layer."""

import numpy as np

from fnnet.core import Params


def first_bias(bias: bool | float, size: int, dtype: np.dtype) -> Params:
    """False is no bias, True is one that starts at zero, and a number is one that starts at that number."""
    return {} if bias is False else {"bias": np.full(size, 0 if bias is True else bias, dtype)}
