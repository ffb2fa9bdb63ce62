"""A run, as a value."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

import fnnet as fn
from fnnet.core.shapes import Array, sample, shape_of
from fnnet.metrics import Epoch
from fnnet.trees import Tree
from pipelines.data.load import Origin
from pipelines.notebook import Shown
from pipelines.pictures.glyph_style import Style
from pipelines.settings.whole import Settings

FORMAT = 2


class Start(NamedTuple):
    """The trained weights that a run started from: their name, and the layers that were kept and that were new.

    is_prepared: whether its pictures were made to look like the images of the run that it started from.
    knows_seen:  whether it is known which images that run trained on.
    """

    source: str
    kept: tuple[str, ...]
    new: tuple[str, ...]
    is_prepared: bool = False
    knows_seen: bool = True


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Run:
    """A run as its folder holds it. `fnnet.apply(run.model, run.params, x)` gives its logits.

    loss:      None if it is the user's own, and was not passed to `load_run`.
    classes:   empty unless the model chooses one class for each sample. Then `test_scores` has the run's figures.
    seen:      a hash of each image that it, or a run that it started from, trains on. Format 1 has none until resumed.
    behaviour: what the user's own model, loss and optimizer did when it was saved; see `pipelines.behaviour`.
    best:      with early stopping, the weights after the epoch with the lowest validation error.
    """

    path: Path
    model: fn.Op
    loss: fn.Op | None
    settings: Settings
    progress: fn.Progress
    input_shape: tuple
    classes: tuple[str, ...]
    glyph_style: Style | None
    origin: Origin | None
    fingerprint: dict[str, str]
    steps_per_epoch: int
    shards: int
    seen: Array | None
    behaviour: Tree = field(default_factory=dict)
    best: Tree = field(default_factory=dict)
    test_accuracy: float | None = None
    test_scores: dict[str, Any] = field(default_factory=dict)
    start: Start | None = None
    started_in_format: int = FORMAT

    @property
    def has_one_input(self) -> bool:
        return not isinstance(self.input_shape[0], tuple)

    @cached_property
    def output_shape(self) -> Any:
        return shape_of(fn.apply(self.model, self.params, sample(self.input_shape, np.float32)))

    @property
    def params(self) -> Tree:
        """The weights to predict with: the best ones with early stopping, and averaged if the run keeps an average."""
        return self.best or fn.optim.averaged(self.progress.state.params, self.progress.state.opt_state)

    @property
    def history(self) -> tuple[Epoch, ...]:
        return self.progress.history

    @property
    def steps(self) -> int:
        return self.progress.state.step

    @property
    def stopped_early(self) -> bool:
        patience = self.settings.course.early_stopping
        return bool(patience and fn.schedules.stalled(self.history, patience))

    @property
    def finished(self) -> bool:
        return len(self.history) >= self.settings.course.epochs or self.stopped_early

    @property
    def metrics(self) -> dict[str, Any]:
        """What `metrics.json` holds."""
        figures: dict[str, Any] = {"test_accuracy": self.test_accuracy, "steps": self.steps, "finished": self.finished}
        figures |= {} if self.classes else {"test_scores": self.test_scores}
        return figures | {"shards": self.shards, "history": [epoch._asdict() for epoch in self.history]}

    def after(self, progress: fn.Progress) -> "Run":
        """The run one step later."""
        keeps_best = self.settings.course.early_stopping and progress.epoch_ended
        is_best = keeps_best and not fn.schedules.stalled(progress.history, 1)
        best = fn.optim.averaged(progress.state.params, progress.state.opt_state) if is_best else self.best
        return replace(self, progress=progress, best=best, test_accuracy=None, test_scores={})

    def __repr__(self) -> str:
        return f"Run(path={str(self.path)!r}, steps={self.steps}, test_accuracy={self.test_accuracy})"

    def __str__(self) -> str:
        from pipelines.runs.overview import overview  # it builds on this module

        return overview(self)

    def _repr_html_(self) -> str:
        return cast(Shown, self.__str__()).html
