"""The gradient check: backward against finite differences, along random directions.

For a random `dout`, the number f = sum(out * dout) has the gradients that `backward` claims. Its slope along a random
direction costs a few calls of `forward` at any size. Where f has a kink (a ReLU at zero, a tie in a pool) no slope is
right, so the check moves to a point nearby, where there is none.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fnnet.core.op import Op, Params
from fnnet.core.shapes import Array
from fnnet.keys import Key
from fnnet.keys import key as root_key
from fnnet.testing.inputs import example
from fnnet.trees import from_leaves, leaves

STEPS = (1e-5, 1e-6, 1e-7, 1e-8)
NUDGE = 1e-3
TRIES = 3
INPUT = "the input x"


def check_gradients(
    op: Op, x: Any, params: Params | None = None, *, key: Key | None = None, tolerance: float = 1e-5, seed: int = 0
) -> None:
    """Checks the gradient by `x` and by each parameter, in float64, and names those that are wrong.

    `x` is a batch, or the pair that a loss takes. A `key` checks the op in training.

    >>> import fnnet as fn
    >>> check_gradients(fn.max_pool(2), np.zeros((2, 1, 4, 4)))
    >>> wrong = fn.Op(lambda params, x: (x * x, x), lambda x, dout: fn.Grads(x * dout), kind="square")
    >>> check_gradients(wrong, np.ones((2, 3)))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: square: the gradient of the input x is wrong: ...
    """
    params, x = example(op, x, params, np.float64)
    first, rest = (x[0], x[1:]) if isinstance(x, tuple) else (x, None)
    generator = root_key(seed).derive("gradient check").generator()

    def forward(point: dict[str, Array]) -> tuple[Any, Any]:
        tree = from_leaves({name: value for name, value in point.items() if name != INPUT})
        return op.forward(tree, point[INPUT] if rest is None else (point[INPUT], *rest), key=key)

    given = {INPUT: first, **leaves(params)}
    faults: dict[str, str] = {}
    undecided = set(given)
    for _ in range(TRIES):
        point = {name: a + NUDGE * _size(a) * generator.standard_normal(a.shape) for name, a in given.items()}
        out, cache = forward(point)
        dout = generator.standard_normal(np.shape(out))
        claims = _claims(op, cache, dout, point, faults)
        undecided &= claims.keys()
        for name in (name for name in claims if name not in faults):
            direction = generator.standard_normal(point[name].shape) * _size(point[name])
            claimed = float(np.sum(claims[name] * direction))
            size = float(np.linalg.norm(claims[name] * direction))
            slope = _slope(lambda step: forward(point | {name: point[name] + step * direction})[0] * dout, tolerance)  # noqa: B023
            if slope is not None:
                undecided.discard(name)
                if not abs(slope[0] - claimed) <= tolerance * max(size, abs(slope[0])) + slope[1]:
                    faults[name] = (
                        f"along a random direction backward gives {claimed:.6g}, but the slope is {slope[0]:.6g}"
                    )
    faults = dict.fromkeys(sorted(undecided), "forward is not smooth, or not finite, anywhere near it") | faults
    if faults:
        raise AssertionError("\n".join(f"{op.kind}: the gradient of {n} is wrong: {why}" for n, why in faults.items()))


def _size(array: Array) -> float:
    return float(np.sqrt(np.mean(array * array))) or 1.0


def _claims(op: Op, cache: Any, dout: Array, point: dict[str, Array], faults: dict[str, str]) -> dict[str, Array]:
    """The gradients that backward gives. A missing one claims to be zero, unless it is a running statistic's."""
    grads, alone = op.backward(cache, dout), leaves(op.param_grads(cache, dout))
    claims = {INPUT: grads.x, **leaves(grads.params)}
    for name, claim in claims.items():
        if name not in point:
            faults[name] = "there is no such parameter"
        elif np.shape(claim) != point[name].shape:
            faults[name] = f"its shape is {np.shape(claim)}, not {point[name].shape}"
        elif name != INPUT and not (name in alone and np.allclose(alone[name], claim, 1e-9, 1e-12, equal_nan=True)):
            faults[name] = "param_grads and backward disagree"
    learned = {name: value for name, value in point.items() if not name.rpartition(".")[2].startswith("running_")}
    return {name: claims.get(name, np.zeros_like(value)) for name, value in learned.items()}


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
