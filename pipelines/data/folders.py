"""Finds each picture's part and class from the folders above it. Nothing here opens a file."""

import re
from collections import Counter
from typing import NamedTuple

from toolz import groupby, valmap

from fnnet.core.checks import require
from pipelines.data.account import Account, is_real_share, some
from pipelines.data.names import FILLERS, HELD_OUT, PARTS, counted, listed, loosely, part_of, parts_among, subject
from pipelines.data.sources import Entry, Route

Folders = dict[Route, Route]  # from each folder that holds pictures to the steps of its route that still matter
OUTSIDE = "outside"  # the part of a folder that stands beside the parts
NO_CLASSES = HELD_OUT | {
    "pred", "predict", "to-predict", "prediction", "predictions", "inference", "to-classify",
    "unlabeled", "unlabelled", "unsorted", "unclassified", "unseen",
}  # fmt: skip
CONTAINERS = FILLERS - {"x", "y"}  # words for a folder that say nothing of what is in it


class Item(NamedTuple):
    """A file to read. Only pictures have their class here."""

    file: Entry
    part: str
    label: str | None


def sorted_out(files: list[Entry], account: Account) -> list[Item]:
    """Each picture with its part, and with its class if it lies in a class folder."""
    counts = Counter(file.route[:-1] for file in files)
    parts = _parts(_with_usual_names(_unwrapped({folder: folder for folder in counts}), account), account)
    main = next(part for part in ("train", "all", "validation", "test") if part in parts)
    parts = valmap(_unwrapped, {main: parts[main]}) | {part: own for part, own in parts.items() if part != main}
    level = _level(parts[main], counts, account)
    labels = _names_at(parts[main], level)
    classes = {loosely(name) for name in labels.values() if name}
    if len(classes) == 1 and (main != "all" or classes <= PARTS.keys() | CONTAINERS):  # as in train/images
        labels, classes = {}, set()
    if len(classes) > 1 and not (account.reading.label_level or account.reading.label_column):
        _doubt_classes(parts[main], main != "all", account)
    for part in parts.keys() - {main, OUTSIDE}:
        labels |= _matched(parts[part], classes, level) if account.is_strict else _names_at(parts[part], 0)
    part_by_folder = {folder: part for part, own in parts.items() for folder in own}
    return [Item(file, part_by_folder[file.route[:-1]], labels.get(file.route[:-1])) for file in files]


def _unwrapped(folders: Folders) -> Folders:
    """Without the folders that are around all the others."""
    while len({steps[0] for steps in folders.values() if steps}) == 1 and max(map(len, folders.values())) > 1:
        folders = {folder: steps[1:] for folder, steps in folders.items()}
    return folders


def _with_usual_names(folders: Folders, account: Account) -> Folders:
    """An outermost folder like `holdout` gets the name of the part that it stands for."""
    parts = parts_among({steps[0] for steps in folders.values() if steps}) if account.is_strict else {}
    renamed = {name: part for name, part in sorted(parts.items()) if part != part_of(name)}
    for name, part in renamed.items():
        account.note(f"the folder {name} is the {part} part")
    return {folder: (*(renamed.get(step, step) for step in steps[:1]), *steps[1:]) for folder, steps in folders.items()}


def _names_at(folders: Folders, level: int) -> dict[Route, str | None]:
    return {folder: steps[level] if level < len(steps) else None for folder, steps in folders.items()}


def _parts(folders: Folders, account: Account) -> dict[str, Folders]:
    """The folders of each part, without the step that names the part."""
    levels = range(max(map(len, folders.values())))
    level = next((level for level in levels if _names_parts(folders, level, account)), None)
    if level is None:
        return _held_apart(folders) if account.is_strict and not account.reading.label_level else {"all": folders}
    names = _names_at(folders, level)
    for_training = {name for name in names.values() if name and part_of(name) == "train"}
    has_class_in_name = len(for_training) > 1 and level == levels[-1] == 0  # as in cat_train and dog_train
    has_class_in_name &= CONTAINERS.isdisjoint(_without_part(name).lower() for name in for_training)
    rests = Counter(_without_part(name) for name in set(names.values()) if name)
    parts: dict[str, Folders] = {}
    for folder, steps in folders.items():
        name = names[folder] or ""
        rest = _without_part(name)
        part = OUTSIDE if part_of(name) == "all" else part_of(name)
        own = (
            (rest,)
            if has_class_in_name and rest and (subject(rest) or rests[rest] > 1)
            else steps[:level] + steps[level + 1 :]
        )
        parts.setdefault(part, {})[folder] = own
    for part, own_names in groupby(part_of, sorted({name for name in names.values() if name})).items():
        if part != "all" and len(own_names) > 1 and not has_class_in_name:
            account.note(f"the folders {listed(own_names)} all count as the {part} part")
    return parts


def _held_apart(folders: Folders) -> dict[str, Folders]:
    """Without a folder for training, test/cat or cat/test is still a part if there is a cat folder outside it."""
    parts: dict[str, Folders] = {}
    for folder, steps in folders.items():
        step = next((step for step in steps if part_of(step) in ("test", "validation") and not subject(step)), "")
        parts.setdefault(part_of(step), {})[folder] = tuple(other for other in steps if other != step)
    tops = {part: {loosely(steps[0]) for steps in own.values() if steps} for part, own in parts.items()}
    return parts if all(len(own & tops.get("all", set())) > 1 for own in tops.values()) else {"all": folders}


