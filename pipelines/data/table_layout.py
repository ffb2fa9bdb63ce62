"""Works out, from the first lines of a table of pixels, what its rows and columns are."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fnnet import InputError
from fnnet.core.checks import require
from fnnet.core.shapes import Shape
from pipelines.data import columns
from pipelines.data.account import Account
from pipelines.data.arrays import row_sizes, square_side
from pipelines.data.columns import number_in
from pipelines.data.names import words

SAMPLE = 40  # lines
ACROSS, DOWN = {"x", "c", "col", "column", "w"}, {"y", "r", "row", "h"}
COLOURS = {"r": 0, "g": 1, "b": 2, "red": 0, "green": 1, "blue": 2}


class Layout(NamedTuple):
    """`roles` has "pixel", "label", "id", "part" or "skip" for each column.

    `order` sorts the pixel columns by their names, and `shape` is an image's, if those names give it.
    """

    roles: list[str]
    order: list[int]
    shape: Shape | None = None
    header: Sequence[str] = ()  # empty if no names tell the columns apart
    first_row: int = 0


def separator_of(lines: list[str], least: int = 3) -> str | None:
    """The mark that most lines have; None means spaces. A comma yields to the others, as it may be a decimal mark."""
    counts = {mark: [line.count(mark) for line in lines] or [0] for mark in "\t;|,"}
    return next((mark for typical in (np.median, np.max) for mark in counts if typical(counts[mark]) >= least), None)


def cells_of(line: str, separator: str | None) -> list[str]:
    """A line's cells, without quotes or spaces around them."""
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if separator else line.split()
    except csv.Error as error:
        raise InputError(f"it is not a CSV file ({error})") from None
    return [cell.strip() for cell in cells]


def layout_of(lines: list[str], separator: str | None, account: Account) -> Layout:
    """`lines` are the first that are not empty."""
    rows = [cells_of(line, separator) for line in lines]
    first, header = _first_row(rows)
    if not header and len(rows) > first + 1 and _is_renamed(rows[first]) and account.is_strict:
        account.note("left out the first row, which pandas once took for a header and changed")
        first += 1
    width = len(header) or Counter(map(len, rows[first:])).most_common(1)[0][0]
    cells = [[row[index] for row in rows[first:] if index < len(row)] for index in range(width)]
    if header and columns.plain(header[0]) in columns.ROW_NUMBERS:
        cells[0] = []
    layout = (named_layout(header, cells, account) if header else None) or _unnamed_layout(cells, account)
    pixels = layout.roles.count("pixel")
    require(
        layout.shape or _is_image(pixels, account),
        f"of its {len(layout.roles)} columns, {pixels} seem to be pixels, which make no square image (28×28 has 784); "
        "give their height and width with --row-shape, or name the label's column with --label-column",
    )
    return layout._replace(first_row=first)


def _is_renamed(cells: list[str]) -> bool:
    """pandas makes the names in a header differ, so a row of zeros becomes 0, 0.1, ..., 0.9, 0.10, 0.11."""
    names = set(cells)
    return len(names) == len(cells) and any({f"{name}.1", f"{name}.10", f"{name}.11"} <= names for name in names)


def _is_image(pixels: int, account: Account) -> bool:
    if account.reading.row_shape:
        return pixels == math.prod(row_sizes(account.reading.row_shape))
    return bool(square_side(pixels) or square_side(pixels / 3))


def _is_image_and_label(count: int, account: Account) -> bool:
    return _is_image(count - 1, account) and bool(account.reading.row_shape or not square_side(count))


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
    raise InputError("it holds no rows of pixels. If it has the labels of pictures, name the folder that holds both")


def other_roles(
    header: Sequence[str], cells: Sequence[Sequence[str]], others: list[int], account: Account
) -> list[str]:
    """The roles of the `others`, which are the columns that hold no pixels. `cells` has each column's first cells."""
    others = [index for index in others if not account.skips(header[index])]
    part = columns.part_among(header, {at: cells[at] for at in others}, account)
    found = {columns.id_among(header): "id", part: "part"}
    found[columns.label_among(header, [index for index in others if index != part], account)] = "label"
    columns.note_unused(header, (at for at in others if at not in found), account)
    return [found.get(index, "skip") for index in range(len(header))]


