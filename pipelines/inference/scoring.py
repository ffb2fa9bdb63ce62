"""Scores a run, or an ensemble of runs, on labelled data."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Array, Shape
from pipelines.data import formats
from pipelines.data.load import Data, Origin, assemble, class_indices, fingerprint, size
from pipelines.data.sources import blame
from pipelines.files import PathLike
from pipelines.runs.folder import Run, as_run
from pipelines.runs.jobs import data_of
from pipelines.text import table

Runs = Run | PathLike | Sequence[Run | PathLike]


def as_runs(runs: Runs) -> list[Run]:
    """One run or several, loaded, and known to take the same images and give the same classes."""
    first, *others = map(as_run, runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs])
    for other in others:
        is_alike = (other.input_shape, other.classes) == (first.input_shape, first.classes)
        require(is_alike, f"{first.path} and {other.path} differ in their images or classes, so they make no ensemble")
    return [first, *others]


def expect_shape(run: Run, shape: Shape) -> None:
    """A run refuses images of a shape that it was not trained on."""
    require(
        shape == run.input_shape, f"its images are {size(shape)}, but {run.path} was trained on {size(run.input_shape)}"
    )


def logits_of(runs: Sequence[Run], images: Array, *, ten_crop: bool | None = None, workers: int | None = None) -> Array:
    """The logits of one run, or of the mean prediction of several. Each uses ten crops if it was set to."""
    expect_shape(runs[0], images.shape[1:])
    require(workers is None or workers > 0, f"--workers must be above 0, got {workers}")

    def of_run(run: Run) -> Array:
        if not (run.settings.inputs.ten_crop if ten_crop is None else ten_crop):
            return fn.predict(run.model, run.params, images, workers=workers)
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
        raise fn.DivergedError(f"{runs[0].path} gives NaN or infinite logits; train with a lower --lr")
    return logits


def images_to_score(run: Run, source: Data | fn.Dataset | PathLike | None, split: str | None = None) -> fn.Dataset:
    """The images to score, with the run's numbering of the classes.

    That is the source's test part. A source without one is scored whole, unless the run was trained on it.
    """
    if isinstance(source, fn.Dataset):
        return source
    if source is None or isinstance(source, Data):
        data = data_of(run, source)
        require(
            source or fingerprint(data.test) == run.fingerprint["test"],
            f"the data has changed since {run.path} was trained: {data}",
        )
        return fn.Dataset(data.test.images, class_indices(data.test.labels, data.classes, run.classes))
    contents = formats.read(Path(source), split=split, shape=run.input_shape)
    with blame(str(source)):
        labelled = {name: part for name, part in contents.parts.items() if part.labels is not None}
        require(labelled, "it has no labels, so it can be predicted, but not scored")
        if "test" not in labelled or len(contents.parts) == 1:
            with suppress(fn.InputError):
                own = assemble(contents, run.origin or Origin())
                if own.fingerprint() == run.fingerprint:
                    return own.test
        images, labels, _ = labelled.get("test") or labelled.get("validation") or next(iter(labelled.values()))
        expect_shape(run, images.shape[1:])
        assert labels is not None
        return fn.Dataset(images, class_indices(labels, contents.classes, run.classes))


def scores(logits: Array, labels: Array, classes: Sequence[str]) -> dict[str, Any]:
    """All figures, as JSON's types. The loss is plain cross-entropy; a share of nothing is None."""
    loss = float(fn.softmax_cross_entropy().forward({}, (logits, labels))[0])
    confusion = fn.metrics.confusion_matrix(logits, labels)
    counts = zip(
        classes, confusion.diagonal().tolist(), confusion.sum(1).tolist(), confusion.sum(0).tolist(), strict=True
    )
    return {
        "accuracy": fn.metrics.top_k_accuracy(logits, labels, 1),
        "top5_accuracy": fn.metrics.top_k_accuracy(logits, labels, 5),
        "loss": loss,
        "count": len(labels),
        "classes": [
            {
                "name": name,
                "count": true,
                "recall": right / true if true else None,
                "precision": right / said if said else None,
            }
            for name, right, true, said in counts
        ],
        "confusion": confusion.tolist(),
    }


def evaluate(
    runs: Runs,
    data: Data | fn.Dataset | PathLike | None = None,
    *,
    split: str | None = None,
    ten_crop: bool | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """`scores` of a run, or of several as an ensemble, on their own test set or on other data."""
    loaded = as_runs(runs)
    for other in loaded[1:] if data is None else ():
        is_shared = other.fingerprint["test"] == loaded[0].fingerprint["test"]
        require(is_shared, f"{loaded[0].path} and {other.path} have different test sets; choose one with --data")
    test = images_to_score(loaded[0], data, split)
    require(len(test), "the data set is empty")
    return scores(logits_of(loaded, test.images, ten_crop=ten_crop, workers=workers), test.labels, loaded[0].classes)


def headline(result: dict[str, Any]) -> str:
    """The main figures of `scores` on one line."""
    return "accuracy {accuracy:.2%}, top-5 {top5_accuracy:.2%}, loss {loss:.4f}, on {count:,} images".format(**result)


def class_rows(result: dict[str, Any]) -> list[tuple[Any, ...]]:
    """Each class's name, count, recall and precision, for display."""
    return [
        (row["name"], row["count"], *("-" if row[k] is None else f"{row[k]:.2%}" for k in ("recall", "precision")))
        for row in result["classes"]
    ]


CLASS_HEADER = ("class", "images", "recall", "precision")


def as_text(result: dict[str, Any]) -> str:
    """`scores` for the terminal."""
    names = [row["name"] for row in result["classes"]]
    confusion = table(
        ("true \\ predicted", *names), [(n, *row) for n, row in zip(names, result["confusion"], strict=True)]
    )
    matrix = confusion if len(names) <= 64 else "--json gives the confusion matrix"
    return "\n\n".join((headline(result), table(CLASS_HEADER, class_rows(result)), matrix))
