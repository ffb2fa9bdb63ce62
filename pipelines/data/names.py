"""What the names of files, folders, columns and classes say, and how to show them."""

import re
import unicodedata
from collections.abc import Iterable

from pipelines.text import printable

PARTS = {
    "train": "train", "training": "train",
    "val": "validation", "valid": "validation", "validation": "validation", "dev": "validation",
    "test": "test", "testing": "test", "t10k": "test",
}  # fmt: skip
HELD_OUT = {"holdout", "hold-out", "heldout", "held-out", "eval", "evaluation"}  # for validation or for testing
FILLERS = {"set", "data", "dataset", "split", "image", "images", "img", "imgs", "label", "labels", "features", "x", "y"}
JOINED = {part + filler: [part, filler] for part in PARTS for filler in FILLERS}  # as in "trainset"


def words(name: str) -> list[str]:
    """The words of a name, in lower case."""
    found = re.findall(r"t10k|[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return [piece for word in found for piece in JOINED.get(word, [word])]


def part_of(name: str) -> str:
    """The part that the name's last such word says: "train", "validation" or "test". Without one, it is "all"."""
    return next((PARTS[word] for word in reversed(words(name)) if word in PARTS), "all")


def subject(name: str) -> str:
    """What a name says besides part, role and numbers: "greek" for `greek_train_set_100`."""
    return "-".join(word for word in words(name) if word not in PARTS and word not in FILLERS)


def parts_among(names: Iterable[str]) -> dict[str, str]:
    """The part of each name. Beside the others, "trainval" is for training, and "holdout" for what is still missing."""
    parts = {name: part_of(name) for name in names}
    if "test" in parts.values() and "train" not in parts.values():
        parts |= {name: "train" for name in parts if "".join(words(name)[-2:]).endswith("trainval")}
    missing = [part for part in ("test", "validation") if part not in parts.values()]
    if "train" in parts.values() and missing:
        parts |= {name: missing[0] for name, part in parts.items() if part == "all" and subject(name) in HELD_OUT}
    return parts


def loosely(name: str) -> str:
    """The same text for names that differ only in case, Unicode form, spacing, leading zeros or a full stop."""
    name = unicodedata.normalize("NFKC" if len(name) > 1 else "NFC", printable(name)).strip().casefold()
    name = re.sub(r"(?<=[^\W\d])[-_ ]+(?=[^\W\d])", " ", name.rstrip(".") or name)
    return (name.lstrip("0") or "0") if name.isdigit() else name


def listed(names: Iterable[object], most: int = 5) -> str:
    """The first names, and how many more there are."""
    texts = [printable(str(name)) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def counted(count: int, noun: str) -> str:
    """As in "1 file" and "2 files"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
