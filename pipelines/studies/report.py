"""The report of a study."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from toolz import groupby

from pipelines.files import new_folder, write_csv, write_json
from pipelines.reports import page
from pipelines.studies import statistics
from pipelines.studies.store import saved
from pipelines.studies.trials import CURVE_IMAGES
from pipelines.text import printable

POINT = ("epoch", "train_loss", "train_error", "validation_loss", "validation_error")
CAPTION = (
    "Lines are means over seeds; bands reach from the lowest seed to the highest. "
    f"Points before the last are measured on at most {CURVE_IMAGES:,} images, and the last on all."
)
CASE = ("condition", "arm", "rate", "seed")
FILES = ("report.html", "curves.png", "table.csv", "curves.csv", "results.json")


def write_study_report(folder: Path, results: dict[str, Any]) -> None:
    """Writes `FILES`. Those of other results move into a folder under earlier/."""
    if saved(folder / "results.json") not in (None, json.loads(json.dumps(results))):
        earlier = new_folder(folder / "earlier", "report")
        for name in (name for name in FILES if (folder / name).exists()):
            (folder / name).rename(earlier / name)
    write_json(folder / "results.json", results)
    rows = [_flat(row) for row in results["table"]]
    write_csv(folder / "table.csv", list(rows[0]), [list(row.values()) for row in rows])
    points = [[(run | point)[name] for name in CASE + POINT] for run in results["runs"] for point in run["curve"]]
    write_csv(folder / "curves.csv", CASE + POINT, points)
    with page.drawing():
        figure = page.picture(
            _curves(results["runs"]), folder / "curves.png", "Training and validation error of each arm"
        )
    elements = [
        page.text("p", results["question"]),
        *(page.text("p", line) for line in results["findings"]),
        figure,
        page.text("p", CAPTION),
        page.table(statistics.HEADER, map(statistics.cells, results["table"])),
        page.text("p", results["method"]),
    ]
    if results["sweep"]:
        errors = [run["diverged"] or f"{100 * run['curve'][-1]['validation_error']:.2f}" for run in results["sweep"]]
        sweep = [
            (run["condition"], run["arm"], run["rate"], e) for run, e in zip(results["sweep"], errors, strict=True)
        ]
        elements += [page.text("h2", "The sweep of rates"), page.table((*CASE[:3], "validation error"), sweep)]
    page.write_page(folder / "report.html", f"Study: {results['study']}", elements)


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    flat = {name: value for name, value in row.items() if name not in statistics.MEASURES}
    for measure in statistics.MEASURES:
        flat |= {f"{measure}_{name}": row[measure][name] for name in ("mean", "deviation")}
        difference = row[measure]["difference"] or {}
        flat |= {
            f"{measure}_difference_{name}": difference.get(name) for name in ("mean", "low", "high", "within_noise")
        }
    return flat


def _curves(runs: list[dict[str, Any]]) -> Figure:
    conditions = groupby("condition", runs)
    figure = Figure((9.6, 3.3 * len(conditions)), layout="constrained")
    grid = figure.subplots(len(conditions), 2, squeeze=False, sharey="row")
    for pair, (condition, members) in zip(grid, conditions.items(), strict=True):
        for axes, measure in zip(pair, ("train_error", "validation_error"), strict=True):
            for colour, (arm, own) in enumerate(groupby("arm", members).items()):
                finished = [run["curve"] for run in own if not run["diverged"]]
                label = arm + (
                    f" ({len(own) - len(finished)} of {len(own)} diverged)" if len(finished) < len(own) else ""
                )
                epochs = [point["epoch"] for point in finished[0]] if finished else []
                errors = 100 * np.array([[point[measure] for point in curve] for curve in finished or [[]]])
                axes.plot(epochs, errors.mean(axis=0), "o-", markersize=3, color=f"C{colour}", label=printable(label))
                axes.fill_between(epochs, errors.min(axis=0), errors.max(axis=0), color=f"C{colour}", alpha=0.2, lw=0)
            axes.set(title=f"{printable(condition)}: {statistics.MEASURES[measure]} (%)", xlabel="epoch")
            axes.set_yscale("symlog", linthresh=0.2, linscale=0.3)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.grid(axis="y", alpha=0.3)
        low, high = pair[0].get_ylim()
        ticks = [tick for tick in (0, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100) if low <= tick <= high]
        ticks = (
            ticks if len(ticks) > 2 else [tick for tick in MaxNLocator(5).tick_values(low, high) if low <= tick <= high]
        )
        pair[0].set_yticks(ticks, [f"{tick:g}" for tick in ticks])
        pair[1].legend(frameon=False)
    return figure
