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
from pipelines.inference.tasks import task_of, task_scores
from pipelines.reports import page, run_figures, task_figures
from pipelines.runs import advice
from pipelines.runs.folder import Run, as_run
from pipelines.runs.sources import Source
from pipelines.runs.targets import with_float_targets
from pipelines.terms import worded

MISTAKES, EXAMPLES, POINTS = 24, 8, 2000
Titled = tuple[str, str, Figure]  # the stem of its file, its title, and the figure


def report(run: Run | PathLike, data: Source = None, **choices: Any) -> Path:
    """Writes a saved run's report, and returns the page's path. A report on other data gets a name of its own."""
    run = as_run(run)
    test = held_out([run], data, **choices)
    name = "report" if data is None or _is_own(run, test, data) else f"report-{fingerprint(test.data)[:8]}"
    source = "a script" if isinstance(data, fn.Dataset) else data
    if not run.classes:
        return write_run_report(run, test, task_scores(run, test.data, test.left_out), None, name, source)
    answers = answers_of([run], test.data)
    scores = measures.scores(answers, run.classes, test.left_out, test.unreadable)
    return write_run_report(run, test, scores, answers, name, source)


def _is_own(run: Run, test: HeldOut, data: Source) -> bool:
    return fingerprint(data.test if isinstance(data, Data) else test.data) == run.fingerprint["test"]


def write_run_report(
    run: Run, test: HeldOut, scores: dict[str, Any], answers: Answers | None, name: str = "report", source: Any = None
) -> Path:
    """Writes NAME.html, and beside it the folder NAME with the figures and numbers. Only classes have `answers`."""
    folder = run.path / name
    folder.mkdir(exist_ok=True)
    _write_numbers(folder, run, scores)
    state = f"{run.steps:,} steps, {len(run.history)} of {run.settings.course.epochs} epochs"
    elements = [page.text("p", f"Test {measures.headline(scores)}, after {state}.")]
    notes = [f"The images are from {source}.", *test.notes] if name != "report" else advice.on_result(run, scores)
    elements += [page.text("p", worded(note)) for note in (*advice.on_start(run), *notes)]
    with page.drawing():
        for stem, title, figure in _figures(run, test.data, answers):
            elements += [page.text("h2", title), page.picture(figure, folder / f"{stem}.png", title)]
    unused = run.settings.unused()
    settings = [
        (setting, value) for setting, value in run.settings.by_name().items() if value and setting not in unused
    ]
    if "iou" in scores:
        rows = [(label, "-" if share is None else f"{share:.2%}") for label, share in enumerate(scores["iou"])]
        elements += [page.text("h2", "Classes"), page.table(("class", "intersection over union"), rows)]
    if answers:
        elements += [page.text("h2", "Classes"), page.table(measures.CLASS_HEADER, measures.class_rows(scores))]
    elements += [page.text("h2", "Settings"), page.table(("setting", "value"), settings)]
    page.write_page(run.path / f"{name}.html", f"Run {run.path.resolve().name}", elements)
    return run.path / f"{name}.html"


def _write_numbers(folder: Path, run: Run, scores: dict[str, Any]) -> None:
    write_json(folder / "scores.json", scores)
    write_csv(folder / "history.csv", Epoch._fields, run.history)
    if not run.classes:
        return
    write_csv(folder / "classes.csv", list(scores["classes"][0]), [list(row.values()) for row in scores["classes"]])
    write_csv(folder / "mistakes.csv", ("true", "predicted", "count"), [[*row.values()] for row in scores["mistakes"]])
    if scores["confusion"]:
        rows = [(name, *row) for name, row in zip(run.classes, scores["confusion"], strict=True)]
        write_csv(folder / "confusion.csv", ("true", *run.classes), rows)


def _figures(run: Run, test: fn.Dataset, answers: Answers | None) -> Iterator[Titled]:
    label = "learning rate" if run.settings.update.lr else "factor on your optimizer's rate"
    has_errors = bool(run.classes) or any(row.train_error is not None for row in run.history)
    title = "Loss, error and learning rate" if has_errors else "Loss and learning rate"
    yield "curves", title, run_figures.curves(run.history, _rates(run), label, has_errors)
    yield from _class_figures(run, test, answers) if answers else _task_figures(run, test)
    if not run.has_one_input or test.images.ndim != 4:
        return
    first = next((value for value in leaves(run.params).values() if value.ndim > 1), np.empty(0))
    if first.ndim == 2 and len(first) == np.prod(run.input_shape):
        first = first.T.reshape(-1, *run.input_shape)
    if first.ndim == 4:
        yield "filters", "The first layer's filters", run_figures.filters(first)
    yield "feature_maps", "One image's feature maps", run_figures.feature_maps(run.model, run.params, test.images[0])


def _class_figures(run: Run, test: fn.Dataset, answers: Answers) -> Iterator[Titled]:
    true, said, confidence = answers.label, answers.said, answers.confidence
    yield "confusion", "Confusion matrix", run_figures.confusion(true, said, run.classes)
    wrong = [row for row in np.argsort(-confidence, kind="stable") if said[row] != true[row]][:MISTAKES]
    if wrong and run.has_one_input and test.images.ndim == 4:
        captions = [(run.classes[true[row]], run.classes[said[row]], float(confidence[row])) for row in wrong]
        yield "mistakes", "The most confident mistakes", run_figures.mistakes(test.images[wrong], captions)


def _task_figures(run: Run, test: fn.Dataset) -> Iterator[Titled]:
    if isinstance(test.labels, tuple) or any(isinstance(size, tuple) for size in run.output_shape):
        return
    task, gives_images = task_of(run, test), len(run.output_shape) == 3
    some = with_float_targets(test[:: -(-len(test) // (EXAMPLES if gives_images else POINTS))], run.output_shape)
    said, true = task.answers(fn.predict(run.model, run.params, some.images)), task.truth(some.labels)
    if gives_images and said.size == true.size:
        yield (
            "examples",
            "Inputs, outputs and targets",
            task_figures.examples(some.images, said, true.reshape(said.shape)),
        )
    elif said.size == true.size and said.dtype.kind == "f":
        yield "outputs", "Outputs against targets", task_figures.against_targets(said, true)


def _rates(run: Run) -> tuple[Array, Array]:
    """Points in time, in epochs, and the rate at each."""
    per_epoch, settings = run.steps_per_epoch, run.settings
    schedule = settings.rates.build(settings.update.lr or 1.0, epochs=settings.course.epochs, steps_per_epoch=per_epoch)
    scales = [row.rate_scale for row in run.history] + [float(run.progress.state.opt_state["rate_scale"])]
    steps = np.unique(np.linspace(0, max(0, run.steps - 1), 1000).astype(int))
    return steps / per_epoch, np.array([schedule(step) * scales[step // per_epoch] for step in steps.tolist()])
