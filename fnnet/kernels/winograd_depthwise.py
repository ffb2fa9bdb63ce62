"""Winograd's products for a depthwise convolution, where each output channel has one input channel to itself.

There is no sum over channels, so at each point the matrix product shrinks to an elementwise one. The transforms, which
are most of the work, stay matrix products.
"""

from collections.abc import Callable

import numpy as np

from fnnet.core import Array
from fnnet.kernels.products import column_sums, matmul_by_columns
from fnnet.kernels.recording import Recorder
from fnnet.kernels.sizes import Sizes, repeats


def multiplier(recorder: Recorder, sizes: Sizes, filters: Array, transform: Array) -> Callable[..., None]:
    """A function (values, out) that multiplies (points, tiles * N, C) values by the filters' values at the points."""
    evaluated = recorder.blank((len(transform), 1, sizes.channels))
    matmul_by_columns(recorder, transform, filters[:, 0].T, evaluated[:, 0])
    repeated = recorder.blank((len(transform), repeats(*sizes.shape[2:]), sizes.channels))
    recorder.call(np.copyto, repeated, evaluated)

    def multiply(values: Array, out: Array) -> None:
        runs = len(values), -1, repeated[0].size
        recorder.call(np.multiply, values.reshape(runs), repeated.reshape(runs), out.reshape(runs))

    return multiply


def filter_gradient(recorder: Recorder, dproducts: Array, inputs: Array) -> Array:
    """For each point and channel, the sum over tiles and samples of gradient times input."""
    recorder.call(np.multiply, dproducts, inputs, terms := recorder.blank(inputs.shape))
    column_sums(recorder, terms, dvalues := recorder.blank((len(inputs), inputs.shape[2])))
    return dvalues
