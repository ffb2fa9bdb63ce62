"""The gradient check: backward against finite differences, along random directions.

For a random `dout`, the number f = sum(out * dout) has the gradients that `backward` claims. Its slope along a random
direction costs a few calls of `forward` at any size. Where f has a kink, such as a ReLU at zero, no slope is right, so
the check moves to a point nearby. Ties get a check of their own: while tied values move together they stay tied, and
along such a direction there is a right slope.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fnnet.core import Array, Op, arrays, map_arrays
from fnnet.core.checks import checked
from fnnet.keys import Key
from fnnet.keys import key as root_key
from fnnet.testing.inputs import example, graded, is_loss, modes, named_arrays, random_like, with_ties
from fnnet.trees import from_leaves, leaves

STEPS = (1e-5, 1e-6, 1e-7, 1e-8)
NUDGE = 1e-3
TRIES = 3
INPUT = "the input x"
Point = dict[str, Array]  # the inputs and the params, by name


@checked
def check_gradients(
    op: Op, x: Any, params: Mapping | None = None, *, key: Key | None = None, tolerance: float = 1e-5, seed: int = 0
) -> None:
    """Checks the gradient by `x` and by each parameter, in float64, and names those that are wrong.

    `x` is a batch, a tuple of batches, or the pair that a loss takes. An op that takes a key is checked in training,
    with `key` if you give one, and at inference.

    >>> import fnnet as fn
    >>> check_gradients(fn.max_pool(2), np.zeros((2, 1, 4, 4)))
    >>> wrong = fn.Op(lambda params, x: (x * x, x), lambda x, dout: fn.Grads(x * dout), kind="square")
    >>> check_gradients(wrong, np.ones((2, 3)))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: square: the gradient of the input x is wrong: ...
    """
    with graded():
        params, x = example(op, x, params, np.float64)
    for mode, note in modes(op, key):
        with graded(note):
            faults = _faults(op, x, params, mode, tolerance, root_key(seed).derive("gradient check").generator())
            if faults:
                raise AssertionError(
                    "\n".join(f"{op.kind}: the gradient of {n} is wrong: {why}" for n, why in faults.items())
                )


def _faults(op: Op, x: Any, params: Mapping, key: Key | None, tolerance: float, generator: Any) -> dict[str, str]:
    varied, targets = (x[0], x[1:]) if is_loss(op, x) else (x, None)
    inputs, faults, decided = named_arrays(varied, INPUT), dict[str, str](), set[str]()

    def forward(point: Point) -> tuple[Any, Any]:
        values = map(point.get, inputs)
        moved, tree = map_arrays(lambda _: next(values), varied), from_leaves({p: point[p] for p in leaves(params)})
        return op.forward(tree, moved if targets is None else (moved, *targets), key=key)

    def compare(point: Point, directions: Point, place: str) -> Point:
        out, cache = forward(point)
        dout = random_like(out, generator)
        claims = _claims(op, cache, dout, faults)
        for name in (name for name in claims if name in directions and name not in faults):

            def terms(step: float, name: str = name) -> Array:
                moved = forward(point | {name: point[name] + step * directions[name]})[0]
                return np.concatenate([np.ravel(a * d) for a, d in zip(arrays(moved), arrays(dout), strict=True)])

            changes = claims[name] * directions[name]
            if (found := _slope(terms, tolerance)) and (np.isfinite(changes).all() or not place):
                (slope, rounding), claimed = found, float(changes.sum())
                decided.update([] if place else [name])
                if not abs(slope - claimed) <= tolerance * max(float(np.linalg.norm(changes)), abs(slope)) + rounding:
                    faults[name] = (
                        f"{place or 'along a random direction'} backward gives {claimed:.6g}, not {slope:.6g}"
                    )
        return claims

    given = {name: array for name, array in (inputs | leaves(params)).items() if array.dtype.kind == "f"}
    for _ in range(TRIES):
        point = inputs | leaves(params) | {name: a + NUDGE * _noise(a, generator) for name, a in given.items()}
        claims = compare(point, {name: _noise(point[name], generator) for name in given}, "")
        ties = {name: _tied(point[name], generator) for name in inputs if name in given}
        compare(
            point | {n: tie[0] for n, tie in ties.items()}, {n: tie[1] for n, tie in ties.items()}, "where values tie,"
        )
    undecided = [name for name in claims if name in given and name not in decided]
    return dict.fromkeys(undecided, "forward is not smooth, or not finite, anywhere near it") | faults


def _noise(array: Array, generator: np.random.Generator) -> Array:
    """Random values of the array's shape, and of about its size."""
    return generator.standard_normal(array.shape) * (float(np.sqrt(np.mean(array * array))) or 1.0)


def _tied(array: Array, generator: np.random.Generator) -> tuple[Array, Array]:
    """An array of only two of these values, and a direction in which equal values move together."""
    tied = with_ties(array, generator)
    levels, which = np.unique(tied, return_inverse=True)
    return tied, _noise(levels, generator)[which].reshape(tied.shape)


def _claims(op: Op, cache: Any, dout: Any, faults: dict[str, str]) -> Point:
    """The gradients that backward gives."""
    (dx, dparams), alone = op.backward(cache, dout), leaves(op.param_grads(cache, dout))
    for name, claim in leaves(dparams).items():
        if not (name in alone and np.allclose(alone[name], claim, 1e-9, 1e-12, equal_nan=True)):
            faults[name] = "param_grads and backward disagree"
    return named_arrays(dx, INPUT) | leaves(dparams)


def _slope(terms: Callable[[float], Array], tolerance: float) -> tuple[float, float] | None:
    """The slope of sum(terms) at 0 and a bound on its rounding, from the longest step that crosses no kink.

    Without a kink, differences over a step and over twice that step agree, to the left and to the right.
    """
    centre = terms(0)
    for step in STEPS:
        left2, left, right, right2 = (float(np.sum(terms(n * step) - centre)) for n in (-2, -1, 1, 2))
        slope, rounding = (right - left) / (2 * step), 1e-14 * float(np.linalg.norm(np.ravel(centre))) / step
        odd, even = (right2 - left2) / 2 - (right - left), (right2 + left2) / 4 - (right + left)
        if (abs(odd) + abs(even)) / step <= tolerance * abs(slope) / 10 + rounding:
            return slope, 10 * rounding
    return None
