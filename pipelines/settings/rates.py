"""The settings of how the learning rate changes, and the table of schedules."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from fnnet import schedules
from pipelines.settings.group import POSITIVE, SHARE, Group, setting


class Span(NamedTuple):
    """A run's lengths in steps: all of it, its warm-up, and the time in which a decaying rate falls tenfold."""

    steps: int
    warmup: int
    tenfold: int


class Schedule(NamedTuple):
    """A row of `SCHEDULES`: a function (rate, span) -> schedule, and the one further setting that it reads."""

    make: Callable[[float, Span], schedules.Schedule]
    reads: str | None = None
    ends_at_zero: bool = False


def _constant(lr: float, _: Span) -> schedules.Schedule:
    return schedules.exponential(lr, 1.0)


SCHEDULES = {
    "plateau": Schedule(_constant, "patience"),  # `fnnet.fit` makes the cuts
    "constant": Schedule(_constant),
    "step": Schedule(lambda lr, span: schedules.step(lr, span.tenfold), "decay_epochs"),
    "exponential": Schedule(lambda lr, span: schedules.exponential(lr, 0.1 ** (1 / span.tenfold)), "decay_epochs"),
    "cosine": Schedule(lambda lr, span: schedules.cosine(lr, span.steps), ends_at_zero=True),
    "linear": Schedule(lambda lr, span: schedules.linear(lr, span.steps, span.warmup), "warmup", ends_at_zero=True),
    "one_cycle": Schedule(lambda lr, span: schedules.one_cycle(lr, span.steps), ends_at_zero=True),
}


@dataclass(frozen=True)
class Rates(Group):
    """A row of `SCHEDULES`, and its options."""

    schedule: str = setting("plateau", "how the rate changes", choices=SCHEDULES)
    patience: int = setting(2, "plateau: epochs without a lower validation error before a cut", POSITIVE)
    decay_epochs: int = setting(5, "step, exponential: epochs in which the rate falls tenfold", POSITIVE)
    warmup: float = setting(0.1, "linear: the share of steps over which the rate rises", SHARE)

    def unused(self) -> dict[str, str]:
        others = {row.reads for row in SCHEDULES.values() if row.reads} - {SCHEDULES[self.schedule].reads}
        return dict.fromkeys(others, f"--schedule {self.schedule}")

    @property
    def plateau(self) -> int | None:
        """The patience of the plateau rule, if the run follows it."""
        return self.patience if self.schedule == "plateau" else None

    @property
    def ends_at_zero(self) -> bool:
        """Whether the schedule is laid out over the run's whole length."""
        return SCHEDULES[self.schedule].ends_at_zero

    def build(self, lr: float, *, epochs: int, steps_per_epoch: int) -> schedules.Schedule:
        """The rate at each step, before any cut by the plateau rule."""
        steps = epochs * steps_per_epoch
        span = Span(steps, int(self.warmup * steps), self.decay_epochs * steps_per_epoch)
        return SCHEDULES[self.schedule].make(lr, span)
