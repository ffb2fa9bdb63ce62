"""What the columns of any table mean: which holds the labels, the ids, or the part that each row belongs to."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fnnet import InputError
from fnnet.core.shapes import Array
from pipelines.data.account import Account
from pipelines.data.names import listed, part_of, parts_among, subject, words

LABELS = {"label", "labels", "class", "target", "y", "digit", "category", "character"}
IDS = {"id", "imageid", "imgid", "rowid", "sampleid", "filename", "file", "path", "filepath", "index", "key", "nr"}
ROW_NUMBERS = {"", "unnamed0", "indexlevel0"}
SPLITS = {"split", "subset", "partition", "usage"}
MAY_BE_SPLITS = {"set", "dataset", "datasplit", "part", "phase", "stage"}
ASIDES = {"fold", "kfold", "width", "height", "remark", "remarks", "comment", "comments", "notes"}  # never labels
MISSING = {"NA", "N/A", "n/a", "#N/A", "nan", "NaN", "null", "NULL"}  # how programs write an empty cell
TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def plain(name: str) -> str:
    """A column's name in lower case, with letters and digits only."""
    return re.sub(r"[\W_]", "", name.lower())


def chosen(header: Sequence[str], wanted: str) -> int | None:
    """The column that `--label-column` names."""
    names = [plain(name) for name in header]
    places = {"none": None, "first": 0, "last": len(header) - 1} | {str(n + 1): n for n in range(len(header))}
    if plain(wanted) in names and not (wanted.isdigit() and wanted in places):
        return names.index(plain(wanted))
    if wanted.lower() not in places:
        known = listed(filter(None, header), 8) or f"numbered 1 to {len(header)}"
        raise InputError(f"--label-column {wanted}: there is no such column; the columns are {known}")
    return places[wanted.lower()]


def label_among(header: Sequence[str], others: Sequence[int], account: Account) -> int | None:
    """The column of labels: the one that the user chose, the one named like it, or the only one of the `others`."""
    if account.reading.label_column:
        return chosen(header, account.reading.label_column)
    named = [index for index, name in enumerate(header) if plain(name) in LABELS and not account.skips(name)]
    if "x" in (plain(header[index]) for index in others):  # then y is a coordinate
        named = [index for index in named if plain(header[index]) != "y"]
    found = named or [index for index in others if plain(header[index]) not in IDS | ROW_NUMBERS | ASIDES]
    if len(found) > 1:
        choices = listed((header[index] or index + 1 for index in found), 12)
        raise InputError(f"it is ambiguous which column is the label; choose with --label-column from: {choices}")
    if found and not named and not header[found[0]].isdigit():
        account.note(f"the labels are in the column {header[found[0]]}")
    return found[0] if found else None


def note_unused(header: Sequence[str], unused: Iterable[int], account: Account) -> None:
    """Names the columns that are left out. Row numbers need no mention."""
    if names := [header[at] for at in unused if plain(header[at]) not in ROW_NUMBERS]:
        account.note(f"left out these columns: {listed(names)}")


def id_among(header: Sequence[str]) -> int | None:
    """The column of ids."""
    found = [index for index, name in enumerate(header) if plain(name) in IDS]
    return min(found, key=lambda index: not plain(header[index]).endswith("id"), default=None)


def _names_parts(name: str, cells: Iterable[object]) -> bool:
    """Whether a column says which part each row is in: by its name, or by its first cells."""
    values = {str(cell).strip().lower() for cell in cells}
    if plain(name) in LABELS | IDS or not values:
        return False
    is_short = len(words(name)) <= 2 or subject(name) == "is"  # as is_valid or is_training_image
    is_yes_or_no = part_of(name) != "all" and is_short and values <= TRUTH.keys()
    parts = {"all" if re.search(r"[/\\.\d]", value) else part for value, part in parts_among(values).items()}
    has_some = len(parts - {"all"}) > (0 if plain(name) in MAY_BE_SPLITS else 1)
    return plain(name) in SPLITS or is_yes_or_no or has_some or "all" not in parts


def part_among(header: Sequence[str], cells: Mapping[int, Iterable[object]], account: Account) -> int | None:
    """The column that says which part each row is in. `cells` has those of each column that could."""
    wanted = account.reading.label_column or ""
    others = (at for at in cells if not (wanted and plain(wanted) in (plain(header[at]), str(at + 1))))
    return next((at for at in others if _names_parts(header[at], cells[at])), None)


def parts_in(name: str, cells: Iterable[object], account: Account) -> list[str]:
    """The part of each row."""
    texts = [str(cell).strip('" ') for cell in cells]
    parts = parts_among(set(texts))
    if (own := part_of(name)) != "all" and all(text.lower() in TRUTH for text in parts):
        parts = {text: own if TRUTH[text.lower()] else "test" if own == "train" else "train" for text in parts}
    if not account.is_strict:
        return ["all"] * len(texts)
    if odd := sorted(repr(text) for text, part in parts.items() if part == "all"):
        raise InputError(
            f"its column {name} holds {listed(odd)}, where train, validation or test is expected; "
            f'correct that, or ignore the column with --skip "{name}"'
        )
    return [parts[text] for text in texts]


def number_in(cell: str) -> float | None:
    """The cell's value, with a point or a comma as its decimal mark."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def labels_from(cells: Sequence[str], places: Sequence[str]) -> Array:
    """Whole numbers if nearly all cells are numbers, and else names. `places` say where each cell is, for messages."""
    names = [" ".join(cell.strip().strip('"').split()) for cell in cells]
    numbers = [number_in(name) for name in names]
    texts = [name for name, number in zip(names, numbers, strict=True) if number is None]
    mostly_numbers = len(texts) < 0.1 * len(names) or (bool(names) and set(texts) <= MISSING | {"?"})
    for place, name, number in zip(places, names, numbers, strict=True):
        is_whole = number is not None and number.is_integer() and abs(number) < 2**53
        if not name or (mostly_numbers and not is_whole):
            raise InputError(f"{place}: the label is {f'{name!r}, among whole numbers' if name else 'empty'}")
    return np.array(numbers, np.int64) if mostly_numbers else np.array(names)
