"""CSV files with an image on each row, as programs and spreadsheets save them."""

import io
import re
import warnings
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from fnnet import InputError
from fnnet.core.shapes import Array
from pipelines.data import columns
from pipelines.data.account import Account
from pipelines.data.arrays import Samples, arranged, divided
from pipelines.data.columns import number_in
from pipelines.data.sources import Entry
from pipelines.data.table_layout import SAMPLE, Layout, cells_of, layout_of, separator_of

LONGEST_LINE = 1 << 22
PIXEL = re.compile(r"[^\s,\[\]]+")  # in a cell that holds many
Line = tuple[int, str]


def read(entry: Entry, part: str, account: Account, numbered: bool = False) -> dict[str, Samples]:
    """The rows as the part `part`, or as the parts that a column names. Their pixels keep the stored values.

    The caller has checked the file's size. A column of row numbers stands in for missing ids, but one that just counts
    from 0 does so only with `numbered`.
    """
    with entry.open() as stream:
        lines = _spread(lines_of(stream))
        separator = separator_of([text for _, text in lines[:SAMPLE]])
        padding = f" {separator or ''}"  # what spreadsheets fill short and empty rows with
        lines = [(number, kept) for number, text in lines if (kept := text.rstrip(padding)).strip('",; \t')]
        layout = layout_of([text for _, text in lines[:SAMPLE]], separator, account)
        headers = {text for _, text in lines[: layout.first_row]}  # files that were joined repeat theirs
        lines = [line for line in lines[layout.first_row :] if line[1] not in headers]
        if has_row_numbers := "id" not in layout.roles and layout.header and _is_row_number(layout):
            layout = layout._replace(roles=["id", *layout.roles[1:]])
        pixels, others = _parse(lines, layout, separator)
        if _ends_with_sums(lines, pixels):
            account.note(f"left out line {lines.pop()[0]} of {entry.route[-1]}, which holds the sums of the columns")
            pixels, others = pixels[:-1], {role: column[:-1] for role, column in others.items()}
        is_open = not (layout.header or account.reading.label_column) and "label" in others
        if (
            is_open
            and layout.roles.index("label") < layout.roles.index("pixel")
            and _is_label_last(others["label"], pixels, account)
        ):
            account.note("the labels are in the last column")
            return read(entry, part, replace(account, reading=replace(account.reading, label_column="last")), numbered)
        name = layout.header[layout.roles.index("part")] if "part" in others else ""
        parts = columns.parts_in(name, others["part"], account) if name else None
        ids = np.array([cell.strip('" ') for cell in others["id"]]) if "id" in others else None
        if has_row_numbers and not numbered and np.array_equal(ids, np.arange(len(lines)).astype(str)):  # type: ignore[arg-type]
            ids = None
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


def _spread(lines: list[Line]) -> list[Line]:
    """Where one cell holds all of an image's pixels, as in FER-2013, each pixel gets a column of its own."""
    separator = separator_of([text for _, text in lines[:1]], 1)
    if not separator or len(lines) < 2 or len(header := cells_of(lines[0][1], separator)) > 20:
        return lines
    first = [PIXEL.findall(cell) for cell in cells_of(lines[1][1], separator)]
    at = max(range(len(first)), key=lambda index: len(first[index]))
    if len(first) != len(header) or len(first[at]) < 25 or None in map(number_in, first[at]):
        return lines

    def spread(text: str) -> str:
        cells = cells_of(text, separator)
        return "\t".join([*cells[:at], *PIXEL.findall("".join(cells[at : at + 1])), *cells[at + 1 :]])

    if len(PIXEL.findall(header[at])) == len(first[at]):  # there is no header
        return [(number, spread(text)) for number, text in lines]
    header[at : at + 1] = (f"pixel{index}" for index in range(len(first[at])))
    return [(lines[0][0], "\t".join(header)), *((number, spread(text)) for number, text in lines[1:])]


def _is_row_number(layout: Layout) -> bool:
    return layout.roles[0] == "skip" and columns.plain(layout.header[0]) in columns.ROW_NUMBERS


def _ends_with_sums(lines: list[Line], pixels: Array) -> bool:
    """Whether the last row is the total that a spreadsheet adds."""
    last = pixels[-1]
    may_be = (
        len(lines) > 3 and pixels.dtype.kind == "f" and last.any() and np.allclose(last[0], pixels[:-1, 0].sum(), 1e-3)
    )
    return bool(may_be and np.allclose(last, pixels[:-1].sum(axis=0, dtype=float), 1e-3))


def _part_labels(cells: Any, lines: Array) -> Array | None:
    """A part whose labels are all empty has none."""
    return (
        columns.labels_from(list(cells), [f"line {n}" for n in lines])
        if any(cell.strip('" ') for cell in cells)
        else None
    )


def lines_of(stream: Any) -> list[Line]:
    """The lines that are not empty, with their numbers."""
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


def _is_label_last(cells: Array, pixels: Array, account: Account) -> bool:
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
        account.doubt("it is ambiguous whether the label comes first or last; pass --label-column first or last")
    return False
