"""A study's results in words and in the cells of a table."""

from typing import Any

from toolz import groupby

from pipelines.data.load import Data
from pipelines.studies.design import Study
from pipelines.studies.layers import typical
from pipelines.studies.statistics import MEASURES, Runs
from pipelines.text import printable, table

Row = dict[str, Any]


def method(plan: Study, data: Data) -> str:
    """How the figures were measured."""
    conditions = "; ".join(
        f"{c.name}: {len(data.train[: c.images]):,} training images, {c.epochs} epochs, {len(c.seeds)} seeds"
        for c in plan.conditions
    )
    return (
        f"{conditions}. Batch size {plan.batch_size}, weight decay {plan.weight_decay:g}, {len(data.validation):,} "
        "validation images. Errors are in percent, with dropout off, as mean ± standard deviation over seeds. "
        f"Δ is the paired difference from {plan.arms[0].name}, with its 95% interval."
    )


def columns(rows: Runs) -> tuple[list[str], list[list[str]]]:
    """The header and the cells of the table, in percent. A column that no row fills is left out."""
    cells = list(map(_cells, rows))
    header = [name for name in cells[0] if any(row[name] for row in cells)]
    return header, [[row[name] for name in header] for row in cells]


def _cells(row: Row) -> dict[str, str]:
    return {
        "condition": row["condition"],
        "arm": row["arm"],
        "rate": f"{row['rate']:g}",
        **{title: _spread(row[measure]) for measure, title in MEASURES.items()},
        **{f"Δ {MEASURES[measure]}": _interval(row[measure]["difference"]) for measure in ("validation_error", "gap")},
        "steps to target": _steps(row["steps"], row["seeds"]) if row["steps"] else "",
    }


def _spread(figures: Row) -> str:
    if figures["mean"] is None:
        return "diverged"
    deviation = "" if figures["deviation"] is None else f" ± {100 * figures['deviation']:.2f}"
    return f"{100 * figures['mean']:.2f}{deviation}"


def _interval(difference: Row | None) -> str:
    if not difference:
        return ""
    return "{:+.2f} ({:+.2f}, {:+.2f})".format(*(100 * difference[name] for name in ("mean", "low", "high")))


def _steps(steps: Row, seeds: int) -> str:
    if steps["reached"] < seeds:
        return f"{steps['reached']} of {seeds} reach it"
    return f"{steps['mean']:,.0f} ± {steps['deviation']:,.0f}"


def findings(rows: Runs, runs: Runs) -> list[str]:
    """What the rows show, in plain words."""
    by_case, lines = groupby(["condition", "arm"], runs), []
    for row in rows:
        lines += [
            _failure(row, by_case[row["condition"], row["arm"]]),
            _comparison(row, row["baseline"], "difference"),
            _comparison(row, row["control"], "from_control"),
            _speed(row),
            _edge(row),
        ]
    return list(filter(None, lines))


def _failure(row: Row, runs: Runs) -> str:
    """That an arm failed, at which rates, and the evidence from its layers."""
    counts = {"diverged": row["diverged"], "stayed near chance": row["at_chance"]}
    ways = [f"{way} with {count} of {row['seeds']} seeds" for way, count in counts.items() if count]
    if not ways:
        return ""
    line = f"{row['condition']}: {row['arm']} {', and '.join(ways)}."
    if rates := row["rates"]:
        line += f" Its rate was the best of {len(rates)} from {min(rates):g} to {max(rates):g}."
    for size in ("signal", "gradient"):
        if layers := [f"{value:.1e} in {name}" for name, value in typical(runs, "start", size).items()]:
            line += f" At the start, the {size} is {' and '.join(dict.fromkeys([layers[0], layers[-1]]))}."
    return line


def _comparison(row: Row, other: str | None, kind: str) -> str:
    verdicts = []
    for measure in ("validation_error", "gap"):
        if difference := row[measure][kind]:
            change = f"{abs(100 * difference['mean']):.2f} points {'higher' if difference['mean'] > 0 else 'lower'}"
            interval = f"from {100 * difference['low']:+.2f} to {100 * difference['high']:+.2f}"
            verdicts.append(f"the {MEASURES[measure]} is {change} ({interval}){_noise(difference)}")
    return f"{row['condition']}, {row['arm']} against {other}: {'; '.join(verdicts)}." if verdicts else ""


def _speed(row: Row) -> str:
    if not (ratio := row["steps"] and row["steps"]["ratio"]):
        return ""
    times = "{mean:.2f} times as many steps (from {low:.2f} to {high:.2f})".format(**ratio)
    goal = f"to reach a training error of {100 * row['steps']['target']:g}%"
    return f"{row['condition']}, {row['arm']} against {row['baseline']}: it takes {times} {goal}{_noise(ratio)}."


def _noise(comparison: Row) -> str:
    return ", which is within the noise" * comparison["within_noise"]


def _edge(row: Row) -> str:
    if not row["at_edge"] or row["diverged"] + row["at_chance"] == row["seeds"]:
        return ""
    return "{condition}: the best rate of {arm} is still at the edge of its sweep; try rates beyond it.".format(**row)


def as_text(results: Row) -> str:
    """A study's results for the terminal."""
    parts = table(*columns(results["table"]), 2), results["method"], "\n".join(map(printable, results["findings"]))
    return "\n\n".join((results["question"], *parts, f"report: {results['report']}"))
