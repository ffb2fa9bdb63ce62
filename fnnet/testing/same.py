"""The check that two ops are the same function, forward and backward."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fnnet.core import LayerError, Op, Params, map_arrays
from fnnet.core.checks import checked
from fnnet.keys import Key
from fnnet.keys import key as root_key
from fnnet.testing.draws import compare_draws, draws_otherwise
from fnnet.testing.gradients import check_gradients
from fnnet.testing.inputs import copied, example, graded, is_loss, modes, named_arrays, random_like, with_ties


@checked
def check_same(
    op: Op, reference: Op, x: Any, params: Mapping | None = None, *, key: Key | None = None, tolerance: float = 1e-7
) -> None:
    """Checks in float64 that `op` gives the reference's output and gradients, on the reference's params.

    A single layer is also checked on an input full of ties. Where the reference is random, `op` may draw other numbers
    with the same statistics, unless you give a `key`.

    >>> import fnnet as fn
    >>> x = np.arange(-8.0, 8.0).reshape(1, 1, 4, 4)
    >>> check_same(fn.max_pool(2), fn.plain(fn.max_pool(2)), x)
    >>> check_same(fn.leaky_relu(0.5), fn.relu(), x)
    Traceback (most recent call last):
    AssertionError: leaky_relu: out differs from the reference: at (0, 0, 0, 0) it is -4, and should be 0
    """
    with graded():
        params, x = example(reference, x, params, np.float64)
    tie = partial(with_ties, generator=root_key(0).generator())
    tied = (tie(x[0]), x[1]) if is_loss(reference, x) else map_arrays(tie, x)
    for mode, note in modes(reference if reference.takes_key else op, key):
        if mode and not key and draws_otherwise(op, reference, params, x):
            with graded(note):
                compare_draws(op, reference, params, x)
            check_gradients(op, x, params)
            continue
        with graded(note):
            _compare_ops(op, reference, params, x, mode, tolerance)
        if not reference.children:  # after a first layer, rounding decides which values still tie
            with graded(f" (where values tie){note}"):
                _compare_ops(op, reference, params, tied, mode, tolerance)


def _compare_ops(op: Op, reference: Op, params: Params, x: Any, key: Key | None, tolerance: float) -> None:
    out, cache = reference.forward(params, x, key=key)
    try:
        own_out, own_cache = op.forward(copied(params), copied(x), key=key)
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
            values = f"{f'at {place} ' * bool(place)}it is {own[place]:.9g}, and should be {right[place]:.9g}"
            if np.allclose(own, (factor := own[place] / right[place]) * right, 0, allowed):
                values += f"; all of it is {factor:.6g} times what it should be"
            raise AssertionError(f"{op.kind}: {name} differs from the reference: {values}")
