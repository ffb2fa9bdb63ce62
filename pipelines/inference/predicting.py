"""Predicts the classes of pictures, folders of pictures, and data files."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from toolz import groupby, partition_all

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Array
from pipelines.data import formats, pictures
from pipelines.data.account import Account
from pipelines.data.arrays import Samples, samples
from pipelines.data.kinds import is_picture, kinds_of
from pipelines.data.load import as_value
from pipelines.data.picture_sets import PREPARED_SIDE
from pipelines.data.pixels import Range, parsed
from pipelines.data.reading import Reading
from pipelines.data.sources import ARCHIVE, Entry, blame, entries
from pipelines.files import PathLike
from pipelines.inference import outputs
from pipelines.inference.scoring import Runs, as_runs, expect_shape, logits_of
from pipelines.pictures.glyph_style import on_ground_of
from pipelines.pictures.preparing import Sign, preparer, signs_of
from pipelines.runs.run import Run
from pipelines.terms import worded
from pipelines.text import printable

VALUES_AT_ONCE = 1 << 22


class Item(NamedTuple):
    """A picture or a row, with its own id if it has one. Only a picture that was searched for signs has a `size`."""

    name: str
    id: str | None = None
    lines: Sequence[Sequence[Sign]] = ()
    size: tuple[float, float] | None = None
    error: str | None = None

    @property
    def signs(self) -> list[Sign]:
        return [sign for line in self.lines for sign in line]


def predict(
    runs: Runs,
    inputs: PathLike | Array | Sequence[PathLike],
    *,
    kaggle: PathLike | None = None,
    save_inputs: PathLike | None = None,
    workers: int | None = None,
    **reading: Any,
) -> list[dict[str, Any]]:
    """For each image {"input", "label", "confidence"}, and for each file that cannot be used {"input", "error"}.

    A picture that was searched for signs also has "lines" and "signs"; docs/predicting.md describes them.
    Several runs predict as an ensemble. `kaggle` names a CSV to write, with the columns ImageId and Label;
    `save_inputs` names a folder for PNGs of what the network saw. `reading` are the choices of `load_data`.
    """
    loaded, results, answers = as_runs(runs), list[dict[str, Any]](), []
    run, paths = loaded[0], list[Path]()
    if isinstance(inputs, np.ndarray):
        items = _rows(run, "array", samples(inputs))
    else:
        paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else list(map(Path, inputs))
        items = chain.from_iterable(_items(run, path, reading) for path in paths)
    if kaggle is not None:
        outputs.check_submission(Path(kaggle), paths)
    if save_inputs is not None:
        require(not Path(save_inputs).is_file(), f"--save-inputs {save_inputs} is a file; name a folder")
    for item, guesses in _guesses(loaded, items, workers):
        results.append(row := _result(run, item, guesses))
        if "label" in row:
            answers.append((item.id or str(len(results)), row["label"]))
        for number, sign in enumerate(item.signs if save_inputs is not None else (), 1):
            name = f"{len(results)}-{Path(item.name).stem[:50]}" + f"-{number}" * (len(guesses) > 1)
            outputs.save_input(Path(save_inputs or ""), name, sign.pixels)
    if kaggle is not None:
        try:
            outputs.write_submission(Path(kaggle), answers, len(answers) == len(results))
        except fn.InputError as error:
            results.append({"input": str(kaggle), "error": worded(str(error))})
    return results


def as_text(row: dict[str, Any]) -> str:
    """The input, the label and the confidence, with tabs between them. A sheet gets a line for each of its own."""
    lines = [(str(row["label"]), row["confidence"])]
    if "signs" in row:
        sure = (math.prod(sign["confidence"] for sign in line) for line in groupby("line", row["signs"]).values())
        lines = list(zip(row["lines"], sure, strict=True))
    return "\n".join(f"{printable(row['input'])}\t{printable(label)}\t{share:.1%}" for label, share in lines)


def _guesses(runs: list[Run], items: Iterator[Item], workers: int | None) -> Iterator[tuple[Item, list[Any]]]:
    """Each item with the (class name, confidence) of each of its signs."""
    for group in partition_all(max(1, VALUES_AT_ONCE // math.prod(runs[0].input_shape)), items):
        images = [fn.data.to_float(sign.pixels) for item in group for sign in item.signs]
        logits = logits_of(runs, np.stack(images), workers=workers) if images else np.empty((0, 1))
        names = [runs[0].classes[index] for index in logits.argmax(1)]
        guesses = zip(names, np.exp(fn.metrics.log_softmax(logits).max(1)).tolist(), strict=True)
        yield from ((item, list(islice(guesses, len(item.signs)))) for item in group)


def _result(run: Run, item: Item, guesses: list[Any]) -> dict[str, Any]:
    if item.error:
        return {"input": item.name, "error": worded(item.error)}
    row = {"input": item.name, "label": as_value(guesses[0][0]), "confidence": math.prod(p for _, p in guesses)}
    if item.size is None:
        return row
    remaining, signs, lines = iter(guesses), [], []
    joint = "" if all(len(name) == 1 for name in run.classes) else " "
    for number, line in enumerate(item.lines, 1):
        names = []
        for sign, (name, confidence) in zip(line, remaining, strict=False):
            box = np.multiply(sign.box, item.size * 2).round().astype(int).tolist()
            if sign.is_several:
                problem = f"the signs near x={box[0]}, y={box[1]} touch and cannot be parted; write them further apart"
                return {"input": item.name, "error": f"{item.name}: {problem}"}
            signs.append({"label": as_value(name), "confidence": confidence, "box": box, "line": number})
            names.append(name)
        lines.append(joint.join(names))
    return row | ({"label": " ".join(lines)} if len(signs) > 1 else {}) | {"lines": lines, "signs": signs}


def _items(run: Run, path: Path, reading: dict[str, Any]) -> Iterator[Item]:
    """Pictures are read one by one, so that a bad one does not stop the rest. All else is read as a data set."""
    try:
        with entries(path) if path.exists() else nullcontext(list[Entry]()) as files:
            account = Account(Reading(**reading))
            is_lone = path.is_file() and not ARCHIVE.search(path.name)
            if not path.is_dir() and account.skips(*path.parts):
                return
            shown = [file for file in files if is_picture(file) and not account.skips(*file.route)]
            if is_lone and kinds_of(files) == ["unknown"]:
                shown = files  # perhaps a picture without its extension
            if not is_lone and account.reading.split not in (None, "pictures"):
                shown = []
            has_twins = len({file.name.stem for file in shown}) < len(shown)
            limits = parsed(wanted) if (wanted := account.reading.pixel_range) else _own_range(run)
            for file in sorted(shown, key=_by_number):
                item = _picture(run, file, limits, is_fixed=bool(wanted))
                yield item._replace(id=str(file.name) if has_twins else file.name.stem)
            for file, kind in zip(files, kinds_of(files), strict=True) if shown and not account.reading.split else ():
                if kind in formats.TITLES and not account.skips(*file.route):
                    problem = "it lies among pictures, and was not read; name it, or leave it out with --skip"
                    yield Item(file.label, error=f"{file.label}: {problem}")
        if not shown:
            formats.doubt_order(path, run.settings.reading, reading)
            parts = formats.read(path, shape=run.input_shape, prepare=preparer(run), **reading).parts
            with blame(str(path)):
                require("test" in parts or len(parts) == 1, "it has several parts but no test part; name one file")
                yield from _rows(run, str(path), parts.get("test") or next(iter(parts.values())))
    except fn.InputError as error:
        yield Item(str(path), error=str(error))


def _own_range(run: Run) -> Range | None:
    """The values of black and white in the run's own files, if they were not the usual ones."""
    given = run.origin and run.origin.reading.pixel_range
    return parsed(given) if given else run.origin.deep_range if run.origin else None


