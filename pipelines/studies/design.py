"""What a study is."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import fnnet as fn
from fnnet.core.checks import at_least, require
from fnnet.core.shapes import Shape

SWEEP_SEED = 1000
QUICK_IMAGES = 4000


@dataclass(frozen=True)
class Arm:
    """One of the things compared.

    model:     an Op, or a function (input shape, classes) -> Op. Layers of one name start with the same weights.
    optimizer: called as `optimizer(schedule, weight_decay=...)`, as all of `fnnet.optim`'s can be.
    rates:     the learning rate; of several, a short sweep picks the best on the validation images.
               The sweep adds rates for as long as the best one lies at its edge.
    control:   the name of a second arm to compare this one with, besides the study's first.
    """

    name: str
    model: fn.Op | Callable[[Shape, int], fn.Op] = fn.models.tiny_alexnet
    optimizer: Callable[..., fn.optim.Optimizer] = fn.optim.momentum
    rates: Sequence[float] = (0.01,)
    control: str | None = None


@dataclass(frozen=True)
class Condition:
    """Where the arms are compared: on how many training images (None is all), how long, and with which seeds.

    With a `pixel_scale`, images are centred and multiplied by it. With a `target`, such as 0.25, the study counts
    the steps until the training error falls to it. The runs of a sweep last `sweep_share` of the epochs.
    """

    name: str = "all images"
    images: int | None = None
    epochs: int = 5
    seeds: Sequence[int] = (0, 1, 2)
    pixel_scale: float | None = None
    target: float | None = None
    sweep_share: float = 0.25

    def for_sweep(self) -> "Condition":
        """The condition under which rates are tried: shorter, and with a seed of its own."""
        return replace(self, epochs=math.ceil(self.epochs * self.sweep_share), seeds=[SWEEP_SEED])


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
            require(0 <= (condition.target or 0) < 1, f"target must be from 0 to below 1, got {condition.target}")
            require(
                0 < condition.sweep_share <= 1,
                f"sweep_share must be above 0 and at most 1, got {condition.sweep_share}",
            )
        for arm in self.arms:
            require(callable(arm.optimizer), f"arm {arm.name}: pass the optimizer's function, such as fnnet.optim.adam")
            require(isinstance(arm.rates, Sequence) and arm.rates, f"arm {arm.name}: rates must be a list of numbers")
            others = [other.name for other in self.arms if other is not arm]
            require(arm.control in (None, *others), f"arm {arm.name}: its control must be one of {', '.join(others)}")

    def quick(self) -> "Study":
        """A small form, to try a study out. It settles nothing."""

        def cut_down(condition: Condition) -> Condition:
            images = min(condition.images or QUICK_IMAGES, QUICK_IMAGES)
            epochs = min(condition.epochs, 5 * QUICK_IMAGES // images)
            return replace(
                condition, name=f"{condition.name}, cut down", images=images, epochs=epochs, seeds=condition.seeds[:3]
            )

        return replace(self, conditions=list(map(cut_down, self.conditions)))
