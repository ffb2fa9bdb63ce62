"""The settings of the loss."""

from dataclasses import dataclass

import fnnet as fn
from pipelines.settings.group import CUSTOM, SHARE, Group, setting


@dataclass(frozen=True)
class Objective(Group):
    """What training lowers."""

    loss: str = setting("cross_entropy", "what training lowers", choices=("cross_entropy", "mse", CUSTOM))
    label_smoothing: float = setting(0.0, "the share of each target spread over all classes", SHARE)

    def unused(self) -> dict[str, str]:
        cause = "your own loss" if self.loss == CUSTOM else f"--loss {self.loss}"
        return {} if self.loss == "cross_entropy" else {"label_smoothing": cause}

    def build(self) -> fn.Op:
        """The named loss."""
        if self.loss == "mse":
            return fn.mean_squared_error()
        return fn.softmax_cross_entropy(label_smoothing=self.label_smoothing)
