"""Learning rates as functions of the step, which counts from 0; and rules that read the history of a run."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from fnnet.core.checks import at_least, checked, fraction, require
from fnnet.metrics import Epoch

Schedule = Callable[[int], float]


def _step(lr: float, every: int, factor: float, step: int) -> float:
    return lr * factor ** (step // every)


@checked
def step(lr: float, every: int, factor: float = 0.1) -> Schedule:
    """The rate is multiplied by `factor` after each `every` steps."""
    at_least(0, lr=lr, factor=factor)
    at_least(1, every=every)
    return partial(_step, lr, every, factor)


@checked
def exponential(lr: float, factor: float) -> Schedule:
    """The rate is multiplied by `factor` after each step."""
    return step(lr, 1, factor)


def _ease(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * min(1, share))) / 2


def _cosine(lr: float, steps: int, step: int) -> float:
    return _ease(lr, 0, step / steps)


@checked
def cosine(lr: float, steps: int) -> Schedule:
    """Half a cosine wave, from `lr` down to zero at `steps`."""
    at_least(0, lr=lr)
    at_least(1, steps=steps)
    return partial(_cosine, lr, steps)


def _linear(lr: float, steps: int, warmup: int, step: int) -> float:
    return lr * ((step + 1) / warmup if step < warmup else max(0, steps - step) / (steps - warmup))


@checked
def linear(lr: float, steps: int, warmup: int = 0) -> Schedule:
    """Up to `lr` over the first `warmup` steps, then straight down to zero at `steps`.

    >>> [linear(1.0, 6, warmup=2)(step) for step in range(7)]
    [0.5, 1.0, 1.0, 0.75, 0.5, 0.25, 0.0]
    """
    at_least(0, lr=lr, warmup=warmup)
    require(warmup < steps, f"steps must be more than warmup, got {steps} and {warmup}")
    return partial(_linear, lr, steps, warmup)


def _one_cycle(lr: float, steps: int, rise: float, step: int) -> float:
    peak = rise * steps - 1
    if step < peak:
        return _ease(lr / 25, lr, step / peak)
    return _ease(lr, lr / 25e4, (step - peak) / (steps - 1 - peak))


@checked
def one_cycle(lr: float, steps: int, rise: float = 0.3) -> Schedule:
    """From lr / 25 up to `lr` over the share `rise` of the steps, then down to almost nothing, as in PyTorch."""
    at_least(0, lr=lr)
    at_least(1, steps=steps)
    fraction(rise=rise)
    return partial(_one_cycle, lr, steps, rise)


def _waits(history: Sequence[Epoch]) -> list[int]:
    """After each epoch, how many epochs have passed since the best so far."""
    errors = [epoch.score for epoch in history if epoch.score is not None]
    best, wait, waits = math.inf, 0, []
    for error in errors:
        best, wait = (error, 0) if error < best else (best, wait + 1)
        waits.append(wait)
    return waits


@checked
def cuts(history: Sequence[Epoch], patience: int = 2, most: int = 3) -> int:
    """AlexNet's plateau rule: how often the rate has been cut tenfold.

    It is cut after each `patience` epochs in a row without a new lowest `Epoch.score`, and `most` times at most.
    """
    at_least(1, patience=patience)
    return min(most, sum(wait > 0 and wait % patience == 0 for wait in _waits(history)))


@checked
def stalled(history: Sequence[Epoch], patience: int) -> bool:
    """Early stopping: whether the last `patience` epochs have all failed to lower `Epoch.score`."""
    at_least(1, patience=patience)
    return any(wait >= patience for wait in _waits(history)[-1:])
