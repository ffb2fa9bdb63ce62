"""Reads tables of a few columns, which hold the labels for pictures or for the rows of another table."""

import csv
import json
from collections.abc import Sequence

from fnnet import InputError
from fnnet.core.checks import require
from fnnet.core.shapes import Array
from pipelines.data import columns
from pipelines.data.account import Account
from pipelines.data.arrays import Samples
from pipelines.data.names import listed, loosely
from pipelines.data.sources import Entry, blame, unpacked_size, within_limit
from pipelines.data.table import lines_of
from pipelines.data.table_layout import SAMPLE, separator_of


def cells(entry: Entry) -> list[list[str]]:
    """The rows that are not empty. JSON records get their keys as a header."""
    within_limit(unpacked_size(entry))
    with entry.open() as stream:
        lines = [text for _, text in lines_of(stream) if not text.lower().startswith("sep=")]
        if entry.suffix == ".jsonl":
            return _from_records(list(map(json.loads, lines)))
        if entry.suffix == ".json":
            stored = json.loads("".join(lines))
            is_mapping = isinstance(stored, dict)
            return _from_records([{"file": k, "label": v} for k, v in stored.items()] if is_mapping else stored)
        is_one_column = entry.suffix == ".csv" and len((lines or [""])[0].split()) == 1
        if not (separator := separator_of(lines[:SAMPLE], 1) or "," * is_one_column):
            return [line.split() for line in lines]
        try:
            rows = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
            return [row for own in rows if any(row := [cell.strip() for cell in own])]
        except csv.Error as error:
            raise InputError(f"it is not a CSV file ({error})") from None


def _from_records(stored: object) -> list[list[str]]:
    records = [row for row in stored if isinstance(row, dict)] if isinstance(stored, list) else []
    keys = list(dict.fromkeys(key for row in records for key in row))
    values = (["" if row.get(key) is None else str(row[key]) for key in keys] for row in records)
    return [keys, *values] if records else []


def labels_in(entry: Entry, samples: Samples, account: Account) -> Array:
    """The samples' labels, from a file of their own. It has a header if it has one row too many."""
    rows, count = cells(entry), len(samples.images)
    header, rows = (rows[0], rows[1:]) if len(rows) == count + 1 else ([], rows)
    with blame(entry.label):
        require(len(rows) == count, f"there are {count:,} images but {len(rows):,} labels")
        require({len(row) for row in rows} in ({1}, {2}), "expected one label on each line, with or without an id")
        *others, labels = zip(*rows, strict=True)
        if others and _has_label_first(header, others[0], labels):
            others, labels = [labels], others[0]
        found = columns.labels_from(labels, [f"row {n + 1}" for n in range(count)])
        return found[_order(others[0], samples.ids, account)] if others else found


def _has_label_first(header: list[str], first: Sequence[str], last: Sequence[str]) -> bool:
    names = [columns.plain(name) for name in header]
    if len(names) == 2 and (names[0] in columns.LABELS or names[1] in columns.LABELS):
        return names[1] not in columns.LABELS
    return len(set(first)) < len(first) == len(set(last))


def _order(keys: Sequence[str], ids: Array | None, account: Account) -> list[int]:
    """The row of each sample's label: the one with its id, or else the one in its place."""
    own, places = [loosely(key) for key in keys], list(range(len(keys)))
    if ids is None:
        numbers = [int(key) for key in own if key.isdecimal()]
        if numbers != sorted(numbers) and sorted(numbers) in (places, [place + 1 for place in places]):
            account.doubt("its ids are not in order, and the images have none; sort it by them, or remove that column")
        return places
    wanted, rows = [loosely(name) for name in ids.tolist()], dict(zip(own, places, strict=True))
    if wanted == own:
        return places
    unmatched = [name for name in wanted if name not in rows]
    require(
        not unmatched and len(set(wanted)) == len(wanted),
        f"its ids do not match those of the images ({listed(unmatched) or 'some occur twice'}); "
        "correct them, or remove that column if the rows are in the same order",
    )
    return [rows[name] for name in wanted]
