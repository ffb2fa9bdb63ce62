"""A trial is one run of a study. It is a pure function of its settings, its code and the data."""

import hashlib
import math
from typing import Any, NamedTuple

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.data import steps_per_epoch
from fnnet.trees import Tree, leaves
from pipelines import behaviour
from pipelines.data.load import Data
from pipelines.runs.description import describe
from pipelines.runs.learner import Learner, Own, new_learner, set_own_apart
from pipelines.settings.whole import Settings
from pipelines.studies.design import Arm, Condition, Study
from pipelines.studies.layers import layer_sizes

CURVE_POINTS = 10
CURVE_IMAGES = 1000  # of each part, for the points before the last
Parts = tuple[fn.Dataset, fn.Dataset]  # training and validation images; the test set has no part in a study


class Trial(NamedTuple):
    """`facts` are what can be written down of the model and the schedule; `behaviour` is what the code does."""

    settings: Settings
    own: Own
    images: int
    classes: int
    facts: Tree = fn.freeze()
    behaviour: Tree = fn.freeze()
    points: int = CURVE_POINTS

    @property
    def measured_epochs(self) -> set[int]:
        """The epochs after which the trial is measured. The last is always among them."""
        epochs = self.settings.course.epochs
        return {math.ceil(point * epochs / self.points) for point in range(1, self.points + 1)}

    def with_seed(self, seed: int) -> "Trial":
        return self._replace(settings=self.settings.changed(seed=seed))

    def begin(self, train: fn.Dataset) -> tuple[Learner, fn.Progress, fn.Dataset]:
        """The learner, its progress before the first step, and the images that it trains on."""
        chosen = _some(train, self.images)
        return *new_learner(self.settings, self.own, chosen, self.classes), chosen


def trial_of(study: Study, arm: Arm, condition: Condition, rate: float, data: Data) -> Trial:
    """The trial of one arm under one condition, with seed 0."""
    train, classes = data.train[: condition.images], len(data.classes)
    steps = condition.epochs * steps_per_epoch(train, study.batch_size)
    schedule = study.schedule(rate, steps)
    chosen, own = set_own_apart({
        "model": arm.model if isinstance(arm.model, fn.Op) else arm.model(data.shape, classes),
        "optimizer": arm.optimizer(schedule, weight_decay=study.weight_decay),
        "schedule": "constant", "epochs": condition.epochs, "batch_size": study.batch_size,
        "subtract_mean": bool(condition.pixel_scale), "pixel_scale": condition.pixel_scale or 1.0,
    })  # fmt: skip
    trial = Trial(Settings(**chosen), own, len(train), classes)
    facts = {"model": describe(own["model"]), "rates": [f"{schedule(step):.9g}" for step in range(steps)]}
    return trial._replace(facts=facts, behaviour=_behaviour(trial, data.train))


def _behaviour(trial: Trial, train: fn.Dataset) -> Tree:
    learner, start, chosen = trial.with_seed(0).begin(train)
    params, shape, course = start.state.params, train.images.shape[1:], trial.settings.course
    steps = course.epochs * steps_per_epoch(chosen, course.batch_size)
    return {
        "start": behaviour.of_values(params),
        "model": behaviour.of_model(learner.model, params, shape),
        "step": behaviour.of_step(learner.model, learner.loss, params, chosen[: course.batch_size]),
        "loss": behaviour.of_loss(learner.loss, (trial.classes,), chosen.labels),
        "optimizer": behaviour.of_optimizer(learner.optimizer, params, steps),
    }


def _some(data: fn.Dataset, count: int) -> fn.Dataset:
    return data if count >= len(data) else fn.data.split(data, count, seed=0, name="subset")[1]


def run_trial(trial: Trial, data: Parts) -> dict[str, Any]:
    """Trains on one thread, and measures with dropout off."""
    require(
        behaviour.agree(trial.behaviour, _behaviour(trial, data[0])),
        "an arm behaves differently in a worker, which imports your modules for itself; "
        "give the workers the same files, and change no module's values after it is imported",
    )
    (learner, start, train), curve = trial.begin(data[0]), []
    epochs, batch = trial.settings.course.epochs, _some(train, trial.settings.course.batch_size)
    layers = {"start": layer_sizes(learner.model, learner.loss, start.state.params, batch)}
    try:
        for progress in learner.stream(start, train, None, workers=1):
            state, epoch = progress.state, len(progress.history)
            if progress.epoch_ended and epoch in trial.measured_epochs:
                parts = [part if epoch == epochs else _some(part, CURVE_IMAGES) for part in (train, data[1])]
                curve.append({"epoch": float(epoch), "step": state.step} | _measures(learner, state, *parts))
    except fn.DivergedError as error:
        return {"curve": curve, "diverged": str(error), "layers": layers}
    layers["end"] = layer_sizes(learner.model, learner.loss, state.params, batch)
    weights = b"".join(leaf.tobytes() for leaf in leaves(state.params).values())
    return {"curve": curve, "diverged": None, "layers": layers, "weights": hashlib.sha256(weights).hexdigest()[:16]}


def _measures(learner: Learner, state: fn.TrainState, train: fn.Dataset, validation: fn.Dataset) -> dict[str, Any]:
    params, point = fn.optim.averaged(state.params, state.opt_state), dict[str, Any]()
    for name, part in (("train", train), ("validation", validation)):
        score = fn.evaluate(learner.model, learner.loss, params, part, workers=1)
        if not np.isfinite(score.loss):
            raise fn.DivergedError(f"the {name} loss became {score.loss} after step {state.step}")
        point |= {f"{name}_loss": score.loss, f"{name}_error": score.error}
    return point
