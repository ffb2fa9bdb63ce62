"""The check that two ops are the same function, forward and backward."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fnnet.core import LayerError, Op
from fnnet.core.checks import checked
from fnnet.keys import Key
from fnnet.keys import key as root_key
from fnnet.testing.inputs import copied, example, graded, modes, named_arrays, random_like


@checked
def check_same(
    op: Op, reference: Op, x: Any, params: Mapping | None = None, *, key: Key | None = None, tolerance: float = 1e-7
) -> None:
    """Checks in float64 that `op` gives the reference's output and gradients, on the reference's params.

    >>> import fnnet as fn
    >>> x = np.arange(-8.0, 8.0).reshape(1, 1, 4, 4)
    >>> check_same(fn.max_pool(2), fn.plain(fn.max_pool(2)), x)
    >>> check_same(fn.leaky_relu(0.5), fn.relu(), x)
    Traceback (most recent call last):
    AssertionError: leaky_relu: out differs from the reference: at (0, 0, 0, 0) it is -4, and should be 0
    """
    with graded():
        params, x = example(reference, x, params, np.float64)
    for mode, note in modes(reference if reference.takes_key else op, key):
        with graded(note):
            out, cache = reference.forward(params, x, key=mode)
            try:
                own_out, own_cache = op.forward(copied(params), copied(x), key=mode)
            except LayerError as error:
                raise AssertionError(f"{error}; the reference takes these params and this input") from None
            _compare(op, named_arrays(own_out, "out"), named_arrays(out, "out"), tolerance)
            dout = random_like(out, root_key(0).generator())
            (dx, dparams), (own_dx, own_dparams) = reference.backward(cache, dout), op.backward(own_cache, copied(dout))
            _compare(op, named_arrays(own_dx, "dx"), named_arrays(dx, "dx"), tolerance)
            for own in (own_dparams, op.param_grads(own_cache, copied(dout))):
                _compare(op, named_arrays(own, "dparams"), named_arrays(dparams, "dparams"), tolerance)


def _compare(op: Op, actual: dict[str, Any], expected: dict[str, Any], tolerance: float) -> None:
    largest = max((np.nanmax(np.abs(array)) for array in expected.values()), default=0)
    for name in expected | actual:
        own, right = actual.get(name), expected.get(name)
        shapes = ["missing" if array is None else f"of shape {array.shape}" for array in (own, right)]
        if own is None or right is None or own.shape != right.shape:
            raise AssertionError(f"{op.kind}: {name} is {shapes[0]}, but the reference's is {shapes[1]}")
        allowed = tolerance * max(np.nanmax(np.abs(right)), 1e-4 * largest)  # a zero is known only up to rounding
        if not (is_close := np.isclose(own, right, 0, allowed, equal_nan=True)).all():
            place = tuple(map(int, np.unravel_index(np.argmin(is_close), right.shape)))
            values = f"it is {own[place]:.9g}, and should be {right[place]:.9g}"
            raise AssertionError(
                f"{op.kind}: {name} differs from the reference: {f'at {place} ' * bool(place)}{values}"
            )
