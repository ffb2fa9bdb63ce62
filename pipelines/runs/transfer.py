"""A new run that starts from trained weights: its data, its settings and its first params."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from toolz import keyfilter

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.combinator import with_children
from fnnet.core.shapes import Array
from pipelines.data import formats
from pipelines.data.load import Data, Origin
from pipelines.files import PathLike
from pipelines.runs import seen, sources, targets
from pipelines.runs.description import has_constructor
from pipelines.runs.head import has_same_classes, with_fitted_head
from pipelines.runs.jobs import Job, first_job
from pipelines.runs.learner import Own
from pipelines.runs.run import Run
from pipelines.runs.sources import Source
from pipelines.runs.trained import Trained, carried_over, input_layers, network_of, trained_of
from pipelines.settings import tuning
from pipelines.settings.group import CUSTOM
from pipelines.settings.recipes import settings_for
from pipelines.settings.update import Update
from pipelines.settings.whole import Settings


def start(
    source: Source, chosen: dict[str, Any], own: Own, weights: Run | Mapping | PathLike, workers: int | None
) -> Job:
    """A run at step 0. Nothing is written."""
    chosen = {"recipe": "finetune"} | chosen
    asked, trained = settings_for(chosen), trained_of(weights, own.get("model"))
    before = trained.run
    data, is_prepared = _data(source, asked, before) if before else (sources.load(source, asked), False)
    is_same_task, unsuited = bool(before and has_same_classes(before, data, workers)), targets.unsuited(data)
    defaults = keyfilter(lambda name: name not in unsuited, _defaults(trained, chosen, own, data, is_same_task))
    if before and not chosen.keys() & {"model", "loss"} and _keeps_loss(before, data, is_same_task):
        defaults["loss"] = before.settings.objective.loss
        own = own | ({"loss": _own_loss(before)} if defaults["loss"] == CUSTOM else {})
    if before and defaults.get("model") == CUSTOM and "model" not in own:
        loss = own["loss"].kind if "loss" in own else (defaults | chosen).get("loss", "cross_entropy")
        classifies = before.classes or (data.classes and loss in ("cross_entropy", "softmax_cross_entropy"))
        own = own | {"model": network_of(before, targets.outputs_for(data) if classifies else None)}
    job = first_job(settings_for(targets.for_targets(defaults | chosen, data), data), own, data)
    if before and not chosen.keys() & tuning.NORMALISING:
        job = _normalising_as(before, job)
    run, state = job.run, job.run.progress.state
    params, origin = carried_over(trained, state.params, is_same_task)
    _refuse_frozen(origin.new, run.settings.update)
    if run.classes:
        params = with_fitted_head(run.model, params, origin.new, job.train, workers)
    state = state._replace(params=params, opt_state=job.learner.optimizer.init(params))
    job = job._replace(run=replace(run, progress=fn.Progress(state), start=origin._replace(is_prepared=is_prepared)))
    return _knowing(before, job, source) if before else job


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
        formats.doubt_order(source, then.reading, asdict(asked.reading))
    if asked.reading.image_size or len(before.input_shape) != 3 or not before.has_one_input:
        return origin.load(source), False
    if before.glyph_style and not is_plain_run and Path(source or origin.path or "").expanduser().exists():
        from pipelines.runs.prepared import load_prepared  # it needs Pillow

        if data := load_prepared(before, origin, source):
            return data, True
    if before.input_shape[0] == 1 and not is_plain_run:  # grey filters also fit colour, so none is thrown away
        data = origin.load(source, shape=(3, *before.input_shape[1:]))
        if data.shape[0] == 1 or any((part.images != part.images[:, :1]).any() for part in data.parts.values()):
            return data, False
    return origin.load(source, shape=before.input_shape), False


def _defaults(trained: Trained, chosen: dict[str, Any], own: Own, data: Data, is_same_task: bool) -> dict[str, Any]:
    if trained.published:
        return tuning.after_published(trained.published.make.__name__, trained.published.crop, chosen, data)
    if trained.run and not ("model" in own and own["model"].children.keys() & input_layers(trained.run)):
        return tuning.after_run(trained.run.settings, chosen, is_same_task)
    return {}


def _keeps_loss(before: Run, data: Data, is_same_task: bool) -> bool:
    """A network's outputs are made for its loss. But class weights, for one, are made for the classes."""
    if not before.classes:  # its own data may hold whole numbers, and a loss for embeddings takes any classes
        is_ours = before.loss is not None and has_constructor(before.loss)
        return not data.classes or before.fingerprint == data.fingerprint() or not is_ours
    return is_same_task or bool(data.classes and not (before.loss and before.loss.kind == "softmax_cross_entropy"))


def _own_loss(before: Run) -> fn.Op | None:
    require(before.loss, f"{before.path} was trained with your own loss; pass it or another as loss=, or name a --loss")
    return before.loss


def _refuse_frozen(new: tuple[str, ...], update: Update) -> None:
    for name, layer in product(update.frozen_layers, new):
        require(
            not f"{layer}.".startswith(f"{name}."),
            f"--freeze {name}: no trained weights fit {layer}, so it would keep its random ones; let it learn",
        )


def _normalising_as(before: Run, job: Job) -> Job:
    """The weights were trained on pixels less the mean of the earlier images, so that mean stays."""
    model = job.run.model
    if not (before.settings.inputs.subtract_mean and job.run.settings.inputs.subtract_mean):
        return job
    layer = before.model.children["normalize"]
    if before.input_shape[0] != job.run.input_shape[0]:
        layer = fn.normalize(float(np.mean(layer.settings["mean"])), layer.settings["scale"])
    model = with_children(model, model.children | {"normalize": layer})
    return job._replace(run=replace(job.run, model=model), learner=job.learner._replace(model=model))


def _in_both_shapes(before: Run, data: Data) -> Iterator[tuple[Array, Array]]:
    """The same images as the earlier run would have had them, and as the new one does. Their hashes differ."""
    if data.shape[1:] == before.input_shape[1:] and {data.shape[0], before.input_shape[0]} == {1, 3}:
        yield from ((part.images[:, :1].repeat(before.input_shape[0], 1), part.images) for part in data.parts.values())
    for origin in (data.origin, before.origin):
        if origin and origin.path:
            with suppress(fn.InputError, OSError):  # the earlier pictures may be gone
                read = partial(formats.read, origin.path, **asdict(origin.reading))
                then, now = (read(shape=shape).parts for shape in (before.input_shape, data.shape))
                yield from ((then[name].images, now[name].images) for name in then)


def _knowing(before: Run, job: Job, source: Source) -> Job:
    """The new run also knows the images that the earlier one trained on, and how prepared pictures look."""
    run, known = job.run, sources.seen_by(before, source)
    assert run.start is not None
    if before.input_shape != run.input_shape and before.has_one_input and run.has_one_input:
        known += [seen.hashes(now)[seen.among(then, known)] for then, now in _in_both_shapes(before, job.data)]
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