def named_layout(header: Sequence[str], cells: Sequence[Sequence[str]], account: Account) -> Layout | None:
    """Pixels are the columns whose names are alike but for their numbers. None, if the names leave the label open."""
    names = [columns.plain(name) for name in header]
    forms = [re.sub(r"\d+", "0", name) for name in names]
    counts, known = Counter(forms), columns.LABELS | columns.IDS | columns.ROW_NUMBERS | columns.SPLITS
    wanted = columns.chosen(header, account.reading.label_column) if account.reading.label_column else None
    rest = [at for at, name in enumerate(names) if name not in known and at != wanted and not account.skips(header[at])]
    most = max(counts.values())
    pixels = [at for at in rest if 2 * counts[forms[at]] > most or 4 * most < len(rest)]
    roles = other_roles(header, cells, sorted(set(range(len(header))) - set(pixels)), account)
    if "label" not in roles and not account.reading.label_column and _is_image_and_label(len(pixels), account):
        return None
    for index in pixels:
        roles[index] = "pixel"
    places, is_grid = _places([header[index] for index in pixels], account)
    shape = tuple(len(set(axis)) for axis in zip(*places, strict=False))
    is_known = (
        is_grid
        and math.prod(shape) == len(set(places)) == len(pixels)
        and min(shape) > 1
        and not account.reading.row_shape
    )
    if is_known and len(shape) == 2 and len({*forms[pixels[0] : pixels[-1] + 1]}) >= 3 == shape[0]:  # colour, number
        side = square_side(shape[1])
        shape, is_known = (3, side or 0, side or 0), bool(side)
    return Layout(roles, sorted(range(len(pixels)), key=places.__getitem__), shape if is_known else None, header)


def _places(names: list[str], account: Account) -> tuple[list[tuple[int, ...]], bool]:
    """Each pixel's place, as (colour, row, column) as far as its name says, and whether the names give the axes."""
    places = [tuple(map(int, re.findall(r"\d+", name))) for name in names]
    letters = [words(before)[-1:] for before in re.split(r"\d+", names[0])[:-1]] if names else []
    if account.is_strict and len(letters) == 2 and ACROSS & {*letters[0]} and DOWN & {*letters[1]}:
        places = [place[::-1] for place in places]
    elif len(letters) == 2 and not DOWN & {*letters[0]} and letters[1] != ["x"] and not account.reading.row_shape:
        _doubt_axes(names, places, account)
    colours = [next((COLOURS[word] for word in words(name) if word in COLOURS), None) for name in names]
    if set(colours) == {0, 1, 2}:
        places = [(colour or 0, *place) for colour, place in zip(colours, places, strict=True)]
    elif len({re.sub(r"\d+", "0", name.lower()) for name in names}) == 3 and len(set(places)) < len(places):
        return [(index,) for index in range(len(names))], False  # three channels, in the order of the file
    sizes = set(map(len, places))
    return places, sizes == {2} or (sizes == {3} and set(colours) == {0, 1, 2})


def _doubt_axes(names: list[str], places: list[tuple[int, ...]], account: Account) -> None:
    """In p_0_0, p_1_0, p_2_0 the first number may be the column, or the image may be stored column by column."""
    if places != sorted(places) and places == sorted(places, key=lambda place: place[::-1]):
        sides = "x".join(str(len(set(axis))) for axis in zip(*places, strict=False))
        account.doubt(
            f"in names like {names[1]}, either number could be the row; pass --row-shape {sides} if it is the first, "
            f"or --row-shape {'x'.join(sides.split('x')[::-1])}-by-columns if it is the second"
        )


def _unnamed_layout(cells: list[list[str]], account: Account) -> Layout:
    """One column more than an image is the label: the first, unless only the last can be one."""
    roles = ["pixel" if any(column) else "skip" for column in cells]
    filled = [index for index, role in enumerate(roles) if role == "pixel"]
    if account.reading.label_column:
        if (wanted := columns.chosen([""] * len(filled), account.reading.label_column)) is not None:
            roles[filled[wanted]] = "label"
    elif _is_image_and_label(len(filled), account):
        first, last = ([number_in(cell) for cell in cells[filled[end]]] for end in (0, -1))
        has_fractions = [any(n is not None and not n.is_integer() for n in numbers) for numbers in (first, last)]
        is_last = all(number is None for number in last) or has_fractions == [True, False]
        roles[filled[-1 if is_last else 0]] = "label"
    return Layout(roles, list(range(roles.count("pixel"))))
