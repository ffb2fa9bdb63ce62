"""From the runs of a study to its table: means, spreads and paired differences."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

MEASURES = {"train_error": "training error", "validation_error": "validation error", "gap": "gap"}
LEARNED = 0.9  # a run has learned something if its validation error is below this share of the error of guessing
Runs = Sequence[dict[str, Any]]


def t_quantile(degrees: int) -> float:
    """Student's t for a 95% interval."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))


def paired(differences: Sequence[float]) -> dict[str, Any] | None:
    """The mean and its 95% interval. The difference is `within_noise` if that includes zero."""
    if len(differences) < 2:
        return None
    mean = float(np.mean(differences))
    reach = t_quantile(len(differences) - 1) * float(np.std(differences, ddof=1) / np.sqrt(len(differences)))
    return {"mean": mean, "low": mean - reach, "high": mean + reach, "within_noise": abs(mean) <= reach}


def has_learned(run: dict[str, Any], chance: float) -> bool:
    """Whether the run ended clearly below `chance`, the error of always naming the most common class."""
    return not run["diverged"] and run["curve"][-1]["validation_error"] < LEARNED * chance


def steps_to(target: float, curve: Runs) -> float | None:
    """The step at which the training error first falls to `target`, on a straight line between the curve's points."""
    if curve and curve[0]["train_error"] <= target:
        return float(curve[0]["step"])
    for before, after in pairwise(curve):
        if after["train_error"] <= target:
            share = (before["train_error"] - target) / (before["train_error"] - after["train_error"])
            return float(before["step"] + share * (after["step"] - before["step"]))
    return None


def finals(runs: Runs) -> dict[int, dict[str, float]]:
    """The last measures of each run that did not diverge, by seed."""
    last = {run["seed"]: run["curve"][-1] for run in runs if not run["diverged"]}
    return {seed: point | {"gap": point["validation_error"] - point["train_error"]} for seed, point in last.items()}


def row(runs: Runs, baseline: Runs, control: Runs | None, target: float | None, chance: float) -> dict[str, Any]:
    """One arm under one condition, against the runs with the same seeds of the first arm, and of its control."""
    own = finals(runs)
    result = {name: runs[0][name] for name in ("condition", "arm", "rate")}
    result |= {"baseline": baseline[0]["arm"], "control": control[0]["arm"] if control else None, "seeds": len(runs)}
    result |= {"diverged": len(runs) - len(own), "at_chance": len(own) - sum(has_learned(run, chance) for run in runs)}
    others = {"difference": {} if runs is baseline else finals(baseline), "from_control": finals(control or [])}
    for measure in MEASURES:
        result[measure] = _spread([point[measure] for point in own.values()]) | {
            name: paired([own[seed][measure] - other[seed][measure] for seed in own if seed in other])
            for name, other in others.items()
        }
    return result | {"steps": None if target is None else _steps(runs, baseline, target)}


def _spread(values: Sequence[float]) -> dict[str, Any]:
    return {
        "mean": float(np.mean(values)) if values else None,
        "deviation": float(np.std(values, ddof=1)) if len(values) > 1 else None,
    }


def _steps(runs: Runs, baseline: Runs, target: float) -> dict[str, Any]:
    """The ratio is a geometric mean. Every seed must reach the target, or it would omit the slowest runs."""
    own, base = ([n for run in arm if (n := steps_to(target, run["curve"]))] for arm in (runs, baseline))
    is_comparable = runs is not baseline and len(own) == len(base) == len(runs)
    logarithm = paired(np.log(np.divide(own, base)).tolist()) if is_comparable else None
    ratio = logarithm and logarithm | {name: float(np.exp(logarithm[name])) for name in ("mean", "low", "high")}
    return {"target": target, "reached": len(own), **_spread(own), "ratio": ratio}
