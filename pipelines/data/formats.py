"""Finds out what a path holds, and reads it into parts: "train", "validation", "test", or "all"."""

import hashlib
import math
import re
import string
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from toolz import groupby

from fnnet import InputError
from fnnet.core.shapes import Array, Shape
from pipelines.data import idx
from pipelines.data.arrays import Samples, same_count, samples
from pipelines.data.reading import Reading
from pipelines.data.sources import Entry, blame, entries, file_entry, part_of, unpacked_size, within_limit, words
from pipelines.files import PathLike

IDX_NAME = re.compile(r"[-._](idx\d?|ubyte)([-._]\w+)?( ?\(\d+\))?(\.gz)?$", re.IGNORECASE)
MERGED = string.digits + string.ascii_uppercase + "abdefghnqrt"
EMNIST = {
    "balanced": MERGED, "bymerge": MERGED, "byclass": string.digits + string.ascii_uppercase + string.ascii_lowercase,
    "digits": string.digits, "mnist": string.digits, "letters": string.ascii_uppercase,
}  # fmt: skip


class Contents(NamedTuple):
    """`classes` names the integer labels, where the source says what they mean."""

    parts: dict[str, Samples]
    classes: tuple[str, ...] | None = None


def format_of(entry: Entry) -> str | None:
    """The format of a data file, by its name."""
    if entry.suffix in (".csv", ".tsv"):
        return "csv"
    if entry.suffix in (".npz", ".npy"):
        return "npz"
    return "idx" if IDX_NAME.search(entry.name.name) else None


def read(
    path: PathLike, *, shape: Shape | None = None, prepare: Callable[[Any], Array] | None = None, **choices: Any
) -> Contents:
    """The parts that the source has; none is drawn. `choices` are the fields of `Reading`.

    Picture files are scaled and cut to `shape`, unless `prepare` turns each upright PIL picture into (C, H, W) pixels.
    """
    path, reading = Path(path), Reading(**choices)
    split, side = reading.split, reading.image_size
    with entries(path) as files:
        found = groupby(format_of, files)
        if len(files) == 1 and files[0].suffix in (".txt", ".dat"):
            found = {"csv": files}
        if "idx" in found:
            lone = path.is_file() and path.suffix.lower() != ".zip"
            return _read_idx(_chosen(found["idx"] + (_labels_beside(path) if lone else []), split))
        from pipelines.data import npz, pictures, table

        shown = [entry for entry in found.get(None, []) if pictures.is_picture(entry)]
        if len(shown) > 10 or (shown and not found.keys() & {"npz", "csv"}):
            return Contents(pictures.read_folder(shown, side, shape, prepare))
        if "npz" in found:
            return Contents(*npz.read(_chosen(found["npz"], split)))
        if "csv" in found:
            tables = [entry for entry in found["csv"] if "submission" not in words(entry.name.name)] or found["csv"]
            chosen = _by_part(_chosen(tables, split))
            within_limit(sum(map(unpacked_size, chosen.values())))
            return _as_emnist({part: table.read(entry) for part, entry in chosen.items()}, next(iter(chosen.values())))
        with files[0].open() if len(files) == 1 else blame(str(path)):
            raise InputError("it holds no data: expected IDX, CSV or .npz files, a zip, or folders of pictures")


def _set_name(entry: Entry) -> str:
    """What is left of a name without the words for part and role: "emnist-letters", or "" for MNIST's files."""
    stem = re.sub(r"(\.(gz|csv|tsv|np[yz]))+$", "", entry.name.name.lower())
    pieces = re.split(r"[-._ ]+", stem)
    filler = r"x|y|imgs|images?|labels?|idx\d?|ubyte|byte|short|int|float|double|\(\d+\)"
    return "-".join(piece for piece in pieces if part_of(piece) == "all" and not re.fullmatch(filler, piece))


