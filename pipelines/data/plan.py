"""Turns a listing of files into a plan: which files are read, as which part and class, and which are left out.

Nothing here opens a file.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from toolz import groupby

from fnnet import InputError
from fnnet.core.checks import require
from pipelines.data import folders, label_tables
from pipelines.data.account import Account, is_real_share, some
from pipelines.data.folders import Item
from pipelines.data.kinds import UNREAD
from pipelines.data.names import counted, listed, part_of, subject, words
from pipelines.data.reading import Reading
from pipelines.data.sources import Entry

FORMATS = ("idx", "pictures", "npz", "csv", "mat", "parquet", "cifar")
FEW_PICTURES = 10  # beside a data file, so few are examples
WHY_NOT = {
    "document": "not data",
    "companion": "named like a picture beside it",
    "table": "no pixels, and no labels that are needed",
}
NO_DATA = "it holds no data: expected pictures, IDX, CSV, .npz, .mat or parquet files, CIFAR's batches, or an archive"


class Plan(NamedTuple):
    """`name` is the data set's. `tables` hold the labels or the class names, and `notes` say what is left out."""

    format: str
    name: str
    items: tuple[Item, ...]
    tables: tuple[Entry, ...]
    notes: tuple[str, ...]


class Candidate(NamedTuple):
    """Files that belong together."""

    format: str
    name: str
    files: list[Entry]

    @property
    def parts(self) -> set[str]:
        """The parts that the names of the files and their folders speak of."""
        names = {"/".join(file.route[: -1 if self.format == "pictures" else None]) for file in self.files}
        return set(map(part_of, names))


def plan(
    files: Mapping[str, Sequence[Entry]], tables: label_tables.Tables, reading: Reading, is_strict: bool = True
) -> Plan:
    """`files` are grouped by their kinds (see `kinds_of`), and `tables` has the cells of those of the kind "table"."""
    account, rest = Account(reading, is_strict), {kind: list(group) for kind, group in files.items()}
    account.leave_out(rest.pop("skipped", []), "--skip")
    chosen = _choose(_candidates(rest, is_strict), account)
    answers = [file for file in rest.get("csv", []) if _is_answers(file) and file not in chosen.files]
    account.leave_out(answers, "answers for a competition")
    taken = set(chosen.files)
    spare = [file for file in rest.get("table", []) if file not in taken]
    if chosen.format == "pictures":
        items, used = label_tables.labelled(
            chosen.files, {f: c for f, c in tables.items() if not _is_answers(f)}, account
        )
        items = folders.without_strays(items, account)
    else:
        items = [Item(file, _part(file, chosen.format), None) for file in chosen.files]
        used = [file for file in spare if _belongs(file, chosen)]
        _note_shards(chosen.files, account)
    rest["table"] = [file for file in spare if file not in used]
    _account_for_unread({k: v for k, v in rest.items() if k not in FORMATS}, chosen, items, account)
    return Plan(chosen.format, chosen.name, tuple(items), tuple(used), tuple(account.notes))


def set_name(file: Entry) -> str:
    """What is left of a name without the words for part and role: "emnist-letters", or "" for MNIST's files."""
    stem = re.sub(r"(\.(gz|csv|tsv|txt|data?|tra|tes|np[yz]|mat|bin|parquet))+$", "", file.route[-1].lower())
    pieces = re.split(r"[-._ ]+", re.sub(r"-\d+-of-\d+.*", "", stem))
    filler = r"x|y|imgs|images?|labels?|idx\d?|ubyte|byte|short|int|float|double|\(\d+\)"
    return "-".join(piece for piece in pieces if part_of(piece) == "all" and not re.fullmatch(filler, piece))


def holds_labels(file: Entry) -> bool:
    """Whether a file's name says that it holds labels."""
    return bool(re.search(r"label|idx1", file.route[-1].lower())) or bool({"y", "targets"} & {*words(file.route[-1])})


def _is_answers(file: Entry) -> bool:
    return "submission" in file.route[-1].lower()


def _note_shards(files: list[Entry], account: Account) -> None:
    """A name like train-00000-of-00002 says how many files its part has."""
    shards = filter(None, (re.match(r"(.*)-\d+-of-(\d+)", "/".join(file.route)) for file in files))
    for (name, total), own in groupby(re.Match.groups, shards).items():
        if len(own) < int(total):
            account.note(f"{name} has only {len(own)} of its {int(total)} files")


def _part(file: Entry, format: str) -> str:
    by_custom = {".tra": "train", ".tes": "test"}.get(file.suffix)
    if format == "cifar" and file.route[-1].startswith("data_batch"):
        by_custom = "train"
    return by_custom or part_of("/".join(file.route))


def _belongs(table: Entry, chosen: Candidate) -> bool:
    """Whether a narrow table holds the class names of CIFAR's batches, or the labels for a table of pixels."""
    if chosen.format == "cifar":
        return table.route[-1] in ("batches.meta.txt", "fine_label_names.txt", "coarse_label_names.txt")
    is_alike = _subject(table) in map(_subject, chosen.files) and part_of("/".join(table.route)) in chosen.parts
    return chosen.format == "csv" and holds_labels(table) and is_alike


def _subject(file: Entry) -> str:
    return subject(re.sub(r"(\.\w+)+$|idx\d|ubyte|(?<=\d)k\b|(?<=\d)k_", " ", file.route[-1]))


