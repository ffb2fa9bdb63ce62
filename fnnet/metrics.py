"""How good predictions are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fnnet.core.shapes import Array


class Tally(NamedTuple):
    """Running totals over samples. Adding two gives the tally of both."""

    samples: int = 0
    total_loss: float = 0.0
    mistakes: int = 0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.samples + other.samples, self.total_loss + other.total_loss, self.mistakes + other.mistakes)

    @property
    def loss(self) -> float:
        return self.total_loss / max(1, self.samples)

    @property
    def error(self) -> float:
        return self.mistakes / max(1, self.samples)

    @property
    def accuracy(self) -> float:
        return (self.samples - self.mistakes) / max(1, self.samples)


class Epoch(NamedTuple):
    """A row of a run's history. The training figures are means over the epoch's steps, with dropout on."""

    epoch: int
    steps: int
    rate_scale: float
    train_loss: float
    train_error: float
    validation_loss: float | None
    validation_error: float | None


def tally(mean_loss: float | np.floating, out: Array, targets: Array) -> Tally:
    """The tally of one batch. Mistakes are counted only where the targets are labels."""
    has_labels = targets.dtype.kind in "iu"
    mistakes = int(np.count_nonzero(out.argmax(axis=1) != targets)) if has_labels else 0
    return Tally(len(out), float(mean_loss) * len(out), mistakes)


def log_softmax(logits: Array) -> Array:
    """Log-probabilities along the last axis. Subtracting the maximum first changes nothing, but keeps exp finite."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def ensemble(logits: Sequence[Array]) -> Array:
    """Logits for the mean of several predictions' probabilities."""
    return np.logaddexp.reduce(log_softmax(np.stack(logits)), axis=0) - float(np.log(len(logits)))


def top_k_accuracy(logits: Array, labels: Array, k: int) -> float:
    """The share of samples whose label is among their `k` highest logits. Ties go to the lower class."""
    return float((np.argsort(-logits, axis=1, kind="stable")[:, :k] == labels[:, None]).any(axis=1).mean())


def confusion_matrix(logits: Array, labels: Array) -> Array:
    """Counts, with a row for each true class and a column for each predicted one."""
    classes = logits.shape[1]
    cells = labels.astype(np.int64) * classes + logits.argmax(axis=1)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)
