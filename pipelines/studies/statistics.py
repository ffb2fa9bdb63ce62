"""From the runs of a study to its table: means, spreads and paired differences."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipelines.text import printable, table

MEASURES = {"train_error": "training error", "validation_error": "validation error", "gap": "gap"}
HEADER = ("condition", "arm", "rate", "training error", "validation error", "gap", "Δ validation error", "Δ gap")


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


def finals(runs: Sequence[dict[str, Any]]) -> dict[int, dict[str, float]]:
    """The last measures of each run that did not diverge, by seed."""
    last = {run["seed"]: run["curve"][-1] for run in runs if not run["diverged"]}
    return {seed: point | {"gap": point["validation_error"] - point["train_error"]} for seed, point in last.items()}


def row(runs: Sequence[dict[str, Any]], baseline: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One arm under one condition, against the first arm's runs with the same seeds."""
    own, base = finals(runs), finals(baseline)
    result = {name: runs[0][name] for name in ("condition", "arm", "rate")}
    result |= {"baseline": baseline[0]["arm"], "seeds": len(runs), "diverged": len(runs) - len(own)}
    for measure in MEASURES:
        values = [point[measure] for point in own.values()]
        shared = [] if runs is baseline else [own[seed][measure] - base[seed][measure] for seed in own if seed in base]
        result[measure] = {
            "mean": float(np.mean(values)) if values else None,
            "deviation": float(np.std(values, ddof=1)) if len(values) > 1 else None,
            "difference": paired(shared),
        }
    return result


def _spread(figures: dict[str, Any]) -> str:
    if figures["mean"] is None:
        return "diverged"
    return f"{100 * figures['mean']:.2f}" + (
        "" if figures["deviation"] is None else f" ± {100 * figures['deviation']:.2f}"
    )


def _interval(difference: dict[str, Any] | None) -> str:
    return (
        "{:+.2f} ({:+.2f}, {:+.2f})".format(*(100 * difference[k] for k in ("mean", "low", "high")))
        if difference
        else ""
    )


def cells(row: dict[str, Any]) -> tuple[str, ...]:
    """A row under `HEADER`, in percent."""
    differences = (_interval(row[measure]["difference"]) for measure in ("validation_error", "gap"))
    return row["condition"], row["arm"], f"{row['rate']:g}", *(_spread(row[m]) for m in MEASURES), *differences


def findings(rows: Sequence[dict[str, Any]]) -> list[str]:
    """What the rows show, in plain words."""
    lines = []
    for row in rows:
        if row["diverged"]:
            lines.append(f"{row['condition']}: {row['arm']} diverged with {row['diverged']} of {row['seeds']} seeds.")
        verdicts = []
        for measure in ("validation_error", "gap"):
            if difference := row[measure]["difference"]:
                change = f"{abs(100 * difference['mean']):.2f} points {'higher' if difference['mean'] > 0 else 'lower'}"
                noise = ", which is within the noise" if difference["within_noise"] else ""
                verdicts.append(f"the {MEASURES[measure]} is {change}{noise}")
        if verdicts:
            lines.append(f"{row['condition']}, {row['arm']} against {row['baseline']}: {'; '.join(verdicts)}.")
    return lines


def as_text(results: dict[str, Any]) -> str:
    """A study's results for the terminal."""
    parts = (
        table(HEADER, map(cells, results["table"]), 2),
        results["method"],
        "\n".join(map(printable, results["findings"])),
    )
    return "\n\n".join((results["question"], *parts, f"report: {results['report']}"))