def _candidates(files: Mapping[str, list[Entry]], is_strict: bool) -> list[Candidate]:
    found = []
    for format in (format for format in FORMATS if format in files):
        own = [file for file in files[format] if format != "csv" or not _is_answers(file)] or files[format]
        sets = groupby(lambda file: "", own) if format == "pictures" else _sets(format, own, is_strict)
        found += [Candidate(format, name, group) for name, group in sets.items()]
    if found:
        return found
    for kind in (kind for kind in UNREAD if kind in files):
        raise InputError(f"{files[kind][0].label}: it is {UNREAD[kind]}")
    narrow = [file for file in files.get("table", []) if file.suffix in (".csv", ".tsv") or len(files["table"]) == 1]
    unknown = f", but found {some(files['unknown'])}" if "unknown" in files else ""
    require(narrow, NO_DATA + unknown)
    of_tiny_images = _sets("csv", narrow, is_strict)
    return [Candidate("csv", name, group) for name, group in of_tiny_images.items()]


def _sets(format: str, files: list[Entry], may_join: bool) -> dict[str, list[Entry]]:
    """The files by data set. Names may differ in numbers and filler words, if each file has a place of its own."""
    in_torchvision = len({file.route[0] for file in files if "raw" in file.route[1:]}) > 1

    def name(file: Entry) -> str:
        folder = "-".join(step for step in file.route[:-1] if part_of(step) == "all" and step != "data").lower()
        if format == "cifar" or (format == "parquet" and re.fullmatch(r"\d*", set_name(file))):
            return folder  # these come in many numbered files
        return f"{file.route[0].lower()}-{set_name(file)}".strip("-") if in_torchvision else set_name(file)

    sets = groupby(name, files)
    for common, names in groupby(lambda name: _subject(sets[name][0]), list(sets)).items():
        places = [place for n in names for place in {(_part(file, format), holds_labels(file)) for file in sets[n]}]
        if may_join and len(names) > 1 and len(places) == len(set(places)) and not in_torchvision:
            sets[common] = [file for n in names for file in sets.pop(n)] + sets.get(common, [])
    return sets


def _choose(candidates: list[Candidate], account: Account) -> Candidate:
    """The one that `--split` names, or the one beside which all others are strays."""
    wanted = (account.reading.split or "").lower()

    def title(own: Candidate) -> str:
        is_taken = sum(other.name == own.name for other in candidates) > 1
        return f"{own.name}-{own.format}".strip("-") if is_taken or not own.name else own.name

    matches = candidates
    choices = listed(sorted(title(own).removeprefix("emnist-") for own in candidates), 20)
    if wanted:
        exact = [own for own in candidates if wanted in (title(own), own.name)]
        matches = exact or [own for own in candidates if own.name.endswith(f"-{wanted}") or own.format == wanted]
        if not matches:
            account.doubt(f"it has no split {wanted}; choose with --split from: {choices}")
            matches = candidates
    clear = [own for own in matches if all(other is own or _is_stray(other, own) for other in matches)]
    if not clear:
        account.doubt(
            f"it holds several data sets; choose with --split from: {choices}. "
            "The parts of one set have names that differ only in train, val and test"
        )
    if not (clear and account.is_strict):
        matches = [own for own in matches if own.format != "pictures" or len(own.files) > FEW_PICTURES] or matches
        clear = sorted(matches, key=lambda own: (FORMATS.index(own.format), "train" not in own.parts))
    for other in (other for other in candidates if other is not clear[0]):
        account.leave_out(other.files, f"--split {title(other)} reads them instead")
    return clear[0]


def _is_stray(other: Candidate, main: Candidate) -> bool:
    """Whether `other` is too slight to be what the user means, like a file of means beside the images."""
    if other.format == "pictures":
        return len(other.files) <= FEW_PICTURES
    if main.format == "pictures" and len(main.files) <= FEW_PICTURES:
        return False
    is_rival = other.format == main.format and ("train" in other.parts or "train" not in main.parts)
    is_small = 20 * sum(file.size for file in other.files) < sum(file.size for file in main.files)
    return is_small and not is_rival and other.parts <= main.parts | {"all"}


def _account_for_unread(rest: dict[str, list[Entry]], chosen: Candidate, items: list[Item], account: Account) -> None:
    """A file that cannot be read may not hold a missing part, nor may such files be a real share of the pictures."""
    parts = {item.part for item in items} | {"all"}
    for kind, files in rest.items():
        is_data = kind in (*UNREAD, "archive") and not account.reading.split
        for file in (file for file in files if is_data and part_of(file.route[-1]) not in parts | {"train"}):
            what = UNREAD.get(kind, "an archive beside other data. Unpack it")
            account.doubt(
                f"{some([file])} seems to hold a part of the data, but it is {what}, or pass --skip {some([file])}"
            )
        account.leave_out(files, WHY_NOT.get(kind, "not opened" if kind == "archive" else "not a format that is read"))
    unread = [file for kind in ("unknown", "archive", *UNREAD) for file in rest.get(kind, []) if len(file.route) > 1]
    if chosen.format == "pictures" and is_real_share(len(unread), len(unread) + len(items)):
        patterns = sorted(
            {f"*{file.route[-1][-len(file.suffix) :]}" if file.suffix else file.route[-1] for file in unread}
        )
        account.doubt(
            f"{counted(len(unread), 'file')} beside the pictures cannot be read ({some(unread)}); "
            f'convert them to PNG or JPEG, or leave them out with --skip "{listed(patterns, 8).replace(", ", ",")}"'
        )
