"""CSV files with an image on each row, as programs and spreadsheets save them."""

import io
import json
import warnings
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from fnnet import InputError
from fnnet.core.checks import require
from fnnet.core.shapes import Array
from pipelines.data import columns
from pipelines.data.account import Account
from pipelines.data.arrays import Samples, arranged, divided
from pipelines.data.columns import number_in
from pipelines.data.sources import Entry, blame, unpacked_size, within_limit
from pipelines.data.table_layout import SAMPLE, Layout, cells_of, layout_of, separator_of

LONGEST_LINE = 1 << 22
Line = tuple[int, str]


def read(entry: Entry, part: str, account: Account) -> dict[str, Samples]:
    """The rows as the part `part`, or as the parts that a column names. Their pixels keep the stored values."""
    size = unpacked_size(entry)
    with entry.open() as stream:
        within_limit(size)
        lines = _lines(stream)
        separator = separator_of([text for _, text in lines[:SAMPLE]])
        padding = f" {separator or ''}"  # what spreadsheets fill short and empty rows with
        lines = [(number, kept) for number, text in lines if (kept := text.rstrip(padding)).strip('",; \t')]
        layout = layout_of([text for _, text in lines[:SAMPLE]], separator, account)
        lines = lines[layout.first_row :]
        pixels, others = _parse(lines, layout, separator)
        is_open = not (layout.header or account.reading.label_column) and "label" in others
        if (
            is_open
            and layout.roles.index("label") < layout.roles.index("pixel")
            and _is_label_last(others["label"], pixels)
        ):
            account.note("the labels are in the last column")
            return read(entry, part, replace(account, reading=replace(account.reading, label_column="last")))
        name = layout.header[layout.roles.index("part")] if "part" in others else ""
        parts = columns.parts_in(name, others["part"], account) if name else None
        ids = np.array([cell.strip('" ') for cell in others["id"]]) if "id" in others else None
        whole = arranged(as_images(pixels, layout), None, ids, account.reading.row_shape)
        if "label" not in others:
            return divided(whole, parts, part)
        numbers = divided(Samples(np.array([number for number, _ in lines])), parts, part)
        return {
            name: own._replace(labels=_part_labels(own.labels, numbers[name].images))
            for name, own in divided(whole._replace(labels=others["label"]), parts, part).items()
        }


def as_images(pixels: Array, layout: Layout) -> Array:
    """The pixel columns in the order, and the shape, that their names give."""
    rows = pixels.take(layout.order, axis=1)
    return rows.reshape(-1, *layout.shape) if layout.shape else rows


def cells(entry: Entry) -> list[list[str]]:
    """The rows of a narrow table, such as one of labels. JSON lines get their keys as a header."""
    within_limit(unpacked_size(entry))
    with entry.open() as stream:
        lines = [text for _, text in _lines(stream) if not text.lower().startswith("sep=")]
        if entry.suffix == ".jsonl":
            rows = [row for row in map(json.loads, lines) if isinstance(row, dict)]
            return [list(rows[0]), *([str(row.get(key, "")) for key in rows[0]] for row in rows)] if rows else []
        separator = separator_of(lines[:SAMPLE], 1)
        is_one_column = separator is None and entry.suffix == ".csv" and len((lines or [""])[0].split()) == 1
        return [row for line in lines if any(row := cells_of(line, "," if is_one_column else separator))]


def labels_in(entry: Entry, count: int) -> Array:
    """The labels in a file of their own: its last column, below a header if it has one row too many."""
    rows = cells(entry)
    rows = rows[1:] if len(rows) == count + 1 else rows
    require(len(rows) == count, f"{entry.label}: there are {count:,} images but {len(rows):,} labels")
    require(max(map(len, rows)) <= 2, f"{entry.label}: expected one label on each line")
    with blame(entry.label):
        return columns.labels_from([row[-1] for row in rows], [f"row {n + 1}" for n in range(count)])


