"""The report of a run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import fnnet as fn
from fnnet.core.shapes import Array
from fnnet.metrics import Epoch
from fnnet.trees import leaves
from pipelines.data.load import Data, fingerprint
from pipelines.files import PathLike, write_csv, write_json
from pipelines.inference import measures
from pipelines.inference.held_out import HeldOut, held_out
from pipelines.inference.measures import Answers
from pipelines.inference.scoring import answers_of
from pipelines.reports import page, run_figures
from pipelines.runs import advice
from pipelines.runs.folder import Run, as_run

MISTAKES = 24


def report(run: Run | PathLike, data: Data | PathLike | None = None, **choices: Any) -> Path:
    """Writes a saved run's report, and returns the page's path. A report on other data gets a name of its own."""
    run = as_run(run)
    test = held_out([run], data, **choices)
    name = "report" if data is None or _is_own(run, test, data) else f"report-{fingerprint(test.data)[:8]}"
    return write_run_report(run, test, answers_of([run], test.data), name, data)


def _is_own(run: Run, test: HeldOut, data: Data | PathLike) -> bool:
    return fingerprint(data.test if isinstance(data, Data) else test.data) == run.fingerprint["test"]


def write_run_report(
    run: Run, test: HeldOut, answers: Answers, name: str = "report", source: Data | PathLike | None = None
) -> Path:
    """Writes NAME.html, and beside it the folder NAME with the figures and numbers."""
    folder, scores = run.path / name, measures.scores(answers, run.classes, test.left_out, test.unreadable)
    folder.mkdir(exist_ok=True)
    _write_numbers(folder, run, scores)
    state = f"{run.steps:,} steps, {len(run.history)} of {run.settings.course.epochs} epochs"
    elements = [page.text("p", f"Test {measures.headline(scores)}, after {state}.")]
    notes = [f"The images are from {source}.", *test.notes] if name != "report" else advice.on_result(run, scores)
    elements += [page.text("p", note) for note in notes]
    with page.drawing():
        for stem, title, figure in _figures(run, test.data, answers):
            elements += [page.text("h2", title), page.picture(figure, folder / f"{stem}.png", title)]
    unused = run.settings.unused()
    settings = [
        (setting, value) for setting, value in run.settings.by_name().items() if value and setting not in unused
    ]
    elements += [page.text("h2", "Classes"), page.table(measures.CLASS_HEADER, measures.class_rows(scores))]
    elements += [page.text("h2", "Settings"), page.table(("setting", "value"), settings)]
    page.write_page(run.path / f"{name}.html", f"Run {run.path.resolve().name}", elements)
    return run.path / f"{name}.html"


def _write_numbers(folder: Path, run: Run, scores: dict[str, Any]) -> None:
    write_json(folder / "scores.json", scores)
    write_csv(folder / "history.csv", Epoch._fields, run.history)
    write_csv(folder / "classes.csv", list(scores["classes"][0]), [list(row.values()) for row in scores["classes"]])
    write_csv(folder / "mistakes.csv", ("true", "predicted", "count"), [[*row.values()] for row in scores["mistakes"]])
    if scores["confusion"]:
        rows = [(name, *row) for name, row in zip(run.classes, scores["confusion"], strict=True)]
        write_csv(folder / "confusion.csv", ("true", *run.classes), rows)


def _figures(run: Run, test: fn.Dataset, answers: Answers) -> Iterator[tuple[str, str, Figure]]:
    label = "learning rate" if run.settings.update.lr else "factor on your optimizer's rate"
    yield "curves", "Loss, error and learning rate", run_figures.curves(run.history, _rates(run), label)
    said, confidence = answers.said, answers.confidence
    yield "confusion", "Confusion matrix", run_figures.confusion(test.labels, said, run.classes)
    wrong = [row for row in np.argsort(-confidence, kind="stable") if said[row] != test.labels[row]][:MISTAKES]
    if test.images.ndim != 4:
        return
    if wrong:
        captions = [(run.classes[test.labels[row]], run.classes[said[row]], float(confidence[row])) for row in wrong]
        yield "mistakes", "The most confident mistakes", run_figures.mistakes(test.images[wrong], captions)
    first = next((value for value in leaves(run.params).values() if value.ndim > 1), np.empty(0))
    if first.ndim == 2 and len(first) == np.prod(run.input_shape):
        first = first.T.reshape(-1, *run.input_shape)
    if first.ndim == 4:
        yield "filters", "The first layer's filters", run_figures.filters(first)
    yield "feature_maps", "One image's feature maps", run_figures.feature_maps(run.model, run.params, test.images[0])


def _rates(run: Run) -> tuple[Array, Array]:
    """Points in time, in epochs, and the rate at each."""
    per_epoch, settings = run.steps_per_epoch, run.settings
    schedule = settings.rates.build(settings.update.lr or 1.0, epochs=settings.course.epochs, steps_per_epoch=per_epoch)
    scales = [row.rate_scale for row in run.history] + [float(run.progress.state.opt_state["rate_scale"])]
    steps = np.unique(np.linspace(0, max(0, run.steps - 1), 1000).astype(int))
    return steps / per_epoch, np.array([schedule(step) * scales[step // per_epoch] for step in steps.tolist()])
