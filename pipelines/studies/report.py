"""The report of a study."""

import json
from itertools import product
from pathlib import Path
from typing import Any

from pipelines.files import new_folder, write_csv, write_json
from pipelines.reports import page
from pipelines.studies import figures, statistics, wording
from pipelines.studies.layers import SIZES
from pipelines.studies.store import saved
from pipelines.studies.trials import CURVE_IMAGES

POINT = ("epoch", "train_loss", "train_error", "validation_loss", "validation_error", "step")
CAPTION = (
    "Lines are means over seeds; bands reach from the lowest seed to the highest. "
    f"Points before the last are measured on at most {CURVE_IMAGES:,} images, and the last on all."
)
LAYERS_CAPTION = (
    f"The signal is {SIZES['signal']}. The gradient is {SIZES['gradient']}. "
    "Both are measured on one batch of training images, and each point is the median over seeds. A zero is not drawn."
)
CASE = ("condition", "arm", "rate", "seed")
FILES = ("report.html", "curves.png", "layers.png", "table.csv", "curves.csv", "results.json")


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
        curves = page.picture(
            figures.curves(results), folder / "curves.png", "Each arm's training and validation error"
        )
        layers = page.picture(figures.layers(results), folder / "layers.png", "Each layer's signal and gradient")
    elements = [
        page.text("p", results["question"]),
        *(page.text("p", line) for line in results["findings"]),
        curves,
        page.text("p", CAPTION),
        page.table(*wording.columns(results["table"])),
        page.text("p", results["method"]),
        page.text("h2", "Inside the networks"),
        layers,
        page.text("p", LAYERS_CAPTION),
    ]
    if results["sweep"]:
        errors = [run["diverged"] or f"{100 * run['curve'][-1]['validation_error']:.2f}" for run in results["sweep"]]
        sweep = [
            (run["condition"], run["arm"], run["rate"], e) for run, e in zip(results["sweep"], errors, strict=True)
        ]
        elements += [page.text("h2", "The sweep of rates"), page.table((*CASE[:3], "validation error"), sweep)]
    page.write_page(folder / "report.html", f"Study: {results['study']}", elements)


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    """A row of table.csv. All rows have the same columns, whatever they lack."""
    flat = {name: value for name, value in row.items() if name not in (*statistics.MEASURES, "steps", "rates")}
    parts = dict.fromkeys(statistics.MEASURES, ("difference", "from_control")) | {"steps": ("ratio",)}
    for measure, comparisons in parts.items():
        values = row[measure] or {}
        flat |= {f"{measure}_{name}": values.get(name) for name in ("mean", "deviation")}
        for comparison, name in product(comparisons, ("mean", "low", "high", "within_noise")):
            flat[f"{measure}_{comparison}_{name}"] = (values.get(comparison) or {}).get(name)
    return flat | {f"steps_{name}": (row["steps"] or {}).get(name) for name in ("target", "reached")}
