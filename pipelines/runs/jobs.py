"""Starts a new run or resumes a saved one, and refuses what would mix two runs."""

import math
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.data import steps_per_epoch
from fnnet.execution.shards import for_training
from fnnet.trees import Tree, leaves
from pipelines import behaviour
from pipelines.data.load import Data, Origin, load_data
from pipelines.files import PathLike
from pipelines.pictures.glyph_style import style_of
from pipelines.runs import seen
from pipelines.runs.folder import load_run
from pipelines.runs.learner import OWN_KINDS, Learner, Own, learner_of, new_learner, set_own_apart
from pipelines.runs.run import Run
from pipelines.settings.group import CUSTOM, flag
from pipelines.settings.recipes import settings_for
from pipelines.settings.whole import Settings


class Job(NamedTuple):
    """A run, with all that is needed to take it further."""

    run: Run
    learner: Learner
    data: Data
    train: fn.Dataset


def start(source: Data | PathLike | None, chosen: dict[str, Any]) -> Job:
    """A run at step 0. Nothing is written."""
    chosen, own = set_own_apart(chosen)
    if "optimizer" in own:
        chosen = {"schedule": "constant"} | chosen
        require(chosen["schedule"] in ("constant", "plateau"), "give the schedule to your own optimizer, as its rate")
    data = _load(source, settings_for(chosen))
    settings = settings_for(chosen, data)
    train, course = training_part(settings, data), settings.course
    learner, progress = new_learner(settings, own, train, len(data.classes))
    out = fn.predict(learner.model, progress.state.params, train.images[:1]).shape[1:]
    require(
        out == (len(data.classes),),
        f"the model gives outputs of shape {out}, but there are {len(data.classes)} classes",
    )
    run = Run(
        path=Path(),
        model=learner.model,
        settings=settings,
        progress=progress,
        input_shape=data.shape,
        classes=data.classes,
        glyph_style=style_of(train.images),
        origin=data.origin,
        fingerprint=data.fingerprint(),
        steps_per_epoch=steps_per_epoch(train, course.batch_size),
        shards=len(for_training((min(len(train), course.batch_size), *data.shape), course.shards)),
        seen=seen.hashes(train.images),
    )
    return Job(replace(run, behaviour=_behaviour(run, own)), learner, data, train)


def resume(folder: Path, source: Data | PathLike | None, chosen: dict[str, Any]) -> Job:
    """A saved run. Of its settings only `epochs` may change."""
    chosen, own = set_own_apart(chosen)
    run = load_run(folder, own.get("model"))
    _refuse_clashes(run, {name: value for name, value in chosen.items() if name != "model" or name not in own})
    _refuse_other_code(run, own)
    run = _extended(run, chosen.get("epochs", run.settings.course.epochs))
    data = _as_split_then(run, data_of(run, source))
    is_same = (data.fingerprint(), data.classes) == (run.fingerprint, run.classes)
    require(is_same, f"{folder} was trained on other data than {data.headline}")
    train, state = training_part(run.settings, data), run.progress.state
    learner = learner_of(run.model, state.params, run.settings, own, train)
    require(
        _shapes(learner.optimizer.init(state.params)) == _shapes(state.opt_state),
        f"{folder} holds the state of another optimizer than this; pass the same one as optimizer=",
    )
    if run.seen is None and "model" in own:
        require(_scores_as_saved(run, learner, data), f"{folder} was trained with another model than this")
    run = replace(run, origin=data.origin or run.origin, seen=seen.hashes(train.images), behaviour=_behaviour(run, own))
    return Job(run, learner, data, train)


def data_of(run: Run, source: Data | PathLike | None = None) -> Data:
    """The run's data, read as it was then: from `source`, or else from where it was."""
    if isinstance(source, Data):
        return source
    require(source or run.origin, f"{run.path}: its data came from a script; pass it again as data")
    return origin_of(run).load(source)


def origin_of(run: Run) -> Origin:
    """How the run's data was read, or would have been if it came from a script."""
    origin = Origin(None, run.settings.course.split_seed, run.settings.reading)
    return run.origin or (origin._replace(rule=1) if run.started_in_format == 1 else origin)


def training_part(settings: Settings, data: Data) -> fn.Dataset:
    """The images that a run with these settings trains on."""
    if not settings.course.all_data:
        return data.train
    parts = (data.train, data.validation)
    return fn.Dataset(np.concatenate([p.images for p in parts]), np.concatenate([p.labels for p in parts]))


