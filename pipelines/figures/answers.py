"""Figures of what a classifier says, and why."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

import fnnet as fn
from fnnet.core.checks import at_least, require
from fnnet.core.shapes import Array, arrays
from pipelines.figures.canvas import Figure, Sheet, drawing, pictures, short
from pipelines.figures.subject import Images, Trained, first_images, subject_of
from pipelines.inference.measures import Answers, answers
from pipelines.inference.scoring import answers_of, for_each_class
from pipelines.runs.sources import Source
from pipelines.terms import in_callers_terms

MOST_CELLS, MOST_NAMES, MOST_COUNTS = 200, 64, 26  # along a side of the confusion matrix
COLUMNS, MISTAKES = 8, 24


def _names(classes: Sequence[Any], count: int) -> Sequence[Any]:
    require(len(classes) in (0, count), f"the model tells {count} classes apart, but {len(classes)} are named")
    return classes if len(classes) else range(count)


def _answered(run: Trained, data: Source, classes: Sequence[str]) -> tuple[fn.Dataset, Answers, Sequence[Any]]:
    subject = subject_of(run)
    test, classes = subject.labelled(data, tuple(classes))
    if subject.run and subject.run.classes:
        return test, answers_of([subject.run], test), _names(classes, len(subject.run.classes))
    require(len(test), "the data set is empty")
    logits, labels = fn.predict(subject.model, subject.params, test.images), test.labels
    is_classifier = isinstance(logits, np.ndarray) and logits.ndim == 2 and isinstance(labels, np.ndarray)
    require(is_classifier and labels.size == len(test), "this figure needs one label and a score for each class")
    require(np.isfinite(logits).all(), "the model's scores are NaN or infinite")
    logits = for_each_class(max(2, logits.shape[1]), logits)
    expected = f"this figure is for classes; expected labels from 0 to {logits.shape[1] - 1}"
    require(np.isin(labels, range(logits.shape[1])).all(), expected)
    return test, answers(logits, labels.ravel().astype(int)), _names(classes, logits.shape[1])


@in_callers_terms
def confusion(run: Trained, data: Source = None, *, classes: Sequence[str] = ()) -> Figure:
    """How often each class is taken for each other, on the test images of `data` or else on the run's own."""
    return confusion_of(*_answered(run, data, classes)[1:])


@drawing()
def confusion_of(given: Answers, classes: Sequence[Any]) -> Figure:
    """Colour shows only mistakes, since the diagonal would drown them. Of very many classes, several share a cell."""
    side, cells, edges = min(9, 3 + 0.3 * len(classes)), min(len(classes), MOST_CELLS), (-0.5, len(classes) - 0.5)
    counts, wrong = (
        np.histogram2d(given.label[rows], given.said[rows], cells, (edges, edges))[0].astype(int)
        for rows in (slice(None), given.label != given.said)
    )
    figure, most = Figure((side + 0.8, side), layout="compressed"), max(1, wrong.max())
    axes = figure.subplots()
    image = axes.imshow(wrong, cmap="Oranges", vmin=0, vmax=most, extent=(*edges, *edges[::-1]))
    label = "mistakes" + f", in cells of about {len(classes) / cells:.2g} classes a side" * (cells < len(classes))
    figure.colorbar(image, ticks=MaxNLocator(6, integer=True), label=label, shrink=0.7)
    axes.set(xlabel="predicted class", ylabel="true class")
    axes.set_title(f"{wrong.sum():,} of {counts.sum():,} answers are wrong", size=10)
    if len(classes) <= MOST_NAMES:
        names, font = [short(name) for name in classes], 9 if len(classes) <= MOST_COUNTS else 6
        axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2), size=font)
        axes.set_yticks(range(len(names)), names, size=font)
    for row, column in np.argwhere(counts) if len(classes) <= MOST_COUNTS else ():
        ink, weight = "white" if wrong[row, column] > 0.6 * most else "black", "bold" if row == column else None
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", size=8, color=ink, weight=weight)
    return figure


@in_callers_terms
def mistakes(run: Trained, data: Source = None, *, classes: Sequence[str] = (), count: int = MISTAKES) -> Figure:
    """The `count` test images that the model gets wrong with the most confidence."""
    at_least(1, count=count)
    return mistakes_of(*_answered(run, data, classes), count)