def _part_labels(cells: Any, lines: Array) -> Array | None:
    """A part whose labels are all empty has none."""
    return (
        columns.labels_from(list(cells), [f"line {n}" for n in lines])
        if any(cell.strip('" ') for cell in cells)
        else None
    )


def _lines(stream: Any) -> list[Line]:
    text, lines = io.TextIOWrapper(stream, encoding="utf-8-sig"), []
    try:
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
            if len(line) == LONGEST_LINE:
                raise InputError(f"line {number} is longer than the limit of {LONGEST_LINE:,} characters")
            if not line.isspace():
                lines.append((number, line.rstrip("\n")))
    except UnicodeDecodeError:
        raise InputError('it is not UTF-8 text; save it as "CSV UTF-8"') from None
    return lines


def _parse(lines: list[Line], layout: Layout, separator: str | None) -> tuple[Array, dict[str, Array]]:
    """The pixels, and the other columns by their roles. Whole numbers parse fastest, so they are tried first."""
    runs = [(role, len(list(group))) for role, group in groupby(layout.roles)]
    texts = [text for _, text in lines]
    attempts: list[tuple[str, Any]] = [("u1", None), ("f4", None), ("f4", _decimal_commas(layout))]
    for dtype, converters in attempts:
        fields = [(f"{role}{i}", dtype if role == "pixel" else "O", (count,)) for i, (role, count) in enumerate(runs)]
        try:
            with warnings.catch_warnings(action="error", category=DeprecationWarning):  # old NumPy truncates 0.5
                table = np.loadtxt(texts, fields, None, separator, converters, ndmin=1, quotechar='"')
        except ValueError:
            continue
        if len(table) == len(lines):
            break
    else:
        raise _first_fault(lines, layout, separator)
    pixels = np.concatenate([table[name] for name, *_ in fields if name.startswith("pixel")], axis=1)
    return pixels, {role: table[f"{role}{i}"][:, 0] for i, (role, _) in enumerate(runs) if role != "pixel"}


def _decimal_commas(layout: Layout) -> dict[int, Any]:
    def convert(cell: str) -> float:
        return float(cell.strip('" ').replace(",", "."))

    return {index: convert for index, role in enumerate(layout.roles) if role == "pixel"}


def _first_fault(lines: list[Line], layout: Layout, separator: str | None) -> InputError:
    for number, text in lines:
        cells = cells_of(text, separator)
        if len(cells) != len(layout.roles):
            return InputError(f"line {number} has {len(cells)} columns, not {len(layout.roles)}")
        for column, (cell, role) in enumerate(zip(cells, layout.roles, strict=True), 1):
            if role == "pixel" and not cell.isdigit() and number_in(cell) is None:
                return InputError(f"line {number}, column {column}: {cell[:30]!r} is not a number")
    return InputError("a quoted cell runs over the end of its line")


def _is_label_last(cells: Array, pixels: Array) -> bool:
    """Without a header the label comes first, unless that column looks like a corner pixel and the last does not."""
    numbers, last = [number_in(cell.strip('" ')) for cell in cells], pixels[:, -1]
    if None in numbers or not np.isfinite(last).all() or (last != last.round()).any():
        return False
    first = np.array(numbers)
    of_first, of_last = (np.unique(column, return_counts=True)[1] for column in (first, last))
    if of_last.max() > 0.9 * len(last):
        return False
    if len(of_first) == 1 and last.min() >= 0 and last.max() <= len(of_last) <= len(last) / 3:
        return True  # the first column is the background, and the last counts from 0 or 1
    with np.errstate(all="ignore"):
        likeness = np.corrcoef([first, pixels[:, 0], pixels[:, -2], last])  # a pixel is like its neighbour
    is_like_neighbour = len(last) >= 20 and likeness[0, 1] > 0.8 and likeness[2, 3] < 0.5
    if of_first.max() > 0.9 * len(first) or len(of_first) > 4 * len(of_last) or is_like_neighbour:
        raise InputError("it is ambiguous whether the label comes first or last; pass --label-column first or last")
    return False
