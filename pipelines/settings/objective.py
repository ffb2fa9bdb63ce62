"""The settings of the loss."""

from dataclasses import dataclass

import fnnet as fn
from pipelines.settings.group import SHARE, Group, setting


@dataclass(frozen=True)
class Objective(Group):
    """What training lowers."""

    loss: str = setting("cross_entropy", "what training lowers", choices=("cross_entropy", "mse"))
    label_smoothing: float = setting(0.0, "the share of each target spread over all classes", SHARE)

    def unused(self) -> dict[str, str]:
        return {} if self.loss == "cross_entropy" else {"label_smoothing": f"--loss {self.loss}"}

    def build(self) -> fn.Op:
        """The named loss."""
        if self.loss == "mse":
            return fn.mean_squared_error()
        return fn.softmax_cross_entropy(label_smoothing=self.label_smoothing)
