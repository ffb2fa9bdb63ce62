"""The settings of the update, and the table of optimizers."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from fnnet import optim
from fnnet.core.checks import require
from fnnet.schedules import Schedule
from fnnet.trees import Tree, leaves
from pipelines.settings.group import COUNT, CUSTOM, POSITIVE, SHARE, Group, setting

ScheduleFrom = Callable[[float], Schedule]  # the run's schedule, for a given peak rate
MUON_STEPS = 3
ADAM_SHARE = 0.15  # beside Muon, the rate of the Adam that trains biases and the last layer, as a share of Muon's


class Rule(NamedTuple):
    """A row of `OPTIMIZERS`.

    make:   called as `make(schedule, weight_decay=..., decay_mask=...)`, and with `momentum` if it has that keyword.
    rate:   the default learning rate.
    extras: optional, (rate, schedule from a rate, params) -> further keywords.
    """

    make: Callable[..., optim.Optimizer]
    rate: float
    extras: Callable[[float, ScheduleFrom, Tree], dict[str, Any]] = lambda *_: {}


def _adam_beside_muon(lr: float, schedule: ScheduleFrom, params: Tree) -> dict[str, Any]:
    rest = optim.adam(schedule(ADAM_SHARE * lr), (0.8, 0.95))
    return {"steps": MUON_STEPS, "on": optim.other_than(optim.layers(list(params)[-1])), "rest": rest}


OPTIMIZERS = {
    "sgd": Rule(optim.sgd, 0.1),
    "momentum": Rule(optim.momentum, 0.01),
    "nesterov": Rule(optim.nesterov, 0.01),
    "adagrad": Rule(optim.adagrad, 0.01),
    "rmsprop": Rule(optim.rmsprop, 0.001),
    "adam": Rule(optim.adam, 0.001),
    "adamw": Rule(optim.adamw, 0.001),
    "muon": Rule(optim.muon, 0.02, _adam_beside_muon),
}


@dataclass(frozen=True)
class Update(Group):
    """A row of `OPTIMIZERS`, its options, and the pieces around it."""

    optimizer: str = setting("momentum", "the update rule", choices=(*OPTIMIZERS, CUSTOM))
    lr: float | None = setting(None, "the learning rate; each optimizer has its own default", POSITIVE)
    momentum: float = setting(0.9, "for momentum, nesterov and muon", SHARE)
    weight_decay: float = setting(5e-4, "pull towards zero", COUNT)
    decay_biases: bool = setting(True, "whether biases and batch-norm gains decay too")
    clip: float | None = setting(None, "the largest norm of the gradient", POSITIVE)
    freeze: str | None = setting(None, "layers that do not learn and run as at inference, as in conv1,conv2")
    freeze_norms: bool = setting(False, "freeze every batch norm too; small batches would spoil trained ones")
    average: float | None = setting(None, "use a moving average of the weights, with this decay", SHARE)

    @property
    def frozen_layers(self) -> list[str]:
        return [name.strip() for name in (self.freeze or "").split(",") if name.strip()]

    def unused(self) -> dict[str, str]:
        if self.optimizer == CUSTOM:
            return dict.fromkeys(("lr", "momentum", "weight_decay", "decay_biases"), "your own optimizer")
        has_momentum = "momentum" in inspect.signature(OPTIMIZERS[self.optimizer].make).parameters
        return {} if has_momentum else {"momentum": f"--optimizer {self.optimizer}"}

    def build(self, schedule: ScheduleFrom, params: Tree, own: optim.Optimizer | None = None) -> optim.Optimizer:
        """The named optimizer, or the user's own, with any clipping, freezing and averaging."""
        pieces = [optim.clip_norm(self.clip)] if self.clip else []
        pieces.append(own or self._named(schedule, params))
        for name in self.frozen_layers:
            selector = optim.layers(name)
            is_known = any(selector(path, ()) for path in leaves(params))
            require(is_known, f"--freeze: there is no layer {name} with parameters; there are {', '.join(params)}")
            pieces.append(optim.frozen(selector))
        return optim.chain(*pieces, *([optim.average(self.average)] if self.average else []))

    def _named(self, schedule: ScheduleFrom, params: Tree) -> optim.Optimizer:
        rule = OPTIMIZERS[self.optimizer]
        lr = self.lr or rule.rate
        options = {"weight_decay": self.weight_decay} | rule.extras(lr, schedule, params)
        if not self.decay_biases:
            options["decay_mask"] = optim.weights
        if "momentum" not in self.unused():
            options["momentum"] = self.momentum
        return rule.make(schedule(lr), **options)