@drawing()
def mistakes_of(test: fn.Dataset, given: Answers, classes: Sequence[Any], count: int = MISTAKES) -> Figure:
    """Under each image are its true class, the predicted class, and the probability that was given to that."""
    images: Any = first_images(test.images)
    require(images is not None, "this figure needs images of shape (C, H, W)")
    order, sheet = np.argsort(-given.confidence, kind="stable"), Sheet(has_bars=False)
    wrong = order[(given.said != given.label)[order]]
    rows = wrong[:count]
    sheet.title(f"{len(wrong):,} of {len(test):,} answers are wrong" + "; the surest come first" * (len(rows) > 1))
    captions = [
        f"is {short(classes[true], 16)}\nsaid {short(classes[said], 10)}, {confidence:.0%}"
        for true, said, confidence in zip(given.label[rows], given.said[rows], given.confidence[rows], strict=True)
    ]
    if captions:
        sheet.tiles(pictures(images[rows]), COLUMNS, captions=captions)
    return sheet.finished()


@in_callers_terms
@drawing()
def saliency(
    run: Trained, data: Images = None, *, label: str | int | None = None, classes: Sequence[str] = (), count: int = 8
) -> Figure:
    """Up to `count` images, and under each how much each pixel moves the score of a class, from `fn.saliency`.

    The class is the predicted one, unless `label` gives the name or the number of another.
    """
    at_least(1, count=count)
    subject, sheet = subject_of(run), Sheet()
    x, classes = subject.inputs(data, count, tuple(classes))
    out = fn.apply(subject.model, subject.params, x)
    require(not isinstance(out, tuple), "saliency needs a model with one output; add a layer that picks one")
    scores = out.reshape(len(out), out.shape[1] if out.ndim > 1 else 1, -1).sum(axis=2)
    has_one_logit = scores.shape[1] == 1 and len(classes) == 2  # it speaks for the second class, and against the first
    scores = for_each_class(2, scores) if has_one_logit else scores
    names = _names(classes, scores.shape[1])
    known = list(map(str, names)) if isinstance(label, str) else range(len(names))
    require(label is None or label in known, f"there is no class {label!r} among the model's {len(names)}")
    labels = scores.argmax(axis=1) if label is None else np.full(len(out), [*known].index(label))
    slopes = fn.saliency(subject.model, subject.params, x, 0 if has_one_logit else labels)
    images, slope = next(pair for pair in zip(arrays(x), arrays(slopes), strict=True) if pair[0].ndim == 4)
    require(np.isfinite(slope).all(), "the model's gradients are NaN or infinite")
    slope = slope * (2 * labels - 1).reshape(-1, 1, 1, 1) if has_one_logit else slope
    maps, colours, meaning = _as_maps(slope)
    captions = [f"{'said' if label is None else 'for'} {short(names[number], 14)}" for number in labels]
    if len(names) == 1:  # a single output names no class
        captions = [f"output {score:.3g}" for score in scores[:, 0]]
        meaning = meaning.replace("class's score", "output")
    sheet.title(meaning)
    for rows in (slice(first, first + COLUMNS) for first in range(0, len(maps), COLUMNS)):
        sheet.tiles(pictures(images[rows], images), COLUMNS, captions=captions[rows])
        sheet.tiles(maps[rows], COLUMNS, colours, label="relative\nslope")
    return sheet.finished()


def _as_maps(slope: Array) -> tuple[Array, ScalarMappable, str]:
    """A map for each image, on a scale of its own that a few outliers do not set; its colours; and their meaning."""
    is_grey = slope.shape[1] == 1
    maps = slope[:, 0] if is_grey else np.abs(slope).max(axis=1)
    unit = np.reshape([np.quantile(np.abs(one[one != 0]), 0.995) if one.any() else 1 for one in maps], (-1, 1, 1))
    if is_grey:
        meaning = "A brighter pixel raises the class's score where the map is red, and lowers it where it is blue"
        return maps / unit, ScalarMappable(Normalize(-1, 1), "RdBu_r"), meaning
    meaning = "The brighter the map, the more a change of that pixel's colour moves the class's score"
    return maps / unit, ScalarMappable(Normalize(0, 1), "inferno"), meaning