def _by_number(entry: Entry) -> list[Any]:
    """Sorts 2.png before 10.png."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", str(entry.name)))]


def _rows(run: Run, name: str, part: Samples) -> Iterator[Item]:
    expect_shape(run, part.images.shape[1:])
    images = on_ground_of(run.glyph_style, part.images)
    return (Item(f"{name}:{n}", own, [[Sign(image)]]) for n, own, image in zip(count(1), _ids(run, part), images))


def _ids(run: Run, part: Samples) -> Sequence[str | None]:
    """A column that was taken for the labels holds ids if its values all differ, and are not the run's classes."""
    if part.ids is not None:
        return list(part.ids.tolist())
    labels = [] if part.labels is None else part.labels.astype(str).tolist()
    are_ids = len(set(labels)) == len(labels) and not set(labels) <= set(run.classes)
    return labels if are_ids else [None] * len(part.images)


def _picture(run: Run, entry: Entry, limits: Range | None, is_fixed: bool) -> Item:
    try:
        with blame(entry.label):
            if run.glyph_style is None:
                image = pictures.read(entry, 2 * max(run.input_shape), limits, is_fixed)
                return Item(entry.label, lines=[[Sign(pictures.fitted(image, run.input_shape))]])
            image = pictures.read(entry, PREPARED_SIDE, limits, is_fixed)
            with pictures.opened(entry) as stored:
                zoom = max(stored.size) / max(image.size)  # a large JPEG is decoded at a smaller size
            size = None if run.glyph_style.centre is None else (image.width * zoom, image.height * zoom)
            return Item(entry.label, lines=signs_of(run, image), size=size)
    except fn.InputError as error:
        return Item(entry.label, error=str(error))
