"""Brings the record of an earlier format up to date, as it is read. The folder changes only when the run is resumed."""

from typing import Any

Record = dict[str, Any]


def _from_format_1(record: Record) -> Record:
    """Format 1 held a hash of the code of a user's optimizer, which no later release can reproduce."""
    kept = {name: value for name, value in record.items() if name != "own_optimizer"}
    return kept | {"format": 2, "started_in_format": 1}


MIGRATIONS = {1: _from_format_1}


def migrated(record: Record) -> Record:
    """The record in the present format."""
    while record["format"] in MIGRATIONS:
        record = MIGRATIONS[record["format"]](record)
    return record
