"""The search for an arm's best learning rate. It widens until the best rate has a worse one on either side."""

from pipelines.studies.statistics import Runs, has_learned

MOST_ADDED, MOST_IN_VAIN = 12, 8  # rates beyond the arm's own: in all, and while none of them learns
LEAP = 4  # the factor between rates while none of them learns


def best_rate(runs: Runs) -> float:
    """The rate with the lowest validation error, and in a tie the lowest loss. If all diverged, the lowest rate."""
    ends = [(run["curve"][-1], run["rate"]) for run in runs if not run["diverged"]]
    scores = [(end["validation_error"], end["validation_loss"], rate) for end, rate in ends]
    return float(min(scores)[2] if scores else min(run["rate"] for run in runs))


def is_at_edge(runs: Runs) -> bool:
    """Whether the best rate is the lowest or the highest that was tried."""
    rates = [run["rate"] for run in runs]
    return best_rate(runs) in (min(rates), max(rates))


def further_rates(runs: Runs, given: int, chance: float) -> list[float]:
    """The rates to try next, in a sweep that began with `given` rates. There are none once the sweep is complete."""
    ordered = sorted(runs, key=lambda run: run["rate"])
    rates, best = [run["rate"] for run in ordered], best_rate(runs)
    learns = any(has_learned(run, chance) for run in runs)
    room = max(0, given + (MOST_ADDED if learns else MOST_IN_VAIN) - len(runs))
    if not learns:  # the best is then an accident, so look on both sides
        further = [rates[0] / LEAP] + ([] if ordered[-1]["diverged"] else [rates[-1] * LEAP])
    elif best == rates[0]:
        further = [best / _factor(*rates[:2])]
    else:
        further = [best * _factor(*rates[-2:])] if best == rates[-1] else []
    rounded = [float(f"{rate:.3g}") for rate in further]
    return [rate for rate in rounded if rate not in rates][:room]


def _factor(lower: float, higher: float) -> float:
    """A sweep goes on with the spacing that it has at its edge, within limits."""
    return max(1.5, higher / max(lower, higher / 10))
