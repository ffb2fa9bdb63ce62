"""The one way to train: a run and a study's trial each build a `Learner`, and follow its stream."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import shape_of
from fnnet.data import steps_per_epoch
from fnnet.trees import Tree
from pipelines.runs.layers import with_frozen
from pipelines.settings.group import CUSTOM
from pipelines.settings.inputs import behind
from pipelines.settings.whole import Settings

Own = dict[str, Any]  # the objects that a script passed in place of names, by their settings
OWN_KINDS = {"model": fn.Op, "loss": fn.Op, "optimizer": fn.optim.Optimizer}


class Learner(NamedTuple):
    """All that decides the course of training, but for the data. It holds no weights."""

    settings: Settings
    model: fn.Op
    loss: fn.Op
    optimizer: fn.optim.Optimizer

    def stream(
        self, start: fn.Progress, train: fn.Dataset, validation: fn.Dataset | None, workers: int | None,
        *, errors: bool = True, grad_norms: bool = False,
    ) -> Iterator[fn.Progress]:  # fmt: skip
        """The progress after each step."""
        course = self.settings.course
        return fn.fit(
            self.model, self.loss, self.optimizer, start, train, validation,
            batch_size=course.batch_size, epochs=course.epochs, plateau=self.settings.rates.plateau,
            early_stopping=course.early_stopping, errors=errors, shards=course.shards, workers=workers,
            grad_norms=grad_norms,
        )  # fmt: skip


def set_own_apart(chosen: dict[str, Any]) -> tuple[dict[str, Any], Own]:
    """The chosen settings as plain values, and the objects that were among them."""
    for name in OWN_KINDS:
        require(chosen.get(name) != CUSTOM, f"pass your own {name} itself, in place of its name")
    own = {name: chosen[name] for name, kind in OWN_KINDS.items() if isinstance(chosen.get(name), kind)}
    return chosen | dict.fromkeys(own, CUSTOM), own


def new_learner(settings: Settings, own: Own, train: fn.Dataset, classes: int) -> tuple[Learner, fn.Progress]:
    """The learner that the settings describe, and its progress before the first step."""
    shape, image_size = shape_of(train.images), settings.reading.image_size
    network = own.get("model") or settings.network.build(settings.inputs.out_shape(shape, image_size), classes)
    model = with_frozen(behind(settings.inputs.build(train, image_size), network), settings.update)
    state = fn.initial_state(model, fn.optim.chain(), shape, seed=settings.course.seed)
    learner = learner_of(model, state.params, settings, own, train)
    return learner, fn.Progress(state._replace(opt_state=learner.optimizer.init(state.params)))


def learner_of(model: fn.Op, params: Tree, settings: Settings, own: Own, train: fn.Dataset) -> Learner:
    """The learner for a model that exists already."""
    steps = steps_per_epoch(train, settings.course.batch_size)
    schedule = partial(settings.rates.build, epochs=settings.course.epochs, steps_per_epoch=steps)
    optimizer = settings.update.build(schedule, params, own.get("optimizer"))
    return Learner(settings, model, own.get("loss") or settings.objective.build(), optimizer)
