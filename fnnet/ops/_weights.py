"""What the convolutions and the affine layer share: a weight, and maybe a bias for each of their `outputs`."""

from collections.abc import Callable

import numpy as np

from fnnet.core import Array, Params, Shape
from fnnet.core.checks import expect_params


def expect_weights(weight_shape: Callable[[Shape], Shape], outputs: int, bias: float, params: Params, x: Array) -> None:
    """The weight has the shape that a sample of `x` calls for."""
    weight = weight_shape(x.shape[1:])
    expect_params(params, {"weight": weight} if bias is False else {"weight": weight, "bias": (outputs,)}, x)


def first_params(weight: Array, outputs: int, bias: bool | float, dtype: np.dtype) -> Params:
    """False is no bias, True is one that starts at zero, and a number is one that starts at that number."""
    params = {"weight": weight.astype(dtype, copy=False)}
    return params if bias is False else params | {"bias": np.full(outputs, 0 if bias is True else bias, dtype)}
