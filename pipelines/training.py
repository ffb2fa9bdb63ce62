"""Training as one call: it consumes the pure stream of `fnnet.fit`, shows it, and saves it."""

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
from pipelines.inference.scoring import logits_of
from pipelines.runs import jobs
from pipelines.runs.folder import RECORD, refuse_used, save
from pipelines.runs.run import Run


@checked
def train(
    *,
    data: Data | PathLike | None = None,
    out: PathLike | None = None,
    resume: PathLike | None = None,
    max_steps: int | None = None,
    workers: int | None = None,
    report: bool | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Trains into the folder `out` (runs/classic-1, and so on, by default), and scores the test set.

    `settings` are the fields of `Settings`; `model` may also be an `Op`, and `optimizer` an `Optimizer`.
    `resume` takes a saved run further. `max_steps` stops this call after that many steps. `workers` never changes a
    result. `report` writes the HTML report, as all recipes but `fast` do by default.
    """
    for name, value in (("--max-steps", max_steps), ("--workers", workers)):
        require(value is None or value > 0, f"{name} must be above 0, got {value}")
    if resume is not None:
        folder, job = Path(resume), None
        require(
            out is None or Path(out).resolve() == folder.resolve(), "--resume goes on in its own folder; drop --out"
        )
        require((folder / RECORD).exists(), f"{folder}: there is no run to resume: it has no {RECORD}")
    else:
        if out is not None:
            refuse_used(Path(out))
        job = jobs.start(data, settings)
        folder = new_folder(Path("runs"), job.run.settings.course.recipe) if out is None else Path(out)
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        if job is None:
            job = jobs.resume(folder, data, settings)
        else:
            refuse_used(folder)
            job = job._replace(run=replace(job.run, path=folder))
        run = _advance(job, max_steps, workers, quiet)
        logits = logits_of([run], job.data.test.images, workers=workers)
        run = replace(run, test_accuracy=fn.metrics.top_k_accuracy(logits, job.data.test.labels, 1))
        save(run)
        if run.settings.course.recipe != "fast" if report is None else report:
            from pipelines.reports.run import write_run_report

            write_run_report(run, job.data.test, logits)
    return run


def _advance(job: jobs.Job, max_steps: int | None, workers: int | None, quiet: bool) -> Run:
    """Takes the run's steps, and saves it at the start, after each epoch and when a signal comes."""
    run, settings = job.run, job.run.settings.course
    stream = job.learner.stream(run.progress, job.train, None if settings.all_data else job.data.validation, workers)
    total = settings.epochs * run.steps_per_epoch
    last = min(total, run.steps + max_steps) if max_steps else total
    stream = islice(stream, max_steps)
    with watch.deferred_signals() as signals:
        save(run)
        if not quiet:
            watch.say(f"{job.data}{'; training on the validation images too' * settings.all_data}")
            watch.say(f"{run.path} is finished; --epochs extends it" if run.finished else f"training into {run.path}")
            stream = watch.shown(stream, run.steps, last, settings.epochs)
        try:
            for progress in stream:
                run = run.after(progress)
                if signals or not progress.state.tally.samples or run.steps == last:
                    _refuse_not_finite(run)
                    save(run)
                if signals:
                    break
        except fn.DivergedError as error:
            raise fn.DivergedError(f"{error}; try a lower --lr ({run.path} keeps its last good checkpoint)") from None
    if signals:
        raise watch.Interrupted(f"saved at step {run.steps}; go on with: fnnet train --resume {run.path}", signals[0])
    return run


def _refuse_not_finite(run: Run) -> None:
    for path, value in leaves(run.progress.state.params).items():
        if not np.isfinite(value).all():
            raise fn.DivergedError(f"{path} became NaN or infinite at step {run.steps}")
