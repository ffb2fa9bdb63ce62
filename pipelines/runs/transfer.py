"""A new run that starts from trained weights: its data, its settings and its first params."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.combinator import with_children
from pipelines.data.load import Data, Origin
from pipelines.files import PathLike
from pipelines.runs import sources, targets
from pipelines.runs.head import with_fitted_head
from pipelines.runs.jobs import Job, first_job
from pipelines.runs.learner import Own
from pipelines.runs.run import Run
from pipelines.runs.sources import Source
from pipelines.runs.trained import Trained, carried_over, input_layers, network_of, trained_of
from pipelines.settings import tuning
from pipelines.settings.group import CUSTOM
from pipelines.settings.recipes import settings_for
from pipelines.settings.whole import Settings


def start(
    source: Source, chosen: dict[str, Any], own: Own, weights: Run | Mapping | PathLike, workers: int | None
) -> Job:
    """A run at step 0. Nothing is written."""
    chosen = {"recipe": "finetune"} | chosen
    asked, trained = settings_for(chosen), trained_of(weights, own.get("model"))
    data, is_prepared = _data(source, asked, trained.run) if trained.run else (sources.load(source, asked), False)
    unsuited = targets.unsuited(data)
    defaults = {name: value for name, value in _defaults(trained, chosen, own, data).items() if name not in unsuited}
    if trained.run and defaults.get("model") == CUSTOM and "model" not in own:
        own = own | {"model": network_of(trained.run, len(data.classes))}
    job = first_job(settings_for(targets.for_targets(defaults | chosen, data), data), own, data)
    if trained.run and not chosen.keys() & tuning.NORMALISING:
        job = _normalising_as(trained.run, job)
    run, state = job.run, job.run.progress.state
    params, origin = carried_over(trained, state.params, bool(trained.run and trained.run.classes == run.classes))
    if run.classes:
        params = with_fitted_head(run.model, params, origin.new, job.train, workers)
    state = state._replace(params=params, opt_state=job.learner.optimizer.init(params))
    job = job._replace(run=replace(run, progress=fn.Progress(state), start=origin._replace(is_prepared=is_prepared)))
    return _knowing(trained.run, job, source) if trained.run else job


def _data(source: Source, asked: Settings, before: Run) -> tuple[Data, bool]:
    """The data as the earlier run would see it, by default its own; and whether its pictures were prepared."""
    if isinstance(source, Data | fn.Dataset):
        return sources.load(source, asked), False
    origin, then = Origin(None, asked.course.split_seed, asked.reading), sources.origin_of(before)
    is_plain_run = not (before.start and before.start.is_prepared)
    if source is None or (then.path and Path(then.path).resolve() == Path(source).expanduser().resolve()):
        require(source or before.origin, f"{before.path}: its data came from a script; name the new run's with --data")
        choices = {name: value for name, value in asdict(asked.reading).items() if value is not None}
        origin = then._replace(seed=origin.seed or then.seed, reading=replace(then.reading, **choices))
    else:
        is_plain_run = False
    if asked.reading.image_size or len(before.input_shape) != 3 or not before.has_one_input:
        return origin.load(source), False
    if before.glyph_style and not is_plain_run and Path(source or origin.path or "").expanduser().exists():
        from pipelines.runs.prepared import load_prepared  # it needs Pillow

        if data := load_prepared(before, origin, source):
            return data, True
    return origin.load(source, shape=before.input_shape), False


def _defaults(trained: Trained, chosen: dict[str, Any], own: Own, data: Data) -> dict[str, Any]:
    if trained.published:
        return tuning.after_published(trained.published.make.__name__, trained.published.crop, chosen, data)
    if trained.run and not ("model" in own and own["model"].children.keys() & input_layers(trained.run)):
        return tuning.after_run(trained.run.settings, chosen, trained.run.classes == data.classes)
    return {}


def _normalising_as(before: Run, job: Job) -> Job:
    """The weights were trained on pixels less the mean of the earlier images, so that mean stays."""
    model = job.run.model
    both_subtract = before.settings.inputs.subtract_mean and job.run.settings.inputs.subtract_mean
    if not (both_subtract and before.input_shape[0] == job.run.input_shape[0]):
        return job
    model = with_children(model, model.children | {"normalize": before.model.children["normalize"]})
    return job._replace(run=replace(job.run, model=model), learner=job.learner._replace(model=model))


def _knowing(before: Run, job: Job, source: Source) -> Job:
    """The new run also knows the images that the earlier one trained on, and how prepared pictures look."""
    run, known = job.run, sources.seen_by(before, source)
    assert run.start is not None
    run = replace(
        run,
        seen=np.unique(np.concatenate([hashes for hashes in (run.seen, *known) if hashes is not None])),
        start=run.start._replace(knows_seen=all(hashes is not None for hashes in known)),
        glyph_style=before.glyph_style if run.start.is_prepared and run.classes else run.glyph_style,
    )
    job = job._replace(run=run)
    require(
        job.validation() or not (run.settings.course.early_stopping or run.settings.rates.plateau),
        f"--early-stopping and --schedule plateau need validation images, but {before.path} has trained on them all; "
        "drop --early-stopping, or choose another --schedule",
    )
    return job
