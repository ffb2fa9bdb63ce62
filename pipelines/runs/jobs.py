"""Starts a new run or resumes a saved one, and refuses what would mix two runs."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import arrays
from fnnet.data import steps_per_epoch
from fnnet.execution.shards import for_training
from fnnet.trees import Tree, leaves
from pipelines import behaviour
from pipelines.data.load import Data
from pipelines.inference.tasks import task_of
from pipelines.pictures.glyph_style import style_of
from pipelines.runs import seen, targets
from pipelines.runs.description import custom_kinds, describe
from pipelines.runs.folder import load_run
from pipelines.runs.learner import Learner, Own, learner_of, new_learner, set_own_apart
from pipelines.runs.run import Run
from pipelines.runs.sources import Source, data_of, load, training_part
from pipelines.settings.group import CUSTOM, flag
from pipelines.settings.recipes import settings_for
from pipelines.settings.whole import Settings


class Job(NamedTuple):
    """A run, with all that is needed to take it further."""

    run: Run
    learner: Learner
    data: Data
    train: fn.Dataset

    def stream(self, workers: int | None, grad_norms: bool = False) -> Iterator[fn.Progress]:
        """The progress after each of the run's remaining steps."""
        run, validation = self.run, self.validation()
        ready = partial(targets.with_float_targets, output_shape=run.output_shape)
        parts = ready(self.train), ready(validation) if validation else None
        errors = bool(run.classes) or task_of(run, self.train).has_accuracy
        return self.learner.stream(run.progress, *parts, workers, errors=errors, grad_norms=grad_norms)

    def validation(self) -> fn.Dataset | None:
        """The validation images, less those that the run which this one started from has trained on."""
        run, part = self.run, self.data.validation
        if run.settings.course.all_data:
            return None
        return part[~seen.among(part.images, [run.seen])] if run.start else part


def start(source: Source, chosen: dict[str, Any], own: Own) -> Job:
    """A run at step 0, from random weights. Nothing is written."""
    data = load(source, settings_for(chosen))
    return first_job(settings_for(targets.for_targets(chosen, data), data), own, data)


def first_job(settings: Settings, own: Own, data: Data) -> Job:
    """The run that these settings describe, with random weights."""
    train, course = training_part(settings, data), settings.course
    learner, progress = new_learner(settings, own, train, targets.outputs_for(data))
    out = fn.predict(learner.model, progress.state.params, data.train[:8].images)
    classes = targets.classes_for(data, out, learner.loss, settings.objective.loss)
    run = Run(
        path=Path(),
        model=learner.model,
        loss=learner.loss,
        settings=settings,
        progress=progress,
        input_shape=data.shape,
        classes=classes,
        glyph_style=style_of(train.images) if classes and not isinstance(train.images, tuple) else None,
        origin=data.origin,
        fingerprint=data.fingerprint(),
        steps_per_epoch=steps_per_epoch(train, course.batch_size),
        shards=len(for_training(arrays(train[: course.batch_size].images)[0].shape, course.shards)),
        seen=seen.hashes(train.images),
    )
    return Job(replace(run, behaviour=_behaviour(run, own, data)), learner, data, train)


def resume(folder: Path, source: Source, chosen: dict[str, Any]) -> Job:
    """A saved run. Of its settings only `epochs` may change."""
    chosen, own = set_own_apart(chosen)
    run = load_run(folder, own.get("model"), own.get("loss"))
    _refuse_clashes(run, {name: value for name, value in chosen.items() if name != "model" or name not in own})
    _refuse_missing_code(run, own)
    extended = _extended(run, chosen.get("epochs", run.settings.course.epochs))
    data = _as_split_then(run, data_of(run, source))
    is_same = data.fingerprint() == run.fingerprint and run.classes in (data.classes, ())
    require(is_same, f"{folder} was trained on other data than {data.headline}")
    _refuse_other_code(run, own, data)
    run, train, state = extended, training_part(run.settings, data), run.progress.state
    learner = learner_of(run.model, state.params, run.settings, own | {"loss": run.loss}, train)
    require(
        _shapes(learner.optimizer.init(state.params)) == _shapes(state.opt_state),
        f"{folder} holds the state of another optimizer than this; pass the same one as optimizer=",
    )
    if run.seen is None and "model" in own:
        require(_scores_as_saved(run, learner, data), f"{folder} was trained with another model than this")
    hashes = seen.hashes(train.images) if run.seen is None else run.seen
    run = replace(run, origin=data.origin or run.origin, seen=hashes, behaviour=_behaviour(run, own, data))
    return Job(run, learner, data, train)


def _as_split_then(run: Run, data: Data) -> Data:
    """A script that loads a format 1 run's file again gets today's split, but the run goes on with its own."""
    then, now = run.origin, data.origin
    if then and now and now.rule != then.rule and (now.seed, now.reading) == (then.seed, then.reading):
        return data if data.fingerprint() == run.fingerprint else then.load(now.path)
    return data


def _behaviour(run: Run, own: Own, data: Data) -> Tree:
    """Of the user's own objects but the model, whose behaviour is taken at each checkpoint, with its weights."""
    found, steps = {}, run.settings.course.epochs * run.steps_per_epoch
    if "optimizer" in own:
        found["optimizer"] = behaviour.of_optimizer(own["optimizer"], run.progress.state.params, steps)
    if run.loss and custom_kinds(describe(run.loss)):
        some = targets.with_float_targets(data.train[: behaviour.BATCH], run.output_shape)
        found["loss"] = behaviour.of_loss(run.loss, run.output_shape, some.labels)
    return found


def _refuse_clashes(run: Run, chosen: dict[str, Any]) -> None:
    saved = run.settings.by_name()
    for name in sorted(chosen.keys() - {"epochs"}):
        require(name in saved, f"there is no setting named {name}")
        was = run.shards if name == "shards" and saved[name] is None and chosen[name] else saved[name]
        require(
            chosen[name] == was, f"{flag(name)} {chosen[name]} clashes with {run.path}, which was started with {was}"
        )


def _refuse_missing_code(run: Run, own: Own) -> None:
    """A folder holds no code, so the user's own must be passed again. A loss of fnnet's is rebuilt."""
    is_missing = {"loss": not run.loss, "optimizer": run.settings.update.optimizer == CUSTOM and "optimizer" not in own}
    for name in filter(is_missing.get, is_missing):
        raise fn.InputError(f"{run.path} was started with your own {name}; in a script, pass the same one as {name}=")


def _refuse_other_code(run: Run, own: Own, data: Data) -> None:
    """What is passed again must do what it did. Format 1 did not record that."""
    now = {
        **_behaviour(run, own, data),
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
