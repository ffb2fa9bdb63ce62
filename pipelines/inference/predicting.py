"""Predicts the classes of pictures, folders of pictures, and data files."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from toolz import partition_all

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Array
from pipelines.data import formats, pictures
from pipelines.data.arrays import samples
from pipelines.data.load import as_value
from pipelines.data.sources import Entry, blame, entries
from pipelines.files import PathLike, write_csv
from pipelines.inference.scoring import Runs, as_runs, expect_shape, logits_of
from pipelines.pictures import glyphs
from pipelines.runs.folder import Run

Item = tuple[str, Array | fn.InputError]
VALUES_AT_ONCE = 1 << 22


def predict(
    runs: Runs,
    inputs: PathLike | Array | Sequence[PathLike],
    *,
    split: str | None = None,
    kaggle: PathLike | None = None,
    save_inputs: PathLike | None = None,
    workers: int | None = None,
) -> list[dict[str, Any]]:
    """For each image {"input", "label", "confidence"}, and for each file that cannot be used {"input", "error"}.

    Several runs predict as an ensemble. `kaggle` names a CSV to write, with the columns ImageId and Label;
    `save_inputs` names a folder for PNGs of what the network saw.
    """
    loaded, results = as_runs(runs), []
    run = loaded[0]
    if isinstance(inputs, np.ndarray):
        items = _rows(run, "array", samples(inputs).images)
    else:
        paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else map(Path, inputs)
        items = chain.from_iterable(_items(run, path, split) for path in paths)
    if kaggle is not None and Path(kaggle).exists():
        with Path(kaggle).open("rb") as file:
            require(
                file.read(13) in (b"ImageId,Label", b""), f"--kaggle {kaggle} holds something else; choose another name"
            )
    for group in partition_all(max(1, VALUES_AT_ONCE // int(np.prod(run.input_shape))), items):
        images = [fn.data.to_float(image) for _, image in group if isinstance(image, np.ndarray)]
        logits = logits_of(loaded, np.stack(images), workers=workers) if images else np.empty((0, 1))
        answers = zip(logits.argmax(1).tolist(), np.exp(fn.metrics.log_softmax(logits).max(1)).tolist(), strict=True)
        for name, image in group:
            if isinstance(image, fn.InputError):
                results.append({"input": name, "error": str(image)})
                continue
            label, confidence = next(answers)
            results.append({"input": name, "label": as_value(run.classes[label]), "confidence": confidence})
            if save_inputs is not None:
                _save(Path(save_inputs) / f"{len(results)}-{Path(name).stem}.png", image)
    if kaggle is not None:
        rows = [(number, row["label"]) for number, row in enumerate(results, 1) if "label" in row]
        write_csv(Path(kaggle), ("ImageId", "Label"), rows)
    return results


def _items(run: Run, path: Path, split: str | None) -> Iterator[Item]:
    try:
        with entries(path) as files:
            is_lone = path.is_file() and path.suffix.lower() != ".zip"
            shown = [
                entry for entry in files if pictures.is_picture(entry) or (is_lone and not formats.format_of(entry))
            ]
            yield from ((entry.label, _picture(run, entry)) for entry in shown)
        if not shown:
            parts = formats.read(path, split=split).parts
            with blame(str(path)):
                require("test" in parts or len(parts) == 1, "it has several parts but no test part; name one file")
                yield from _rows(run, str(path), (parts.get("test") or next(iter(parts.values()))).images)
    except fn.InputError as error:
        yield str(path), error


def _rows(run: Run, name: str, images: Array) -> Iterator[Item]:
    expect_shape(run, images.shape[1:])
    return ((f"{name}:{number}", image) for number, image in enumerate(images, 1))


def _picture(run: Run, entry: Entry) -> Array | fn.InputError:
    try:
        with blame(entry.label):
            if run.glyph_style:
                return glyphs.prepare(
                    pictures.read(entry, 3 * glyphs.WORKING_SIDE), run.glyph_style, run.input_shape[1]
                )
            return pictures.load(entry, run.input_shape)
    except fn.InputError as error:
        return error


def _save(path: Path, image: Array) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = (fn.data.to_float(image) * 255).round().astype(np.uint8)
    Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)).save(path)
