"""Reads any source into its parts: it lists the files, has a plan made, and calls the reader for the plan's format."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from toolz import groupby, valmap

from fnnet import InputError
from fnnet.core.shapes import Array, Shape
from pipelines.data import cifar, columns, idx, named, narrow_tables, npz, table
from pipelines.data.account import Account, some
from pipelines.data.arrays import Contents, Prepare, Samples, arranged, joined, same_count
from pipelines.data.folders import Item
from pipelines.data.kinds import format_of, kinds_of
from pipelines.data.names import counted, part_of
from pipelines.data.pixels import on_one_scale
from pipelines.data.plan import FEW_PICTURES, FORMATS, Plan, holds_labels, plan, set_name
from pipelines.data.reading import Reading
from pipelines.data.sources import (
    ARCHIVE,
    Entry,
    blame,
    entries,
    file_entry,
    in_order,
    members,
    unpacked_size,
    within_limit,
)
from pipelines.files import PathLike

TITLES = {"idx": "IDX", "csv": "CSV", "npz": "NumPy", "mat": "MATLAB", "parquet": "parquet", "cifar": "CIFAR"}


def read(path: PathLike, *, shape: Shape | None = None, prepare: Prepare | None = None, **choices: Any) -> Contents:
    """The parts that a file, folder, archive or named data set has; none is drawn. `choices` are `Reading`'s fields.

    Picture files are scaled and cut to `shape`, unless `prepare` turns each upright PIL picture into (C, H, W) pixels.
    """
    return read_source(named.source_of(path), Account(Reading(**choices)), shape, prepare)[0]


def doubt_order(path: PathLike, own: Reading, choices: dict[str, Any]) -> None:
    """A run's `own` rows held their pixels column by column, so other rows may too. Nothing in a file shows that."""
    if own.row_shape and own.row_shape.endswith("columns") and not choices.get("row_shape"):
        sides = own.row_shape.removesuffix("-by-columns")
        both: list[dict[str, Any]] = [choices | {"row_shape": order} for order in (sides, own.row_shape)]
        by_rows, by_columns = (read(path, **each).parts for each in both)
        if not all(np.array_equal(by_rows[part].images, by_columns[part].images) for part in by_rows):
            raise InputError(
                f"{path}: the run's own rows were read by columns; pass --row-shape {own.row_shape} "
                f"if these are alike, or else --row-shape {sides}"
            )


def read_source(source: str, account: Account, shape: Shape | None, prepare: Prepare | None) -> tuple[Contents, Plan]:
    """As `read`, for a path or name that `named.source_of` has given, and with the plan."""
    path, account = named.located(source, account)
    with entries(path) as files, ExitStack() as stack:
        kinds = _by_kind(files + _beside(path), account, stack)
        chosen = plan(kinds, _tables(kinds, account), account.reading, account.is_strict)
        account.notes += [_summary(chosen), *chosen.notes]
        contents = _contents(chosen, account, shape, prepare)
    classes = named.SETS[source].classes if source in named.SETS else None
    parts = valmap(_without_blank_labels, contents.parts) if account.is_strict else contents.parts
    return Contents(parts, classes or contents.classes, tuple(account.notes)), chosen


def _without_blank_labels(part: Samples) -> Samples:
    """A part whose labels are all -1 has none."""
    is_blank = part.labels is not None and set(np.unique(part.labels).astype(str)) == {"-1"}
    return part._replace(labels=None) if is_blank else part


def _beside(path: Path) -> list[Entry]:
    """What a lone file needs from its folder: its labels if it is IDX, and the class names if it is CIFAR's."""
    if path.is_dir() or format_of(own := file_entry(path)) not in ("idx", "cifar") or ARCHIVE.search(path.name):
        return []
    others = [file_entry(other) for other in sorted(path.parent.iterdir()) if other.is_file() and other != path]
    if format_of(own) == "cifar":
        return [other for other in others if other.route[-1].endswith((".meta.txt", "_label_names.txt"))]
    return [
        other
        for other in others
        if format_of(other) == "idx" and holds_labels(other)
        if (set_name(other), part_of(other.route[-1])) == (set_name(own), part_of(path.name))
    ]


def _by_kind(files: list[Entry], account: Account, stack: ExitStack) -> dict[str, list[Entry]]:
    """The files of each kind. Archives among them are opened only if there is no other data."""
    kinds = _grouped(files, account)
    has_data = any(len(kinds.get(format, ())) > FEW_PICTURES * (format == "pictures") for format in FORMATS)
    if has_data or "archive" not in kinds or not account.is_strict:
        return kinds
    archives = kinds.pop("archive")
    within_limit(sum(archive.size for archive in archives if archive.is_packed))
    inside = (member for a in archives for member in members(a, stack, (*a.route[:-1], ARCHIVE.sub("", a.route[-1]))))
    return _grouped(in_order([*(file for own in kinds.values() for file in own), *in_order(inside)]), account)


def _grouped(files: list[Entry], account: Account) -> dict[str, list[Entry]]:
    kinds: dict[str, list[Entry]] = {}
    if account.reading.skip:
        both = groupby(lambda file: account.skips(*file.route), files)
        files, kinds = both.get(False, []), {"skipped": both.get(True, [])}
    for file, kind in zip(files, kinds_of(files), strict=True):
        kinds.setdefault(kind, []).append(file)
    return kinds


