"""The report of a run."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import fnnet as fn
from fnnet.metrics import Epoch
from pipelines import figures
from pipelines.data.load import Data, fingerprint
from pipelines.figures import tasks
from pipelines.figures.answers import confusion_of, mistakes_of
from pipelines.figures.layers import weights
from pipelines.figures.subject import first_images, varied
from pipelines.files import PathLike, write_csv, write_json
from pipelines.inference import measures
from pipelines.inference.held_out import HeldOut, held_out
from pipelines.inference.measures import Answers
from pipelines.inference.scoring import answers_of
from pipelines.inference.tasks import task_of, task_scores
from pipelines.reports import page
from pipelines.runs import advice
from pipelines.runs.description import custom_kinds, describe
from pipelines.runs.folder import Run, as_run
from pipelines.runs.sources import Source
from pipelines.runs.targets import with_float_targets
from pipelines.terms import worded

EXAMPLES, POINTS = 8, 2000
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
    has_images = first_images(test.images) is not None
    yield "curves", "The course of training", figures.curves(run)
    if answers:
        yield "confusion", "Confusion matrix", confusion_of(answers, run.classes)
        if has_images and answers.rank.any():
            yield "mistakes", "The most confident mistakes", mistakes_of(test, answers, run.classes)
    else:
        yield from _task_figures(run, test)
    if not has_images:
        return
    if weights(run.params):
        yield "filters", "The first layer's filters", figures.filters(run)
    yield "feature_maps", "One image's feature maps", figures.feature_maps(run, test)
    # Training needs no gradient by the image, so an op of the user's own may not give one.
    with suppress(Exception if custom_kinds(describe(run.model)) else fn.InputError):
        if answers:
            yield "saliency", "Which pixels matter", figures.saliency(run, varied(test, EXAMPLES))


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
            tasks.examples(some.images, said, true.reshape(said.shape)),
        )
    elif said.size == true.size and said.dtype.kind == "f":
        yield "outputs", "Outputs against targets", tasks.against_targets(said, true)
