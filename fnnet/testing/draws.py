"""Compares two random ops by their statistics over many keys, since two right dropouts need not draw the same masks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fnnet.core import Array, Op, Params, arrays
from fnnet.keys import key
from fnnet.testing.inputs import copied

KEYS = 500
STANDARD_ERRORS = 6  # chance alone almost never parts two means by so many
MEASURES = ("the mean of |out|", "the mean of out²", "a weighted mean of out")


def _outputs(op: Op, params: Params, x: Any, keys: int) -> Iterator[Array]:
    for number in range(keys):
        out = op.forward(copied(params), copied(x), key=key(0).derive(number))[0]
        yield np.concatenate([np.ravel(array) for array in arrays(out)])


def draws_otherwise(op: Op, reference: Op, params: Params, x: Any) -> bool:
    """Whether the reference is random, and the op gives other values for the same keys."""
    right = np.array([*_outputs(reference, params, x, 8)])
    if (right == right[0]).all():
        return False
    own = np.array([*_outputs(op, params, x, 8)])
    return own.shape == right.shape and not np.allclose(own, right)


def _measured(out: Array) -> list[float]:
    return [np.mean(abs(out)), np.mean(out**2), np.mean(out * np.cos(np.arange(out.size)))]


def compare_draws(op: Op, reference: Op, params: Params, x: Any) -> None:
    """Each measure must have the reference's average and variance, up to chance."""
    own, right = (np.array([*map(_measured, _outputs(one, params, x, KEYS))]).T for one in (op, reference))
    if (own == own[:, :1]).all():
        raise AssertionError(f"{op.kind}: out is the same for every key, but the reference's is random")
    squares = [(values - values.mean(axis=1, keepdims=True)) ** 2 for values in (own, right)]
    for what, pair in (("an average", (own, right)), ("a variance", squares)):
        for name, a, b in zip(MEASURES, *pair, strict=True):
            allowed = STANDARD_ERRORS * np.sqrt((a.var() + b.var()) / KEYS) + 1e-9 * (abs(b.mean()) + right[1].mean())
            if not abs(a.mean() - b.mean()) <= allowed:
                found = f"{name} has {what} of {a.mean():.3g}, and the reference's has {b.mean():.3g}"
                raise AssertionError(f"{op.kind}: out differs from the reference: over {KEYS} keys, {found}")