def _doubt_classes(folders: Folders, in_part: bool, account: Account) -> None:
    """Stops at a folder beside the classes that holds them again, or whose name says that it is no class."""
    classes = groupby(0, filter(None, folders.values()))
    for name, own in classes.items():
        again = sorted({step for steps in own for step in steps[1:] if step in classes} - {name})
        is_part = part_of(name) != "all" and not subject(name)
        may_be_class = name.lower() in ("valid", "dev") or (name.lower() == "train" and (in_part or len(classes) > 2))
        if len(again) > 1 or subject(name) in NO_CLASSES or (is_part and not may_be_class):
            why = f"holds the classes again ({listed(again)})" if len(again) > 1 else "is not named like a class"
            account.doubt(
                f'the folder {name} {why}; leave it out with --skip "{name}", or pass --label-level 1 if it is a class'
            )


def _without_part(name: str) -> str:
    return "_".join(piece for piece in re.split("[-_ .]", name) if part_of(piece) == "all")


def _names_parts(folders: Folders, level: int, account: Account) -> bool:
    """Whether the folders at this level are parts, and not classes that happen to be called "train" or "test tube"."""
    names = {steps[level] for steps in folders.values() if len(steps) > level}
    parents = {steps[level] for steps in folders.values() if len(steps) > level + 1}
    like_parts = [name for name in names if part_of(name) != "all"]
    if len(set(map(part_of, like_parts))) < 2 or not account.is_strict:
        has_train = any(PARTS.get(name.lower()) == "train" for name in parents)
        return level == 0 and has_train and not account.reading.label_level
    if not parents and level == 0 and account.reading.label_level:
        return False
    are_alike = any(len(set(map(part_of, alike))) > 1 for alike in groupby(subject, like_parts).values())
    return are_alike or len(like_parts) == len(names) or any(part_of(name) == "train" for name in parents)


def _level(folders: Folders, counts: Counter[Route], account: Account) -> int:
    """The level of the class folders, from 0: the outermost, unless the same names come back inside each of them."""
    depth, wanted = max(map(len, folders.values())), account.reading.label_level
    if wanted:
        require(wanted <= depth, f"--label-level {wanted}: it has only {counted(depth, 'level')} of class folders")
        return wanted - 1

    def shown(level: int) -> str:
        return listed(sorted({name for name in _names_at(folders, level).values() if name}), 4)

    for level in range(1, depth if not account.reading.label_column else 0):
        inner = groupby(lambda folder: loosely(folders[folder][level]), (f for f in folders if len(folders[f]) > level))  # noqa: B023
        repeated = [own for own in inner.values() if len({folders[folder][0] for folder in own}) > 1]
        pictures = sum(counts[folder] for own in repeated for folder in own)
        if len(repeated) > 1 and 2 * pictures > sum(counts[folder] for folder in folders):
            account.doubt(
                f"two levels of folders could name the classes; pass --label-level 1 for {shown(0)}, "
                f"or --label-level {level + 1} for {shown(level)}. A part's folder needs train or test in its name"
            )
        if len(inner) > 1:
            account.note(f"inner folders are no classes; --label-level {level + 1} takes {shown(level)}")
    return 0


def _matched(folders: Folders, classes: set[str], level: int) -> dict[Route, str | None]:
    """The classes in a validation or test part. A lone folder that is no class, like test/unknown, gives none."""

    def known(at: int) -> tuple[int, bool]:
        return len(classes & {loosely(name) for name in _names_at(folders, at).values() if name}), at == level

    best = max(range(max(1, *map(len, folders.values()))), key=known)
    if known(best)[0]:
        return _names_at(folders, best)
    names = _names_at(_unwrapped(folders), 0)
    return names if len(set(names.values()) - {None}) > 1 else {}


def without_strays(items: list[Item], account: Account) -> list[Item]:
    """Leaves out the pictures outside the parts, and those without a class in a part where the others have one."""
    outside = [item.file for item in items if item.part == OUTSIDE]
    if is_real_share(len(outside), len(items)) and not account.skips("unlabelled"):
        inside = {file.route[:depth] for file, part, _ in items if part != OUTSIDE for depth in range(len(file.route))}
        tops = {
            next(file.route[:n] for n in range(len(file.route) + 1) if file.route[:n] not in inside) for file in outside
        }
        pattern = ",".join(sorted("/".join(top) for top in tops)) if len(tops) < 6 else "unlabelled"
        account.doubt(
            f"{counted(len(outside), 'picture')} are in none of the parts ({some(outside)}); put them under train, "
            f'val or test, or leave them out with --skip "{pattern}". If "train" is a class, pass --label-level 1'
        )
    account.leave_out(outside, "in no part")
    by_part = groupby(lambda item: item.part, (item for item in items if item.part != OUTSIDE))
    if any(item.label is not None for item in by_part.get("train", ())) and "all" in by_part:
        by_part["train"] += by_part.pop("all")
    kept: list[Item] = []
    for own in by_part.values():
        labelled, loose = [item for item in own if item.label is not None], [i.file for i in own if i.label is None]
        if labelled and is_real_share(len(loose), len(own)) and not account.skips("unlabelled"):
            account.doubt(
                f"{len(loose):,} of {len(own):,} pictures have no class ({some(loose)}); put them into class folders "
                "or the table of labels, or leave them out with --skip unlabelled"
            )
        account.leave_out(loose if labelled else [], "no class")
        kept += labelled or own
    return kept
