"""CSV files with an image on each row, as programs and spreadsheets save them."""

import io
import warnings
from itertools import groupby
from typing import Any

import numpy as np

from fnnet import InputError
from fnnet.core.shapes import Array
from pipelines.data.arrays import Samples, samples
from pipelines.data.sources import Entry, unpacked_size, within_limit
from pipelines.data.table_layout import SAMPLE, Layout, cells_of, layout_of, number_in, separator_of

LONGEST_LINE = 1 << 22
Line = tuple[int, str]


def read(entry: Entry) -> Samples:
    """Labels are None if the file has only pixel columns."""
    size = unpacked_size(entry)
    with entry.open() as stream:
        within_limit(size)
        lines = _lines(stream)
        separator = separator_of([text for _, text in lines[:SAMPLE]])
        padding = f" {separator or ''}"  # what spreadsheets fill short and empty rows with
        lines = [(number, kept) for number, text in lines if (kept := text.rstrip(padding)).strip('",; \t')]
        layout = layout_of([text for _, text in lines[:SAMPLE]], separator)
        pixels, labels = _parse(lines[layout.first_row :], layout)
        if labels is not None and not layout.is_named and layout.roles[0] == "label":
            _refuse_label_last(labels, pixels[:, -1])
        return samples(pixels, labels)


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


def _parse(lines: list[Line], layout: Layout) -> tuple[Array, Array | None]:
    """Whole numbers parse fastest, so they are tried first."""
    runs = [(role, len(list(group))) for role, group in groupby(layout.roles)]
    texts = [text for _, text in lines]
    attempts: list[tuple[str, Any]] = [("u1", None), ("f4", None), ("f4", _decimal_commas(layout))]
    for dtype, converters in attempts:
        fields = [(f"{role}{i}", dtype if role == "pixel" else "O", (count,)) for i, (role, count) in enumerate(runs)]
        try:
            with warnings.catch_warnings(action="error", category=DeprecationWarning):  # old NumPy truncates 0.5
                table = np.loadtxt(texts, fields, None, layout.separator, converters, ndmin=1, quotechar='"')
        except ValueError:
            continue
        if len(table) == len(lines):
            break
    else:
        raise _first_fault(lines, layout)
    pixels = np.concatenate([table[name] for name, *_ in fields if name.startswith("pixel")], axis=1)
    cells = [table[name][:, 0] for name, *_ in fields if name.startswith("label")]
    return pixels.take(layout.order, axis=1), _labels(cells[0], lines) if cells else None


def _decimal_commas(layout: Layout) -> dict[int, Any]:
    def convert(cell: str) -> float:
        return float(cell.strip('" ').replace(",", "."))

    return {index: convert for index, role in enumerate(layout.roles) if role == "pixel"}


def _first_fault(lines: list[Line], layout: Layout) -> InputError:
    for number, text in lines:
        cells = cells_of(text, layout.separator)
        if len(cells) != len(layout.roles):
            return InputError(f"line {number} has {len(cells)} columns, not {len(layout.roles)}")
        for column, (cell, role) in enumerate(zip(cells, layout.roles, strict=True), 1):
            if role == "pixel" and not cell.isdigit() and number_in(cell) is None:
                return InputError(f"line {number}, column {column}: {cell[:30]!r} is not a number")
    return InputError("a quoted cell runs over the end of its line")


def _labels(cells: Array, lines: list[Line]) -> Array:
    names = [" ".join(cell.strip().strip('"').split()) for cell in cells]
    numbers = [number_in(name) for name in names]
    mostly_numbers = sum(number is not None for number in numbers) > 0.9 * len(names)
    for (line, _), name, number in zip(lines, names, numbers, strict=True):
        if not name or (mostly_numbers and (number is None or not number.is_integer())):
            raise InputError(f"line {line}: the label is {f'{name!r}, among whole numbers' if name else 'empty'}")
    return np.array(numbers if mostly_numbers else names)


def _refuse_label_last(first: Array, last: Array) -> None:
    """Without a header the label comes first, unless that column looks like a corner pixel and the last does not."""
    of_first, of_last = (np.unique(column, return_counts=True)[1] for column in (first, last))
    like_pixels = of_first.max() > 0.9 * len(first) or len(of_first) > 4 * len(of_last)
    if first.dtype.kind == "f" and like_pixels and of_last.max() <= 0.9 * len(last):
        raise InputError('it is ambiguous whether the label comes first or last; add a header that names it "label"')