def _chosen(files: list[Entry], split: str | None) -> list[Entry]:
    sets = groupby(_set_name, files)
    if len({entry.name.parts[0] for entry in files if "raw" in entry.name.parts[1:]}) > 1:  # torchvision's root
        sets = groupby(lambda entry: f"{entry.name.parts[0].lower()}-{_set_name(entry)}".strip("-"), files)
    wanted = split.lower() if split else None
    matches = [name for name in sets if name == wanted] or [n for n in sets if not wanted or n.endswith(f"-{wanted}")]
    if len(matches) > 1:  # a stray file, such as a table of class names, is no data set
        matches = [n for n in matches if any(part_of(str(entry.name)) == "train" for entry in sets[n])] or matches
    if len(matches) != 1:
        choices = ", ".join(name.removeprefix("emnist-") or "(unnamed)" for name in sorted(sets))
        problem = f"it has no split {split}" if split else "it holds several data sets"
        raise InputError(f"{problem}; choose with --split from: {choices}")
    return list(sets[matches[0]])


def _by_part(files: list[Entry]) -> dict[str, Entry]:
    """One file for each part. Twins, such as a file and its .gz, must hold the same."""
    chosen = {}
    for part, twins in groupby(lambda entry: part_of(str(entry.name)), files).items():
        chosen[part], *others = sorted(twins, key=lambda entry: -entry.size)
        for other in others:
            if not _same_content(chosen[part], other):
                raise InputError(f"it is ambiguous which to use: {chosen[part].name} and {other.name} differ")
    return chosen


def _same_content(first: Entry, second: Entry) -> bool:
    def digest(entry: Entry) -> bytes:
        unpacked_size(entry)
        with entry.open() as stream:
            return hashlib.file_digest(stream, "sha256").digest()

    return digest(first) == digest(second)


def _labels_beside(path: Path) -> list[Entry]:
    own = file_entry(path)
    beside = (file_entry(other) for other in sorted(path.parent.iterdir()) if other.is_file() and other != path)
    return [
        entry
        for entry in beside
        if format_of(entry) == "idx" and _is_labels(entry)
        if (_set_name(entry), part_of(entry.name.name)) == (_set_name(own), part_of(path.name))
    ]


def _is_labels(entry: Entry) -> bool:
    return bool(re.search(r"label|idx1", entry.name.name.lower()))


def _read_idx(files: list[Entry]) -> Contents:
    images, labels = (_by_part([entry for entry in files if _is_labels(entry) == wanted]) for wanted in (False, True))
    for part in labels.keys() - images.keys():
        raise InputError(f"{labels[part].label}: there is no file of images for these labels")
    for part in images.keys() - labels.keys() if labels else ():
        raise InputError(f"{images[part].label}: there is no file of labels for these images")
    headers = {entry.label: idx.describe(entry) for entry in (*images.values(), *labels.values())}
    within_limit(sum(math.prod(shape) * dtype.itemsize for dtype, shape in headers.values()))
    for part, entry in labels.items():
        with blame(f"{images[part].label} and {entry.name.name}"):
            same_count(headers[images[part].label][1][0], headers[entry.label][1][0])
    parts = {}
    for part, entry in images.items():
        arrays = idx.read(entry), idx.read(labels[part]) if labels else None
        with blame(entry.label):
            parts[part] = samples(*arrays)
    return _as_emnist(parts, files[0])


def _as_emnist(parts: dict[str, Samples], entry: Entry) -> Contents:
    """EMNIST stores its images transposed, and numbers its letters from 1."""
    family, _, split = _set_name(entry).partition("-")
    if family != "emnist" or split not in EMNIST:
        return Contents(parts)
    first, classes = int(split == "letters"), tuple(EMNIST[split])

    def from_zero(labels: Array) -> Array:
        if labels.dtype.kind != "i" or labels.min() < first or labels.max() >= first + len(classes):
            raise InputError(f"EMNIST {split} has labels from {first} to {first + len(classes) - 1}, but this does not")
        return labels - first

    upright = {
        part: Samples(np.ascontiguousarray(images.mT), None if labels is None else from_zero(labels))
        for part, (images, labels, _) in parts.items()
    }
    return Contents(upright, classes)