def _load(source: Data | PathLike | None, settings: Settings) -> Data:
    seed, reading = settings.course.split_seed, asdict(settings.reading)
    if not isinstance(source, Data):
        return load_data(source, seed=seed, **reading)
    origin = source.origin or Origin()
    loaded_with = asdict(origin.reading) | {"split_seed": origin.seed}
    for name, value in (reading | {"split_seed": seed}).items():
        is_met = not value or value == loaded_with[name] or name == "image_size"  # a layer can still resize
        require(is_met, f"{flag(name)} does not apply to data that is loaded already; give it to load_data")
    return source


def _as_split_then(run: Run, data: Data) -> Data:
    """A script that loads a format 1 run's file again gets today's split, but the run goes on with its own."""
    then, now = run.origin, data.origin
    if then and now and now.rule != then.rule and (now.seed, now.reading) == (then.seed, then.reading):
        return data if data.fingerprint() == run.fingerprint else then.load(now.path)
    return data


def _behaviour(run: Run, own: Own) -> Tree:
    """Of the user's own objects but the model, whose behaviour is taken at each checkpoint, with its weights."""
    if "optimizer" not in own:
        return {}
    steps = run.settings.course.epochs * run.steps_per_epoch
    return {"optimizer": behaviour.of_optimizer(own["optimizer"], run.progress.state.params, steps)}


def _refuse_clashes(run: Run, chosen: dict[str, Any]) -> None:
    saved = run.settings.by_name()
    for name in sorted(chosen.keys() - {"epochs"}):
        require(name in saved, f"there is no setting named {name}")
        was = run.shards if name == "shards" and saved[name] is None and chosen[name] else saved[name]
        require(
            chosen[name] == was, f"{flag(name)} {chosen[name]} clashes with {run.path}, which was started with {was}"
        )


def _refuse_other_code(run: Run, own: Own) -> None:
    """A folder holds no code, so what is passed again must do what it did. Format 1 did not record that."""
    for name in OWN_KINDS.keys() - {"model"} - own.keys():
        was_own = getattr(run.settings, name) == CUSTOM
        require(not was_own, f"{run.path} was started with your own {name}; in a script, pass the same one as {name}=")
    now = {
        **_behaviour(run, own),
        "model": behaviour.of_own_model(run.model, run.progress.state.params, run.input_shape),
    }
    for name, before in run.behaviour.items():
        require(
            behaviour.agree(before, now[name]),
            f"{run.path} was started with another {name}, as this one trains differently; "
            f"pass the same one as {name}=, or start a new run",
        )


def _scores_as_saved(run: Run, learner: Learner, data: Data) -> bool:
    """Format 1 recorded no behaviour, but the same model still gets the last scores that the run recorded."""
    last, score = run.history[-1] if run.history else None, partial(fn.evaluate, run.model, learner.loss, run.params)
    if last and last.steps == run.steps and last.validation_loss is not None:
        return math.isclose(score(data.validation).loss, last.validation_loss, rel_tol=1e-3, abs_tol=1e-5)
    if run.test_accuracy is None or run.settings.inputs.ten_crop:
        return True
    return math.isclose(score(data.test).accuracy or 0, run.test_accuracy, abs_tol=0.002 + 1 / len(data.test))


def _shapes(tree: Tree) -> dict[str, tuple[int, ...]]:
    return {path: np.shape(leaf) for path, leaf in leaves(tree).items()}


def _extended(run: Run, epochs: int) -> Run:
    before, rates, settings = run.settings.course.epochs, run.settings.rates, run.settings.changed(epochs=epochs)
    if epochs == before:
        return run
    state = "has already run down to zero" if run.finished else f"runs down to zero at epoch {before}"
    require(
        not rates.ends_at_zero,
        f"--epochs {epochs}: the {rates.schedule} schedule of {run.path} {state}; start a new run",
    )
    begun = -(-run.steps // run.steps_per_epoch)
    require(epochs >= begun, f"--epochs {epochs} counts from the start, and {run.path} has reached epoch {begun}")
    require(not run.stopped_early, f"--epochs {epochs}: {run.path} has stopped early; start a new run")
    return replace(run, settings=settings)
