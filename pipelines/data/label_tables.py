"""Gives pictures their labels, and their parts, from tables that name them. Nothing here opens a file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from toolz import groupby

from fnnet import InputError
from pipelines.data import columns, folders
from pipelines.data.account import Account, is_real_share, some
from pipelines.data.folders import Item
from pipelines.data.names import counted, listed, loosely, part_of, words
from pipelines.data.sources import Entry, blame

Tables = Mapping[Entry, Sequence[Sequence[str]]]
EXTENSION = re.compile(r"\.(jpe?g|png|bmp|gif|tiff?|webp|avif|hei[cf]|p[bgp]m|jp2)$", re.IGNORECASE)
MEASURES = re.compile(r"width|height|size|bytes|channels|[xywh]\d?|[xy]m(in|ax)")


class Table(NamedTuple):
    """`pictures` has the index of each row's picture. `others` are the columns that may hold the labels."""

    file: Entry
    header: list[str]
    rows: list[Sequence[str]]
    pictures: list[int]
    parts: list[str]
    others: list[int]
    missing: list[str]


def labelled(files: list[Entry], cells: Tables, account: Account) -> tuple[list[Item], list[Entry]]:
    """Each picture's part and class, and the tables that were used. Class folders go before tables."""
    items = folders.sorted_out(files, account)
    tables = list(_tables(items, cells, account))
    if any(not _lists_classes(table.file) for table in tables):
        tables = [table for table in tables if not _lists_classes(table.file)]
    classes = {loosely(label) for label in {item.label for item in items} if label is not None}
    by_folder = len(classes) > 1 and not account.reading.label_column
    if not tables:
        if account.reading.label_column:
            account.doubt("--label-column needs a table that names the pictures, and there is none")
        return items, []
    if by_folder:
        _doubt_folders(items, tables, account)
    else:
        items, classes = [item._replace(label=None) for item in items], set()
    settled, used = {item.part for item in items if item.label is not None}, []
    for table in (table for table in tables if any(items[index].part not in settled for index in table.pictures)):
        with blame(table.file.label):
            _refuse_missing(table, account)
            for index, label in zip(table.pictures, _labels(table, classes, account), strict=True):
                if label and items[index].part not in settled:
                    if items[index].label not in (None, label):
                        both = f"{items[index].label} and {label}"
                        raise InputError(f"{some([items[index].file])} has two labels, {both}, but can have only one")
                    items[index] = items[index]._replace(label=label)
        used.append(table.file)
    parts = _parts(items, tables, by_folder)
    used += [table.file for table in tables if parts and table.file not in used and set(table.parts) != {"all"}]
    return [item._replace(part=parts.get(index, item.part)) for index, item in enumerate(items)], used


def _lists_classes(file: Entry) -> bool:
    name = file.route[-1]
    return part_of("/".join(file.route)) == "all" and bool({"classes", "names", "map", "mapping"} & {*words(name)})


def _key(steps: Sequence[str]) -> tuple[str, ...]:
    return (*map(loosely, steps[:-1]), loosely(EXTENSION.sub("", steps[-1])))