def _tables(kinds: dict[str, list[Entry]], account: Account) -> dict[Entry, list[list[str]]]:
    """The cells of each table that may hold the labels of pictures. A text file that cannot be read is none."""
    tables = {}
    for file in kinds.get("table", ()) if "pictures" in kinds and account.is_strict else ():
        with suppress(*[InputError] * (file.suffix not in (".csv", ".tsv"))):
            tables[file] = narrow_tables.cells(file)
    return tables


def _summary(chosen: Plan) -> str:
    files = [item.file for item in chosen.items]
    if chosen.format != "pictures":
        return f"read as {TITLES[chosen.format]}: {some(files + list(chosen.tables), 8)}"
    example = next((item for item in chosen.items if item.label is not None), None)
    tables = f" with {some(chosen.tables)}" if chosen.tables else ""
    part = f", in the {example.part} part" if example and example.part != "all" else ""
    shown = f"; for example, {some([example.file])} is of class {example.label}{part}" if example else ""
    return f"read {counted(len(files), 'picture')}{tables}{shown}"


def _contents(chosen: Plan, account: Account, shape: Shape | None, prepare: Prepare | None) -> Contents:
    decoded = []

    def decode(files: Sequence[Entry]) -> Array:
        from pipelines.data import picture_sets

        decoded.append(files)
        return picture_sets.decode(files, account, shape, prepare)

    if chosen.format == "pictures":
        contents = _read_pictures(chosen.items, decode)
    elif chosen.format == "parquet":
        from pipelines.data import parquet

        contents = parquet.read(chosen, account, decode)
    else:
        readers = {"idx": _read_idx, "csv": _read_csv, "npz": npz.read, "mat": npz.read, "cifar": cifar.read}
        contents = readers[chosen.format](chosen, account)
    if decoded:
        return contents
    scaled = on_one_scale([part.images for part in contents.parts.values()], account)
    parts = {name: part._replace(images=x) for (name, part), x in zip(contents.parts.items(), scaled, strict=True)}
    return contents._replace(parts=parts)


def _read_pictures(items: Sequence[Item], decode: Callable[[Sequence[Entry]], Array]) -> Contents:
    by_part = groupby(lambda item: item.part, items)
    images, parts = decode([item.file for own in by_part.values() for item in own]), {}
    for part, own in by_part.items():
        labels = None if own[0].label is None else np.array([item.label for item in own])
        parts[part] = Samples(images[: len(own)], labels, np.array([item.file.route[-1] for item in own]))
        images = images[len(own) :]
    return Contents(parts)


def _one_for_each_part(items: Sequence[Item], content: Callable[[Entry], bytes]) -> dict[str, Entry]:
    """Twins, such as a file and its .gz, must have the same content."""
    chosen = {}
    for part, twins in groupby(lambda item: item.part, items).items():
        chosen[part], *others = sorted((item.file for item in twins), key=lambda file: -file.size)
        for other in (other for other in others if content(chosen[part]) != content(other)):
            both = f"{some([chosen[part]])} and {some([other])}"
            raise InputError(f"it is ambiguous which to use: {both} differ; leave one of them out with --skip")
    return chosen


def _digest(entry: Entry) -> bytes:
    within_limit(unpacked_size(entry))
    with entry.open() as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def _read_csv(chosen: Plan, account: Account) -> Contents:
    files = _one_for_each_part(chosen.items, _digest)
    within_limit(sum(map(unpacked_size, files.values())))
    label_files = {part_of("/".join(file.route)): file for file in chosen.tables}
    pieces: dict[str, list[Samples]] = {}
    for part, file in files.items():
        for name, own in table.read(file, part, account, numbered=part in label_files).items():
            if own.labels is None and name in label_files:
                own = own._replace(labels=narrow_tables.labels_in(label_files[name], own, account))
            pieces.setdefault(name, []).append(own)
    return idx.as_emnist(valmap(joined, pieces), set_name(chosen.items[0].file))


def _read_idx(chosen: Plan, account: Account) -> Contents:
    def labels_in(file: Entry) -> Array:
        """QMNIST has eight numbers for each image, of which the first is its class."""
        labels = idx.read(file)
        is_qmnist = labels.shape[1:] == (8,) and int(labels.max()) > 1
        if labels.ndim == 2 and (wanted := account.reading.label_column or "first" * is_qmnist):
            return labels[:, columns.chosen([""] * labels.shape[1], wanted) or 0]
        return labels

    images = _one_for_each_part([item for item in chosen.items if not holds_labels(item.file)], _digest)
    labels = _one_for_each_part(
        [item for item in chosen.items if holds_labels(item.file)], lambda file: labels_in(file).astype(float).tobytes()
    )
    for part in labels.keys() - images.keys():
        raise InputError(f"{labels[part].label}: there is no file of images for these labels")
    for part in images.keys() - labels.keys() if labels else ():
        raise InputError(f"{images[part].label}: there is no file of labels for these images")
    headers = {file.label: idx.describe(file) for file in (*images.values(), *labels.values())}
    within_limit(sum(prod(shape) * dtype.itemsize for dtype, shape in headers.values()))
    for part, file in labels.items():
        with blame(f"{images[part].label} and {file.route[-1]}"):
            same_count(headers[images[part].label][1][0], headers[file.label][1][0])
    parts = {}
    for part, file in images.items():
        arrays = idx.read(file), labels_in(labels[part]) if labels else None
        with blame(file.label):
            parts[part] = arranged(*arrays, row_shape=account.reading.row_shape)
    return idx.as_emnist(parts, set_name(chosen.items[0].file))
