"""How good predictions are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fnnet.core import Array, LayerError, Op, arrays
from fnnet.core.checks import at_least, checked, require


class Tally(NamedTuple):
    """Running totals over samples. Where there are no classes, as in a regression, the mistakes are None."""

    samples: int = 0
    total_loss: float = 0.0
    mistakes: float | None = 0

    def plus(self, other: "Tally") -> "Tally":
        """The tally of both."""
        mistakes = None if self.mistakes is None or other.mistakes is None else self.mistakes + other.mistakes
        return Tally(self.samples + other.samples, self.total_loss + other.total_loss, mistakes)

    @property
    def loss(self) -> float:
        return self.total_loss / max(1, self.samples)

    @property
    def error(self) -> float | None:
        return None if self.mistakes is None else self.mistakes / max(1, self.samples)

    @property
    def accuracy(self) -> float | None:
        return None if self.mistakes is None else (self.samples - self.mistakes) / max(1, self.samples)


class Epoch(NamedTuple):
    """A row of a run's history. The training figures are means over the epoch's steps, with dropout on."""

    epoch: int
    steps: int
    rate_scale: float
    train_loss: float
    train_error: float | None
    validation_loss: float | None
    validation_error: float | None

    @property
    def score(self) -> float | None:
        """What a run tries to lower: the validation error, or where there is none, the validation loss."""
        return self.validation_loss if self.validation_error is None else self.validation_error


def _labels(out: Array, targets: Array) -> Array | None:
    """The class of each sample or pixel, if that is what the targets hold for these (N, classes, ...) outputs."""
    if targets.shape == out.shape:
        is_one_hot = out.ndim == 2 and np.isin(targets, (0, 1)).all() and (targets.sum(axis=1) == 1).all()
        return targets.argmax(axis=1) if is_one_hot else None
    shape = (len(out), *out.shape[2:])
    if targets.shape not in (shape, (len(out), 1, *shape[1:])):
        return None
    are_classes = targets.dtype.kind in "iub" or (targets % 1 == 0).all()
    return targets.reshape(shape) if are_classes and targets.min() >= 0 and targets.max() < out.shape[1] else None


def _predicted(out: Array, labels: Array) -> Array:
    """The class with the highest output. Outputs with a NaN are a mistake, and get the first class that is wrong."""
    highest, is_nan = out.argmax(axis=1), np.isnan(out)
    return np.where(is_nan.any(axis=1), labels == 0, highest) if is_nan.any() else highest


def _threshold(loss: Op, out: Array, targets: Array) -> float:
    """Above which a single output means class 1. If 0 and 1 are perfect outputs, it is a probability, else a logit."""
    classes = np.resize([0, 1], out.shape)
    try:
        value, _ = loss.forward({}, (classes.astype(out.dtype), classes.astype(targets.dtype).reshape(targets.shape)))
    except LayerError:  # a softmax over one output knows no class 1
        return np.inf
    return 0 if value > 0.01 else 0.5


def _wrong(loss: Op, out: Any, targets: Any) -> Array | None:
    """For each sample or pixel, whether its class is mistaken."""
    if isinstance(out, tuple) or isinstance(targets, tuple):
        return None
    if out.ndim > 1 and out.shape[1] > 1:
        labels = _labels(out, targets)
        return None if labels is None else _predicted(out, labels) != labels
    if out.size == targets.size and np.isin(targets, (0, 1)).all():  # one output for two classes
        wrong = np.isnan(out) | ((out > _threshold(loss, out[:2], targets[:2])) != targets.reshape(out.shape))
        return wrong[:, 0] if out.ndim > 1 else wrong
    return None


def tally(loss: Op, value: float | np.floating, out: Any, targets: Any) -> Tally:
    """The tally of one batch, whose loss is `value`. With a class for each pixel, a sample can be partly wrong."""
    samples, wrong = len(arrays(out)[0]), _wrong(loss, out, targets)
    mistakes = None if wrong is None else int(wrong.sum()) if wrong.ndim == 1 else float(wrong.mean()) * samples
    return Tally(samples, float(value) * samples, mistakes)


def log_softmax(logits: Array, axis: int = -1) -> Array:
    """Log-probabilities along an axis. Subtracting the maximum first changes nothing, but keeps exp finite."""
    shifted = logits - logits.max(axis=axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


@checked
def ensemble(logits: Sequence[np.ndarray] | np.ndarray) -> Array:
    """Logits for the mean of several predictions' probabilities."""
    return np.logaddexp.reduce(log_softmax(np.stack(list(logits))), axis=0) - float(np.log(len(logits)))


def _expect_labels(logits: Array, labels: Any) -> Array:
    labels = np.asarray(labels)
    found = _labels(logits, labels) if logits.ndim == 2 and logits.shape[1] > 1 and labels.size else None
    got = f"got shapes {logits.shape} and {labels.shape}"
    require(
        found is not None, f"expected (N, classes) logits, and N labels from 0 to classes - 1 or one-hot rows; {got}"
    )
    return np.asarray(found, np.int64)


@checked
def top_k_accuracy(logits: np.ndarray, labels: np.ndarray | Sequence, k: int) -> float:
    """The share of samples whose label is among their `k` highest logits. Ties go to the lower class. NaN is wrong."""
    at_least(1, k=k)
    labels = _expect_labels(logits, labels)
    is_among = (np.argsort(-logits, axis=1, kind="stable")[:, :k] == labels[:, None]).any(axis=1)
    return float((is_among & ~np.isnan(logits).any(axis=1)).mean())


@checked
def confusion_matrix(logits: np.ndarray, labels: np.ndarray | Sequence) -> Array:
    """Counts, with a row for each true class and a column for each predicted one. NaN is the first wrong class."""
    labels, classes = _expect_labels(logits, labels), logits.shape[1]
    return np.bincount(labels * classes + _predicted(logits, labels), minlength=classes**2).reshape(classes, classes)
