"""Names a data set's classes, and matches labels to them."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from toolz import groupby

from fnnet import InputError
from fnnet.core.checks import require
from fnnet.core.shapes import Array
from pipelines.data.account import Account
from pipelines.data.names import listed, loosely
from pipelines.text import printable


def as_value(name: str) -> Any:
    """A class name as an int, if that is how it is spelled."""
    return int(name) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) else name


def classes_of(labels: Sequence[Array], account: Account) -> tuple[str, ...]:
    """The classes in the labels of all parts, of which the training part comes first.

    Small whole numbers stand for themselves, even if some never occur. All else is sorted.
    """
    names = [[str(value) for value in np.unique(part)] for part in labels]
    kept = _one_spelling_each(names, account) if account.is_strict else {name for part in names for name in part}
    values = set(map(as_value, kept))
    if all(isinstance(value, int) and 0 <= value < 2 * len(values) + 10 for value in values):
        return tuple(map(str, range(max(values) + 1)))
    return tuple(map(str, sorted(values, key=lambda value: (isinstance(value, str), value))))


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", printable(name))


def _one_spelling_each(parts: list[list[str]], account: Account) -> set[str]:
    """Names that differ only in Unicode form are one class, and so are "cat" in one part and "Cat" in another.

    Within one part, "cat" and "Cat" may be meant as one class or as two. "a" and "A" are two.
    """
    kept, choice = set[str](), account.reading.class_case
    is_in = [set(map(_composed, part)) for part in parts]
    for alike in groupby(loosely, (name for part in parts for name in part)).values():
        spellings = {form: own[0] for form, own in groupby(_composed, alike).items()}
        are_together = any(len(part & spellings.keys()) > 1 for part in is_in)
        if are_together and not choice and any(len(form) > 1 for form in spellings):
            account.doubt(
                f"the classes {' and '.join(map(repr, spellings))} are spelled almost alike; "
                "pass --class-case merge if they are one class, or --class-case keep if they are not"
            )
        if choice == "keep" or (are_together and not choice):
            kept.update(spellings.values())
        else:
            kept.add(alike[0])
            if len(set(alike)) > 1:
                account.note(f"{' and '.join(map(ascii, dict.fromkeys(alike)))} are one class")
    return kept


def class_indices(labels: Array, own_names: Sequence[str] | None, classes: Sequence[str]) -> Array:
    """Each label's place in `classes`, matched by name. "00003" matches "3", and "Cat" matches "cat"."""
    values, inverse = np.unique(labels, return_inverse=True)
    names = [str(value) for value in values]
    if own_names and labels.dtype.kind in "iu":
        for label in (values[0], values[-1]):
            require(0 <= label < len(own_names), f"label {label} is out of range for {len(own_names)} class names")
        names = [own_names[value] for value in values]
    places = [
        (spell, groupby(lambda at, spell=spell: spell(classes[at]), range(len(classes))))
        for spell in (_composed, loosely)
    ]
    exact = {name: index for index, name in enumerate(classes)}

    def place(name: str) -> int:
        if name in exact:
            return exact[name]
        for found in (table.get(spell(name), []) for spell, table in places):
            if len(found) == 1:
                return int(found[0])
        raise InputError(f"label {printable(name)} is not among the classes ({listed(classes, 12)})")

    return np.array(list(map(place, names)), np.int64)[inverse]
