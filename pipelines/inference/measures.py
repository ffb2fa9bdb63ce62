"""From logits and labels to the figures of `evaluate`, and from those to text."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import fnnet as fn
from fnnet.core.shapes import Array
from pipelines.text import table

MATRIX_UP_TO, SHOWN_UP_TO = 1000, 64  # classes. The confusion matrix grows with their square
CLASS_HEADER = ("class", "images", "recall", "precision")
FORMS = {
    "accuracy": "accuracy {:.2%}", "top5_accuracy": "top-5 {:.2%}", "mean_iou": "mean IoU {:.2%}",
    "precision": "precision {:.2%}", "recall": "recall {:.2%}", "f1": "F1 {:.2%}", "loss": "loss {:.4f}",
    "mean_absolute_error": "mean absolute error {:.4g}", "root_mean_squared_error": "root mean squared error {:.4g}",
    "r_squared": "R² {:.3f}",
}  # fmt: skip


class Answers(NamedTuple):
    """All that the figures need of the logits, with one value for each image. `rank` is 0 for a right answer."""

    label: Array
    said: Array
    confidence: Array
    rank: Array
    loss: Array


def answers(logits: Array, labels: Array) -> Answers:
    """Ties go to the lower class."""
    own, log_probabilities = labels[:, None], fn.metrics.log_softmax(logits)
    right = np.take_along_axis(logits, own, axis=1)
    ahead = (logits > right) | ((logits == right) & (np.arange(logits.shape[1]) < own))
    loss = -np.take_along_axis(log_probabilities, own, axis=1)[:, 0]
    return Answers(labels, logits.argmax(axis=1), np.exp(log_probabilities.max(axis=1)), ahead.sum(axis=1), loss)


def scores(given: Answers, classes: Sequence[str], left_out: int | None, unreadable: int = 0) -> dict[str, Any]:
    """All figures, as JSON's types. The loss is plain cross-entropy. A figure that would mean nothing is None."""
    count, is_right = len(classes), given.rank == 0
    totals = (np.bincount(part, minlength=count).tolist() for part in (given.label[is_right], given.label, given.said))
    pairs = Counter(zip(given.label.tolist(), given.said.tolist(), strict=True))
    return {
        "accuracy": float(is_right.mean()),
        "top5_accuracy": float((given.rank < 5).mean()) if count > 5 else None,
        "loss": float(given.loss.mean(dtype=np.float64)),
        "count": len(given.label),
        "left_out": left_out,
        "unreadable": unreadable,
        "classes": [
            {
                "name": name,
                "count": true,
                "recall": right / true if true else None,
                "precision": right / said if said else None,
            }
            for name, right, true, said in zip(classes, *totals, strict=True)
        ],
        "confusion": [[pairs[a, b] for b in range(count)] for a in range(count)] if count <= MATRIX_UP_TO else None,
        "mistakes": [
            {"true": classes[true], "predicted": classes[said], "count": times}
            for (true, said), times in pairs.most_common()
            if true != said
        ],
    }


def chance(result: dict[str, Any]) -> float | None:
    """The accuracy of always naming the commonest class, if the result is not clearly better than that."""
    share = max(row["count"] for row in result["classes"]) / result["count"]
    noise = 2 * math.sqrt(share * (1 - share) / result["count"])
    margin = min(max(noise, share / 4), (1 - share) / 4)
    return share if share < 1 and result["accuracy"] <= share + margin else None


def figures(result: dict[str, Any]) -> str:
    """Those of the main figures that a result has."""
    return ", ".join(form.format(result[name]) for name, form in FORMS.items() if result.get(name) is not None)


def headline(result: dict[str, Any]) -> str:
    """The main figures on one line, with the images that they are of."""
    line = f"{figures(result)}, on {result['count']:,} images"
    if result.get("unreadable"):
        line += f" (and not on {result['unreadable']:,} with no sign or several, which fnnet predict names)"
    if result["left_out"] is None:
        return f"{line}, which may include training images: the data of a run from before 0.3.0 was not found"
    return line + (f"; left out {result['left_out']:,} that were trained on" if result["left_out"] else "")


def class_rows(result: dict[str, Any]) -> list[tuple[Any, ...]]:
    """Each class's name, count, recall and precision, for display."""
    return [
        (row["name"], row["count"], *("-" if row[k] is None else f"{row[k]:.2%}" for k in ("recall", "precision")))
        for row in result["classes"]
    ]


def as_text(result: dict[str, Any]) -> str:
    """`scores` for the terminal."""
    if "classes" not in result:
        return headline(result)
    names = [row["name"] for row in result["classes"]]
    if len(names) <= SHOWN_UP_TO:
        rows = [(name, *row) for name, row in zip(names, result["confusion"], strict=True)]
        mistakes = table(("true \\ predicted", *names), rows)
    else:
        mistakes = table(("true", "predicted", "images"), [tuple(row.values()) for row in result["mistakes"][:20]], 2)
        mistakes += "\nThese are the commonest mistakes; --json gives them all."
    return "\n\n".join((headline(result), table(CLASS_HEADER, class_rows(result)), mistakes))
