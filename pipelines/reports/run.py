"""The report of a run."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fnnet as fn
from fnnet.core.shapes import Array
from fnnet.metrics import Epoch
from fnnet.trees import leaves
from pipelines.data.load import Data
from pipelines.files import PathLike, write_csv, write_json
from pipelines.inference import scoring
from pipelines.reports import page, run_figures
from pipelines.runs.folder import Run, as_run

MISTAKES = 24


def report(run: Run | PathLike, data: Data | PathLike | None = None) -> Path:
    """Writes a saved run's report, on its own test set or on other data, and returns the page's path."""
    run = as_run(run)
    test = scoring.images_to_score(run, data)
    return write_run_report(run, test, scoring.logits_of([run], test.images))


def write_run_report(run: Run, test: fn.Dataset, logits: Array) -> Path:
    """Writes report.html, and beside it the folder report/ with the figures and numbers."""
    folder, scores = run.path / "report", scoring.scores(logits, test.labels, run.classes)
    folder.mkdir(exist_ok=True)
    write_json(folder / "scores.json", scores)
    write_csv(folder / "history.csv", Epoch._fields, run.history)
    write_csv(folder / "classes.csv", list(scores["classes"][0]), [list(row.values()) for row in scores["classes"]])
    confusion = [(name, *row) for name, row in zip(run.classes, scores["confusion"], strict=True)]
    write_csv(folder / "confusion.csv", ("true", *run.classes), confusion)
    state = f"{run.steps:,} steps, {len(run.history)} of {run.settings.course.epochs} epochs"
    elements = [page.text("p", f"Test {scoring.headline(scores)}, after {state}.")]
    with page.drawing():
        for name, title, figure in _figures(run, test, logits, np.array(scores["confusion"])):
            elements += [page.text("h2", title), page.picture(figure, folder / f"{name}.png", title)]
    unused = run.settings.unused()
    settings = [(name, value) for name, value in run.settings.by_name().items() if value and name not in unused]
    elements += [page.text("h2", "Classes"), page.table(scoring.CLASS_HEADER, scoring.class_rows(scores))]
    elements += [page.text("h2", "Settings"), page.table(("setting", "value"), settings)]
    page.write_page(run.path / "report.html", f"Run {run.path.resolve().name}", elements)
    return run.path / "report.html"


def _figures(run: Run, test: fn.Dataset, logits: Array, confusion: Array) -> Iterator[tuple[str, str, Figure]]:
    label = "learning rate" if run.settings.update.lr else "factor on your optimizer's rate"
    yield "curves", "Loss, error and learning rate", run_figures.curves(run.history, _rates(run), label)
    yield "confusion", "Confusion matrix", run_figures.confusion(confusion, run.classes)
    said, confidence = logits.argmax(axis=1), np.exp(fn.metrics.log_softmax(logits).max(axis=1))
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
