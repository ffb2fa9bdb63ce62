"""CSV files with an image on each row, as programs and spreadsheets save them."""

import csv
import io
import re
import warnings
from collections import Counter
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from fnnet import InputError
from fnnet.layout import Array
from pipelines.data.arrays import Samples, samples, square_side
from pipelines.data.sources import Entry, unpacked_size, within_limit

LONGEST_LINE = 1 << 22
LABEL_NAMES = {"label", "labels", "class", "target", "y", "digit", "category", "character"}
INDEX_NAMES = {"", "id", "imageid", "index", "unnamed0"}
Line = tuple[int, str]


class Layout(NamedTuple):
    """`roles` has "pixel", "label" or "skip" for each column."""

    separator: str | None
    roles: list[str]
    has_header: bool


def read(entry: Entry) -> Samples:
    """Labels are None if the file has only pixel columns."""
    size = unpacked_size(entry)
    with entry.open() as stream:
        within_limit(size)
        lines = _lines(stream)
        separator = _separator([text for _, text in lines[:40]])
        lines = [
            (number, kept) for number, text in lines if (kept := text.rstrip(f" {separator or ''}")).strip('",; \t')
        ]
        first, header = _first_row(lines, separator)
        layout = Layout(
            separator, _roles(header, [_cells(text, separator) for _, text in lines[first:][:40]]), bool(header)
        )
        pixels, labels = _parse(lines[first:], layout)
        if labels is not None and not layout.has_header and layout.roles[0] == "label":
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


def _separator(lines: list[str]) -> str | None:
    """The mark that most lines have most of. A comma yields to the others, since it may be a decimal mark."""
    counts = {mark: np.median([line.count(mark) for line in lines] or [0]) for mark in "\t;|,"}
    widest = {mark: max((line.count(mark) for line in lines), default=0) for mark in counts}
    return next((mark for table in (counts, widest) for mark in table if table[mark] >= 3), None)


def _cells(line: str, separator: str | None) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if separator else line.split()
    except csv.Error as error:
        raise InputError(f"it is not a CSV file ({error})") from None
    return [cell.strip() for cell in cells]


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def _first_row(lines: list[Line], separator: str | None) -> tuple[int, list[str]]:
    """The index of the first image, and the header above it. Lines above that, with few cells, are titles."""
    header: list[str] = []
    rows = [_cells(text, separator) for _, text in lines[:40]]
    width = max((sum(map(bool, cells)) for cells in rows), default=0)
    for index, cells in enumerate(rows):
        numbers = [number for number in map(_number, cells) if number is not None]
        counts_up = index < len(rows) - 1 and len(numbers) > 8 and set(np.diff(numbers[1:-1])) == {1}
        if len(numbers) >= max(4, width / 2) and (header or not counts_up):  # 0, 1, 2... is what pandas heads with
            return index, header
        header = cells if sum(map(bool, cells)) > width / 2 else header
    raise InputError("it holds no rows of pixels")


def _roles(header: list[str], rows: list[list[str]]) -> list[str]:
    width = len(header) or Counter(map(len, rows)).most_common(1)[0][0]
    names = [re.sub(r"[^a-z0-9]", "", name.lower()) for name in header]
    columns = [[row[index] for row in rows if index < len(row)] for index in range(width)]
    roles = ["pixel" if any(column) or (header and header[i]) else "skip" for i, column in enumerate(columns)]
    for index, name in enumerate(names):
        roles[index] = "label" if name in LABEL_NAMES else "skip" if name in INDEX_NAMES else "pixel"
    pixels = [index for index, role in enumerate(roles) if role == "pixel"]
    if "label" not in roles and square_side(len(pixels) - 1):
        forms = {index: re.sub(r"\d+", "0", names[index]) for index in pixels} if header else {}
        tally = Counter(forms.values())
        odd = [index for index in forms if tally[forms[index]] == 1]
        worded = [index for index in (pixels[0], pixels[-1]) if all(_number(cell) is None for cell in columns[index])]
        roles[(odd if len(odd) == 1 else worded or pixels)[0]] = "label"
    if roles.count("label") > 1:
        candidates = " or ".join(name for name, role in zip(header, roles, strict=True) if role == "label")
        raise InputError(f"it is ambiguous which column is the label: {candidates}")
    if not square_side(roles.count("pixel")):
        raise InputError(
            f"its {width} columns are not the pixels of a square grey image, with or without a label "
            "(28×28 has 784 or 785); use .npz for other shapes"
        )
    return roles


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
    return pixels, _labels(cells[0], lines) if cells else None


def _decimal_commas(layout: Layout) -> dict[int, Any]:
    def convert(cell: str) -> float:
        return float(cell.strip('" ').replace(",", "."))

    return {index: convert for index, role in enumerate(layout.roles) if role == "pixel"}


def _first_fault(lines: list[Line], layout: Layout) -> InputError:
    for number, text in lines:
        cells = _cells(text, layout.separator)
        if len(cells) != len(layout.roles):
            return InputError(f"line {number} has {len(cells)} columns, not {len(layout.roles)}")
        for column, (cell, role) in enumerate(zip(cells, layout.roles, strict=True), 1):
            if role == "pixel" and not cell.isdigit() and _number(cell) is None:
                return InputError(f"line {number}, column {column}: {cell[:30]!r} is not a number")
    return InputError("a quoted cell runs over the end of its line")


def _labels(cells: Array, lines: list[Line]) -> Array:
    names = [cell.strip().strip('"') for cell in cells]
    numbers = [_number(name) for name in names]
    mostly_numbers = sum(number is not None for number in numbers) > 0.9 * len(names)
    for (line, _), name, number in zip(lines, names, numbers, strict=True):
        if not name or (mostly_numbers and number is None):
            raise InputError(f"line {line}: the label is {f'{name!r}, among numbers' if name else 'empty'}")
    return np.array(numbers if mostly_numbers else names)


def _refuse_label_last(first: Array, last: Array) -> None:
    """Without a header the label comes first, unless that column looks like a corner pixel and the last does not."""
    of_first, of_last = (np.unique(column, return_counts=True)[1] for column in (first, last))
    like_pixels = of_first.max() > 0.9 * len(first) or len(of_first) > 4 * len(of_last)
    if first.dtype.kind == "f" and like_pixels and of_last.max() <= 0.9 * len(last):
        raise InputError('it is ambiguous whether the label comes first or last; add a header that names it "label"')
