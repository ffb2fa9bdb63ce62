"""Scores a run, or an ensemble of runs, on labelled data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Array, shape_of
from pipelines.files import PathLike
from pipelines.inference.held_out import expect_shape, held_out
from pipelines.inference.measures import Answers, answers, scores
from pipelines.inference.tasks import task_scores
from pipelines.runs.folder import Run, as_run
from pipelines.runs.sources import Source

Runs = Run | PathLike | Sequence[Run | PathLike]
LOGITS_AT_ONCE = 1 << 22
SMALLEST = 1e-6  # probability


def as_runs(runs: Runs) -> list[Run]:
    """Runs that say the class of a picture."""
    first, *others = _loaded(runs)
    require(
        first.classes and first.has_one_input,
        f"{first.path} does not give a class for one image; in a script, call fn.predict(run.model, run.params, x)",
    )
    return [first, *others]


def _loaded(runs: Runs) -> list[Run]:
    """One run or several, loaded, and known to take the same images and give the same classes."""
    first, *others = map(as_run, runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs])
    for other in others:
        is_alike = (other.input_shape, other.classes) == (first.input_shape, first.classes)
        require(is_alike, f"{first.path} and {other.path} differ in their images or classes, so they make no ensemble")
    return [first, *others]


def logits_of(runs: Sequence[Run], images: Any, *, ten_crop: bool | None = None, workers: int | None = None) -> Array:
    """The logits of one run, or of the mean prediction of several. Each uses ten crops if it was set to."""
    expect_shape(runs[0], shape_of(images))
    require(workers is None or workers > 0, f"--workers must be above 0, got {workers}")

    def of_run(run: Run) -> Array:
        if not (run.settings.inputs.ten_crop if ten_crop is None else ten_crop):
            return _as_logits(run, fn.predict(run.model, run.params, images, workers=workers))
        require(run.output_shape != (1,), "--ten-crop needs a model with an output for each class")
        require(
            run.settings.inputs.crop, f"--ten-crop needs a run that was trained with --crop, and {run.path} was not"
        )
        layers = dict(run.model.children)
        before = fn.chain(whole=fn.identity(), **{n: layers.pop(n) for n in ("resize", "center_crop") if n in layers})
        model, chunks = fn.chain(**layers), (images[first : first + 64] for first in range(0, len(images), 64))
        resized = (fn.predict(before, {}, chunk, workers=workers) for chunk in chunks)
        return np.concatenate(
            [fn.predict(model, run.params, x, ten_crop=run.settings.inputs.crop, workers=workers) for x in resized]
        )

    logits = of_run(runs[0]) if len(runs) == 1 else fn.metrics.ensemble([of_run(run) for run in runs])
    if not np.isfinite(logits).all():
        raise fn.DivergedError(f"{runs[0].path} gives NaN or infinite logits; start a new run with a lower --lr")
    return logits


def _as_logits(run: Run, out: Array) -> Array:
    """Values whose softmax is the probability of each class. What the outputs mean depends on the loss."""
    loss = run.loss.kind if run.loss else None
    if out.shape[1] == 1 or loss == "softmax_cross_entropy":
        return for_each_class(len(run.classes), out)
    if loss == "sigmoid_cross_entropy":
        return -np.logaddexp(0, -out)
    if loss == "mean_squared_error" or _last_layer(run.model).kind == "softmax":
        # They are probabilities already. Below a small value the logarithm goes on straight, which keeps their order.
        return np.log(np.maximum(out, SMALLEST)) + np.minimum(out - SMALLEST, 0)
    return out


def _last_layer(model: fn.Op) -> fn.Op:
    return _last_layer(model[-1]) if model.kind == "chain" else model


def for_each_class(classes: int, logits: Array) -> Array:
    """One logit for two classes says how much likelier the second is."""
    return logits if logits.shape[1] == classes else np.c_[np.zeros_like(logits), logits]


def answers_of(
    runs: Sequence[Run], test: fn.Dataset, *, ten_crop: bool | None = None, workers: int | None = None
) -> Answers:
    """What the runs say to each image. With thousands of classes, the logits are never all held at once."""
    step = max(1, LOGITS_AT_ONCE // len(runs[0].classes))
    chunks = (test[first : first + step] for first in range(0, len(test), step))
    parts = [answers(logits_of(runs, c.images, ten_crop=ten_crop, workers=workers), c.labels.ravel()) for c in chunks]
    return Answers(*map(np.concatenate, zip(*parts, strict=True)))


def evaluate(
    runs: Runs, data: Source = None, *, ten_crop: bool | None = None, workers: int | None = None, **choices: Any
) -> dict[str, Any]:
    """The scores of a run, or of several as an ensemble, on their own test set or on other data.

    Images that any of the runs trained on are not scored, and `left_out` counts them. `choices` say how a path is
    read, as for `load_data`, and `notes` how it was. A run without classes gets the figures that fit its task.
    """
    loaded = _loaded(runs)
    test = held_out(loaded, data, **choices)
    if not loaded[0].classes:
        require(len(loaded) == 1 and not ten_crop, f"{loaded[0].path} has no classes, as ensembles and --ten-crop need")
        return task_scores(loaded[0], test.data, test.left_out, workers) | {"notes": list(test.notes)}
    given = answers_of(loaded, test.data, ten_crop=ten_crop, workers=workers)
    return scores(given, loaded[0].classes, test.left_out, test.unreadable) | {"notes": list(test.notes)}
