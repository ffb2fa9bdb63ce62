"""The figures of a run whose targets are not one class for each sample: numbers, images, masks or several labels.

A loss of the user's own does not say what the outputs mean, so it is asked. If it is lowest where the outputs equal the
targets, they are estimates of the targets. If it is lowest where their sigmoid does, they are logits. If neither holds,
as for the distances of a siamese net, the loss is the only figure.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from toolz import merge_with

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Array
from fnnet.execution.shards import chunks
from pipelines.runs.run import Run
from pipelines.runs.targets import favours_the_label, loss_at, with_float_targets

SURE = 12.0  # a logit whose probability is all but 1


class Task(NamedTuple):
    """What a run's outputs mean.

    answers: outputs -> what the run says, in the form of the targets.
    truth:   targets -> the same form.
    totals:  (answers, truth) -> sums, which add up over the chunks of a data set.
    figures: the sums over all chunks -> figures by their names.
    """

    answers: Callable[[Any], Any] = lambda out: out
    truth: Callable[[Any], Any] = lambda targets: targets
    totals: Callable[[Any, Any], dict[str, Any]] = lambda *_: {}
    figures: Callable[..., dict[str, Any]] = dict

    @property
    def has_accuracy(self) -> bool:
        return self.figures in (_class_figures, _pixel_figures, _yes_figures)


def _share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole > 0 else None


def _error_totals(said: Array, true: Array) -> dict[str, Any]:
    true = true.astype(np.float64)
    error = said - true
    spread = {"rows": len(true), "sums": true.sum(axis=0), "squares": (true**2).sum(axis=0)}
    return {"absolute": np.abs(error).sum(), "squared": (error**2).sum(), **spread}


def _error_figures(absolute: float, squared: float, rows: int, sums: Array, squares: Array) -> dict[str, Any]:
    """R² is the share of the targets' variance that the run explains."""
    values, unexplained = rows * np.size(sums), _share(squared, np.sum(squares - sums**2 / rows))
    return {
        "mean_absolute_error": float(absolute / values),
        "root_mean_squared_error": float(np.sqrt(squared / values)),
        "r_squared": None if unexplained is None else 1 - unexplained,
    }


def _class_totals(classes: int, said: Array, true: Array) -> dict[str, Any]:
    parts = {"right": true[said == true], "said": said, "true": true}
    return {name: np.bincount(part.ravel(), minlength=classes) for name, part in parts.items()}


def _class_figures(right: Array, said: Array, true: Array) -> dict[str, Any]:
    return {"accuracy": _share(right.sum(), true.sum())}


def _pixel_figures(right: Array, said: Array, true: Array) -> dict[str, Any]:
    """A class's intersection over union: the pixels that have it and were given it, of those for which either holds."""
    overlaps = list(map(_share, right, said + true - right))
    mean = float(np.mean([overlap for overlap in overlaps if overlap is not None]))
    return _class_figures(right, said, true) | {"mean_iou": mean, "iou": overlaps}


def _yes_figures(right: Array, said: Array, true: Array) -> dict[str, Any]:
    return _class_figures(right, said, true) | {
        "precision": _share(right[1], said[1]),
        "recall": _share(right[1], true[1]),
        "f1": _share(2 * right[1], said[1] + true[1]),
    }


def _labels(out_shape: tuple[int, ...], targets: Array) -> Array:
    """The class of each sample or pixel, from labels or probabilities."""
    is_probabilities = targets.shape[1:] == out_shape
    return targets.argmax(axis=1) if is_probabilities else targets.reshape(-1, *out_shape[1:]).astype(np.int64)


def _class_task(loss: fn.Op, out: Array, some: Array, targets: Array) -> Task | None:
    classes, truth = out.shape[1], partial(_labels, out.shape[1:])
    if some.shape == out.shape:
        is_one_hot = np.isin(targets, (0, 1)).all() and (targets.sum(axis=1) == 1).all()
        if not (is_one_hot or loss.kind == "softmax_cross_entropy"):
            return None
    elif some.size * classes != out.size or not np.isin(targets, np.arange(classes)).all():
        return None
    if not favours_the_label(loss, some, truth(some), classes):
        return None
    figures = _pixel_figures if out.ndim > 2 else _class_figures
    return Task(partial(np.argmax, axis=1), truth, partial(_class_totals, classes), figures)


def _value_task(loss: fn.Op, out: Array, some: Array, targets: Array) -> Task | None:
    values, at = some.reshape(out.shape).astype(np.float64), partial(loss_at, loss, some)
    with np.errstate(all="ignore"):
        logits = np.log(values / (1 - values)).clip(-SURE, SURE)
    as_values, as_logits = at(values), at(logits)
    if not min(as_values, as_logits) <= min(at(out), at(0 * out), at(0 * out + 1)) + 1e-4:
        return None

    def estimates(out: Array) -> Array:
        return 0.5 + 0.5 * np.tanh(0.5 * out) if as_logits < as_values else out

    def truth(targets: Array) -> Array:
        return targets.reshape(-1, *out.shape[1:])

    if not np.isin(targets, (0, 1)).all():
        return Task(estimates, truth, _error_totals, _error_figures)
    return Task(
        lambda out: (estimates(out) > 0.5).astype(np.int64),
        lambda targets: truth(targets).astype(np.int64),
        partial(_class_totals, 2),
        _pixel_figures if out.ndim > 2 else _yes_figures,
    )


def loss_of(run: Run) -> fn.Op:
    """The loss that a run was trained with."""
    if run.loss is None:
        raise fn.InputError(f"{run.path}: its loss is your own; in a script, pass it to load_run as loss=")
    return run.loss


def task_of(run: Run, test: fn.Dataset) -> Task:
    """What the run's outputs mean, for these targets."""
    test, loss = with_float_targets(test, run.output_shape), loss_of(run)
    some, targets = test[:: len(test) // 256 + 1], test.labels
    out = fn.predict(run.model, run.params, some.images)
    if isinstance(out, tuple) or isinstance(some.labels, tuple):
        return Task()
    task = _class_task(loss, out, some.labels, targets) if out.ndim > 1 and out.shape[1] > 1 else None
    return task or (_value_task(loss, out, some.labels, targets) if some.labels.size == out.size else None) or Task()


def task_scores(run: Run, test: fn.Dataset, left_out: int | None, workers: int | None = None) -> dict[str, Any]:
    """The run's own loss and the figures that fit its task, as JSON's types. `accuracy` is None without classes."""
    task, test = task_of(run, test), with_float_targets(test, run.output_shape)

    def totals(chunk: fn.Dataset) -> dict[str, Any]:
        out = fn.predict(run.model, run.params, chunk.images, workers=workers)
        loss = float(loss_of(run).forward({}, (out, chunk.labels))[0])
        require(np.isfinite(loss), f"{run.path} has the loss {loss} on these images; check them and their targets")
        return {"loss": loss * len(chunk)} | task.totals(task.answers(out), task.truth(chunk.labels))

    sums = merge_with(sum, (totals(test[rows]) for rows in chunks(test.images)))
    common = {"accuracy": None, "loss": sums.pop("loss") / len(test)}
    if not loss_of(run).is_mean:  # then it is not the mean of the chunks' losses either
        common["loss"] = fn.evaluate(run.model, loss_of(run), run.params, test, workers=workers).loss
    return common | task.figures(**sums) | {"count": len(test), "left_out": left_out}
