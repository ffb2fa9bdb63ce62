"""Works out, from the first lines of a CSV file, what its rows and columns are."""

import csv
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from fnnet import InputError
from pipelines.data.arrays import square_side

SAMPLE = 40  # lines
LABEL_NAMES = {"label", "labels", "class", "target", "y", "digit", "category", "character"}
INDEX_NAMES = {"", "id", "imageid", "index", "unnamed0"}


class Layout(NamedTuple):
    """`roles` has "pixel", "label" or "skip" for each column. `order` sorts the pixel columns by their names."""

    separator: str | None
    first_row: int
    is_named: bool
    roles: list[str]
    order: list[int]


def separator_of(lines: list[str]) -> str | None:
    """The mark that most lines have; None means spaces. A comma yields to the others, as it may be a decimal mark."""
    counts = {mark: [line.count(mark) for line in lines] or [0] for mark in "\t;|,"}
    return next((mark for typical in (np.median, np.max) for mark in counts if typical(counts[mark]) >= 3), None)


def cells_of(line: str, separator: str | None) -> list[str]:
    """A line's cells, without quotes or spaces around them."""
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if separator else line.split()
    except csv.Error as error:
        raise InputError(f"it is not a CSV file ({error})") from None
    return [cell.strip() for cell in cells]


def number_in(cell: str) -> float | None:
    """The cell's value, with a point or a comma as its decimal mark."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def layout_of(lines: list[str], separator: str | None) -> Layout:
    """`lines` are the first that are not empty."""
    rows = [cells_of(line, separator) for line in lines]
    first, header = _first_row(rows)
    named = _named_roles(header) if header else []
    roles = named or _unnamed_roles(rows[first:])
    pixels = [index for index, role in enumerate(roles) if role == "pixel"]
    if not square_side(len(pixels)):
        raise InputError(
            f"of its {len(roles)} columns, {len(pixels)} seem to be pixels, which make no square grey image "
            "(28×28 has 784); use .npz for other shapes"
        )
    numbers = [list(map(int, re.findall(r"\d+", header[index]))) if named else [] for index in pixels]
    return Layout(separator, first, bool(named), roles, sorted(range(len(pixels)), key=numbers.__getitem__))


def _first_row(rows: list[list[str]]) -> tuple[int, list[str]]:
    """The index of the first image, and the header. Lines above those, with few cells, are titles."""
    header: list[str] = []
    width = max((sum(map(bool, cells)) for cells in rows), default=0)
    for index, cells in enumerate(rows):
        numbers = [number for number in map(number_in, cells) if number is not None]
        counts_up = len(numbers) > 8 and set(np.diff(numbers[1:-1])) == {1}  # 0, 1, 2... is what pandas heads with
        is_wide = sum(map(bool, cells)) > width / 2
        if (numbers or not is_wide) if header else (len(numbers) >= max(4, width / 2) and not counts_up):
            return index, header
        header = header or (cells if is_wide else [])
    raise InputError("it holds no rows of pixels")


def _named_roles(header: list[str]) -> list[str]:
    """Pixels are the columns whose names are alike but for their numbers. Empty, if the names leave the label open."""
    names = [re.sub(r"[^a-z0-9]", "", name.lower()) for name in header]
    forms = [re.sub(r"\d+", "0", name) for name in names]
    usual, count = Counter(forms).most_common(1)[0]
    rest = [index for index, name in enumerate(names) if name not in INDEX_NAMES | LABEL_NAMES]
    pixels = {index for index in rest if forms[index] == usual or count < len(rest) / 2}
    labels = [i for i, name in enumerate(names) if name in LABEL_NAMES] or [i for i in rest if i not in pixels]
    if len(labels) > 1:
        raise InputError(f"it is ambiguous which column is the label: {' or '.join(header[i] for i in labels[:5])}")
    if not labels and square_side(len(pixels) - 1):
        return []
    return ["label" if index in labels else "pixel" if index in pixels else "skip" for index in range(len(names))]


def _unnamed_roles(rows: list[list[str]]) -> list[str]:
    """One column more than a square is the label: the first, unless the last holds words."""
    width = Counter(map(len, rows)).most_common(1)[0][0]
    columns = [[row[index] for row in rows if index < len(row)] for index in range(width)]
    roles = ["pixel" if any(column) else "skip" for column in columns]
    if square_side(roles.count("pixel") - 1):
        roles[-1 if all(number_in(cell) is None for cell in columns[-1]) else roles.index("pixel")] = "label"
    return roles
