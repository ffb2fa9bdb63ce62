"""Training as one call: it consumes the pure stream of `fnnet.fit`, shows it, and saves it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import fnnet as fn
from fnnet.core.checks import checked, require
from fnnet.trees import leaves
from pipelines import watch
from pipelines.data.load import Data
from pipelines.files import PathLike, locked, new_folder
from pipelines.inference.held_out import without_seen
from pipelines.inference.measures import scores
from pipelines.inference.scoring import answers_of
from pipelines.inference.tasks import task_scores
from pipelines.runs import advice, jobs
from pipelines.runs.folder import RECORD, load_run, refuse_used, save
from pipelines.runs.learner import set_own_apart
from pipelines.runs.run import Run
from pipelines.runs.sources import Source, seen_by
from pipelines.settings.group import CUSTOM

# When epochs are short, and they or the params are many, several pass between two checkpoints.
CHECKPOINTS, MOST_UNSAVED_STEPS, MANY_PARAMS = 40, 100, 5_000_000


@checked
def train(
    *,
    data: Data | fn.Dataset | PathLike | None = None,
    start: Run | Mapping | PathLike | None = None,
    out: PathLike | None = None,
    resume: PathLike | bool | None = None,
    max_steps: int | None = None,
    workers: int | None = None,
    report: bool | None = None,
    callback: Callable[[fn.Progress], Any] | None = None,
    grad_norms: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Trains into the folder `out` (runs/classic-1, and so on, by default), and scores the test set.

    `settings` are the fields of `Settings`; `model` and `loss` may also be an `Op`, and `optimizer` an `Optimizer`.
    `data` may have any targets, and a single `Dataset` is split. `start` gives the first weights: a run, a published
    network, or params. `callback` is given the `Progress` after each step, with its `grad_norms` if asked for.
    `resume` names a saved run to take further. `resume=True` goes on with the run in `out`, or starts it if there is
    none, so that the call can be repeated. `max_steps` stops this call after that many steps. `workers` never changes
    a result. `report` writes the HTML report, as all recipes but `fast` do by default.
    """
    for name, value in (("--max-steps", max_steps), ("--workers", workers)):
        require(value is None or value > 0, f"{name} must be above 0, got {value}")
    if isinstance(resume, bool):
        require(out is not None or not resume, "resume=True needs out=, the folder of the run")
        resume = out if resume and Path(out or "", RECORD).exists() else None
        if resume is not None and start is not None and _has_started_from(Path(resume), start, settings):
            start = None
    if resume is not None:
        folder, job = Path(resume), None
        require(
            out is None or Path(out).resolve() == folder.resolve(), "--resume goes on in its own folder; drop --out"
        )
        require(start is None, "--resume goes on from the run's own weights; drop --from")
        require((folder / RECORD).exists(), f"{folder}: there is no run to resume: it has no {RECORD}")
    else:
        if out is not None:
            refuse_used(Path(out))
        job = _new_job(data, settings, start, workers)
        folder = new_folder(Path("runs"), job.run.settings.course.recipe) if out is None else Path(out)
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        if job is None:
            job = jobs.resume(folder, data, settings)
        else:
            refuse_used(folder)
            job = job._replace(run=replace(job.run, path=folder))
        run = _advance(job, job.stream(workers, grad_norms), max_steps, callback, quiet)
        return _scored(
            run, job.data, workers, run.settings.course.recipe != "fast" if report is None else report, quiet
        )


def _has_started_from(folder: Path, start: Any, settings: dict[str, Any]) -> bool:
    """Whether the saved run names this start as its own. Bare params have no name to know them by."""
    from pipelines.runs.trained import trained_of

    own = set_own_apart(settings)[1]
    first = load_run(folder, own.get("model"), own.get("loss")).start
    return bool(first and not isinstance(start, Mapping) and first.source == trained_of(start, own.get("model")).name)


def _new_job(data: Source, settings: dict[str, Any], start: Any, workers: int | None) -> jobs.Job:
    chosen, own = set_own_apart(settings)
    if "optimizer" in own:
        chosen = {"schedule": "constant"} | chosen
        require(chosen["schedule"] in ("constant", "plateau"), "give the schedule to your own optimizer, as its rate")
    if start is None:
        return jobs.start(data, chosen, own)
    from pipelines.runs import transfer

    return transfer.start(data, chosen, own, start, workers)


def _advance(
    job: jobs.Job, stream: Iterator[fn.Progress], max_steps: int | None, callback: Callable | None, quiet: bool
) -> Run:
    """Takes the run's steps, and saves it at the start, after epochs, at the end, and when a signal comes."""
    run, course = job.run, job.run.settings.course
    stream = islice(stream, max_steps)
    total = course.epochs * run.steps_per_epoch
    last = min(total, run.steps + max_steps) if max_steps else total
    most = max(1, MOST_UNSAVED_STEPS // run.steps_per_epoch)
    every = run.steps_per_epoch * max(1, min(course.epochs // CHECKPOINTS, most))
    is_large = sum(value.size for value in leaves(run.params).values()) > MANY_PARAMS
    saves = run.steps_per_epoch * most if is_large else every
    with watch.deferred_signals() as signals:
        save(run)
        if not quiet:
            watch.say(*str(job.data).split("\n"), *advice.on_start(run), _plan(run))
            stream = watch.shown(stream, run.steps, last, course.epochs, every)
        try:
            for progress in stream:
                run = run.after(progress)
                stops = bool(signals)  # one that comes later in this step waits for the next, which is then saved
                if stops or run.steps % saves == 0 or run.steps == last or run.finished:
                    _refuse_not_finite(run)
                    save(run)
                if callback:
                    callback(progress)
                if stops:
                    break
        except fn.DivergedError as error:
            raise fn.DivergedError(f"{error}; {advice.on_divergence(run)}") from None
    if signals:
        raise watch.Interrupted(f"saved at step {run.steps}; go on with: {advice.resume_command(run)}", signals[0])
    return run


def _plan(run: Run) -> str:
    if run.finished:
        return f"{run.path} is finished"
    course, model = run.settings.course, run.settings.network.model
    length = f"{course.epochs:,} × {run.steps_per_epoch:,} steps"
    name = "your model" if model == CUSTOM else model
    return f"training {name} for {length}{', on the validation images too,' * course.all_data} into {run.path}"


def _scored(run: Run, data: Data, workers: int | None, with_report: bool, quiet: bool) -> Run:
    """Saves the run with its test figures. It has none if every test image is also a training image."""
    test = without_seen(data.test, seen_by(run))
    notes = [f"left out {test.left_out:,} test images that are also training images"] if test.left_out else []
    if len(test.data):
        answers = answers_of([run], test.data, workers=workers) if run.classes else None
        result = (
            scores(answers, run.classes, test.left_out)
            if answers
            else task_scores(run, test.data, test.left_out, workers)
        )
        save(run := replace(run, test_accuracy=result["accuracy"], test_scores={} if answers else result))
        notes += advice.on_result(run, result)
        if with_report:
            from pipelines.reports.run import write_run_report

            write_run_report(run, test, result, answers)
    if not quiet:
        watch.say(*notes)
    return run


def _refuse_not_finite(run: Run) -> None:
    for path, value in leaves(run.progress.state.params).items():
        if not np.isfinite(value).all():
            raise fn.DivergedError(f"{path} became NaN or infinite at step {run.steps}")
