"""What a study is, and the pure function that does one of its runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

import fnnet as fn
from fnnet.core.checks import at_least, require
from fnnet.core.shapes import Shape
from fnnet.data import steps_per_epoch
from pipelines.identity import identify
from pipelines.settings.inputs import layers_of

CURVE_POINTS = 10
CURVE_IMAGES = 2000  # of each part, for the points before the last
SWEEP_SEED = 1000
QUICK_IMAGES = 4000


@dataclass(frozen=True)
class Arm:
    """One of the things compared.

    model:     an Op, or a function (input shape, classes) -> Op. Layers of one name start with the same weights.
    optimizer: called as `optimizer(schedule, weight_decay=...)`, as all of `fnnet.optim`'s can be.
    rates:     the learning rate; of several, a short sweep picks the best on the validation images.
    """

    name: str
    model: fn.Op | Callable[[Shape, int], fn.Op] = fn.models.tiny_alexnet
    optimizer: Callable[..., fn.optim.Optimizer] = fn.optim.momentum
    rates: Sequence[float] = (0.01,)


@dataclass(frozen=True)
class Condition:
    """Where the arms are compared: on how many training images (None is all), how long, and with which seeds.

    With a `pixel_scale`, images are centred and multiplied by it.
    """

    name: str = "all images"
    images: int | None = None
    epochs: int = 5
    seeds: Sequence[int] = (0, 1, 2)
    pixel_scale: float | None = None


@dataclass(frozen=True)
class Study:
    """Each arm is compared with the first, under each condition. All else here is shared by the arms.

    `schedule` is called as `schedule(rate, steps)`.
    """

    name: str
    arms: Sequence[Arm]
    conditions: Sequence[Condition] = (Condition(),)
    question: str = ""
    batch_size: int = 128
    weight_decay: float = 5e-4
    schedule: Callable[[float, int], fn.schedules.Schedule] = fn.schedules.linear

    def __post_init__(self) -> None:
        require(
            len({arm.name for arm in self.arms}) == len(self.arms) > 1, "a study needs two or more arms, named apart"
        )
        require(len({c.name for c in self.conditions}) == len(self.conditions) > 0, "conditions must be named apart")
        for condition in self.conditions:
            require(
                len(set(condition.seeds)) == len(condition.seeds) >= 3, "a study needs three or more different seeds"
            )
            at_least(1, epochs=condition.epochs, images=1 if condition.images is None else condition.images)
        for arm in self.arms:
            require(callable(arm.optimizer), f"arm {arm.name}: pass the optimizer's function, such as fnnet.optim.adam")
            require(isinstance(arm.rates, Sequence) and arm.rates, f"arm {arm.name}: rates must be a list of numbers")

    def quick(self) -> "Study":
        """A small form, to try a study out. It settles nothing."""

        def cut_down(condition: Condition) -> Condition:
            images = min(condition.images or QUICK_IMAGES, QUICK_IMAGES)
            epochs = min(condition.epochs, 5 * QUICK_IMAGES // images)
            return replace(
                condition, name=f"{condition.name}, cut down", images=images, epochs=epochs, seeds=condition.seeds[:3]
            )

        return replace(self, conditions=list(map(cut_down, self.conditions)))


class Trial(NamedTuple):
    """One run of a study: all that decides its result, but for the data."""

    model: fn.Op
    optimizer: fn.optim.Optimizer
    images: int
    epochs: int
    batch_size: int
    seed: int


def trial(
    study: Study, arm: Arm, condition: Condition, rate: float, seed: int, train: fn.Dataset, classes: int
) -> Trial:
    """The run of one arm under one condition."""
    model = arm.model if isinstance(arm.model, fn.Op) else arm.model(train.images.shape[1:], classes)
    if condition.pixel_scale:
        mean = tuple(fn.data.pixel_statistics(train[:1000])[0])
        model = fn.chain(pixels=fn.normalize(mean, condition.pixel_scale), **layers_of(model))
    images = min(len(train), condition.images or len(train))
    schedule = study.schedule(rate, condition.epochs * steps_per_epoch(train[:images], study.batch_size))
    return Trial(
        model,
        arm.optimizer(schedule, weight_decay=study.weight_decay),
        images,
        condition.epochs,
        study.batch_size,
        seed,
    )


def _some(data: fn.Dataset, count: int) -> fn.Dataset:
    return data if count >= len(data) else fn.data.split(data, count, seed=0, name="subset")[1]


def measured_epochs(epochs: int) -> set[int]:
    """The epochs after which a run is measured."""
    return set(np.ceil(np.arange(1, CURVE_POINTS + 1) * epochs / CURVE_POINTS).astype(int).tolist())


def run_trial(trial: Trial, data: tuple[fn.Dataset, fn.Dataset]) -> dict[str, Any]:
    """Trains on one thread, and measures with dropout off. The test set has no part in this."""
    model, loss, train, curve = trial.model, fn.softmax_cross_entropy(), _some(data[0], trial.images), []
    start = fn.Progress(fn.initial_state(model, trial.optimizer, train.images.shape[1:], seed=trial.seed))
    stream = fn.fit(
        model, loss, trial.optimizer, start, train, batch_size=trial.batch_size, epochs=trial.epochs, workers=1
    )
    try:
        for state, history in stream:
            if not state.tally.samples and len(history) in measured_epochs(trial.epochs):
                params, point = fn.optim.averaged(state.params, state.opt_state), {"epoch": float(len(history))}
                for name, part in (("train", train), ("validation", data[1])):
                    images = part if len(history) == trial.epochs else _some(part, CURVE_IMAGES)
                    score = fn.evaluate(model, loss, params, images, workers=1)
                    if not np.isfinite(score.loss):
                        raise fn.DivergedError(f"the {name} loss became {score.loss} after step {state.step}")
                    point |= {f"{name}_loss": score.loss, f"{name}_error": score.error}
                curve.append(point)
    except fn.DivergedError as error:
        return {"curve": curve, "diverged": str(error)}
    return {"curve": curve, "diverged": None, "weights": identify(state.params)}