def _tables(items: list[Item], cells: Tables, account: Account) -> Iterator[Table]:
    """The tables in which a column names pictures, with or without their folders and extensions."""
    index: dict[tuple[str, ...], list[int]] = {}
    for number, item in enumerate(items if cells else ()):
        route = _key(item.file.route)
        for start in range(len(route)):
            index.setdefault(route[start:], []).append(number)

    def named_by(cell: str) -> list[int]:
        key = _key(re.split(r"[/\\]+", _tidy(cell)))
        return next((index[key[start:]] for start in range(len(key)) if key[start:] in index), [])

    def fit(header: str, column: list[str]) -> tuple[bool, bool, int]:
        hits = {cell for cell in column if cell and named_by(cell)}
        has_extension = any(map(EXTENSION.search, hits))
        is_enough = has_extension or 2 * len(hits) >= max(2, len(column))
        return is_enough, has_extension or columns.plain(header) in columns.IDS - {"index"}, len(hits)

    for file, lines in cells.items():
        width = max(map(len, lines), default=0)
        sample = lines[:: len(lines) // 500 + 1]
        first = next((line for line in lines if 2 * sum(map(bool, line)) > width), [])  # titles are narrower
        padded = [[*line, *[""] * (width - len(line))] for line in (first, *sample)]
        fits = [fit(column[0], list(column[1:])) for column in zip(*padded, strict=True)]
        if fits and max(fits)[0]:
            key = max(range(width), key=lambda at: (fits[at], columns.plain(padded[0][at]) not in columns.ROW_NUMBERS))
            has_header = not named_by(padded[0][key]) and not EXTENSION.search(padded[0][key])
            rows = [[*line, *[""] * (width - len(line))] for line in lines[lines.index(first) + has_header :]]
            rows = [row for row in rows if row[key]]
            with blame(file.label):
                header = padded[0] if has_header else [f"{n + 1}" for n in range(width)]
                yield _table(file, header, rows, key, [named_by(row[key]) for row in rows], items, account)


def _table(
    file: Entry,
    header: list[str],
    rows: list[list[str]],
    key: int,
    found: list[list[int]],
    items: list[Item],
    account: Account,
) -> Table:
    """Where several pictures have a row's name, its part, the table's folder and the extension tell them apart."""
    missing = [row[key] for row, choices in zip(rows, found, strict=True) if not choices]
    rows, found = list(compress(rows, found)), list(filter(None, found))
    others = [
        at for at, name in enumerate(header) if at != key and not account.skips(name) and any(r[at] for r in rows)
    ]
    split = columns.part_among(header, {at: [row[at] for row in rows] for at in others}, account)
    parts = [part_of("/".join(file.route))] * len(rows)
    if split is not None:
        parts = columns.parts_in(header[split], (row[split] for row in rows), account)
    table = Table(file, header, [], [], [], [at for at in others if at != split], missing)
    for row, part, choices in zip(rows, parts, found, strict=True):
        if len(choices) > 1:
            choices = [n for n in choices if items[n].file.route[: len(file.route) - 1] == file.route[:-1]] or choices
            choices = [n for n in choices if items[n].part == ("train" if part == "all" else part)] or choices
            choices = [n for n in choices if row[key].endswith(items[n].file.route[-1])] or choices
            choices = [n for n in choices if items[n].label in row] or choices
        if len(choices) == 1 and (part == "all" or items[choices[0]].part in (part, "all", "train")):
            table.rows.append(row), table.pictures.append(choices[0]), table.parts.append(part)  # type: ignore[func-returns-value]
        else:
            table.missing.append(
                row[key] + (f" (which fits {some([items[n].file for n in choices])})" if choices else "")
            )
    return table


def _refuse_missing(table: Table, account: Account) -> None:
    message = f"{counted(len(table.missing), 'row')} with no picture of their own: {listed(table.missing, 3)}"
    if is_real_share(len(table.missing), len(table.missing) + len(table.rows)) and not account.skips("missing"):
        account.doubt(f"it has {message}; add the pictures, or leave these rows out with --skip missing")
    if table.missing:
        account.note(f"left out of {some([table.file])} {message}")


def _labels(table: Table, classes: set[str], account: Account) -> list[str | None]:
    """Each row's label. `classes` are those of the class folders, if another part has such folders."""
    others, header = table.others, table.header
    is_one_hot = len(others) > 1 and all(
        sorted(_tidy(row[at]) for at in others) == [*"0" * (len(others) - 1), "1"] for row in table.rows
    )
    if is_one_hot and not account.reading.label_column:
        return [next(header[at] for at in others if _tidy(row[at]) == "1") for row in table.rows]
    known = [at for at in others if classes and all(loosely(_tidy(row[at])) in classes for row in table.rows)]
    at = known[0] if len(known) == 1 else columns.label_among(header, known or others, account) if others else None
    if at is None:
        return [None] * len(table.rows)
    columns.note_unused(header, (other for other in others if other != at), account)
    empty = {"", *columns.MISSING}
    filled = [row for row in table.rows if row[at] not in empty]
    labels = iter(columns.labels_from([row[at] for row in filled], [f"the row {listed(row, 3)}" for row in filled]))
    return [None if row[at] in empty else str(next(labels)) for row in table.rows]


def _tidy(cell: str) -> str:
    """A whole number without the decimals that a spreadsheet may give it."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell)


def _doubt_folders(items: list[Item], tables: list[Table], account: Account) -> None:
    """Stops if a table sorts the pictures into other classes than their folders do."""
    for table in () if account.reading.label_level else tables:
        rows = [
            (row, items[index].label)
            for row, index in zip(table.rows, table.pictures, strict=True)
            if items[index].label
        ]
        count = len({label for _, label in rows})
        named = [at for at in table.others if columns.plain(table.header[at]) in columns.LABELS - {"y"}]
        values = {at: len({row[at] for row, _ in rows}) for at in named or table.others}
        agrees = any(1 < values[at] == count == len({(row[at], label) for row, label in rows}) for at in values)
        rivals = [table.header[at] for at in values if 2 <= values[at] <= len(rows) / (1 if named else 2)]
        rivals = [name for name in rivals if not MEASURES.fullmatch(columns.plain(name))]
        if rivals and not agrees and (named or 4 * len(rows) > len(items)):
            account.doubt(
                f"its folders and {some([table.file])} give different classes; pass --label-level 1 for the folders, "
                f"or --label-column with one of: {listed(rivals, 12)}"
            )


def _parts(items: list[Item], tables: list[Table], by_folder: bool) -> dict[int, str]:
    """The parts that tables give: to pictures that folders put in none, or to a share of the training pictures."""
    pairs = {
        (index, part)
        for table in tables
        for index, part in zip(table.pictures, table.parts, strict=True)
        if part != "all" and items[index].part in ("all", "train")
    }
    for index, both in groupby(0, sorted(pairs)).items():
        if len(both) > 1:
            names = some([table.file for table in tables if index in table.pictures])
            raise InputError(
                f"{some([items[index].file])} is in the parts {both[0][1]} and {both[1][1]}, by {names}; "
                "correct that, or leave a table out with --skip"
            )
    parts = dict(pairs)
    return {} if by_folder and set(parts.values()) <= {"train"} else parts
