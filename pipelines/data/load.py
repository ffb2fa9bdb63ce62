"""A data set ready to train on: three parts and the names of the classes."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fnnet import Dataset
from fnnet.core.checks import checked, require
from fnnet.core.shapes import Array, Shape, arrays, shape_of
from fnnet.display import Table
from fnnet.execution.threads import parallel_map
from pipelines.data import named, splitting
from pipelines.data.account import Account
from pipelines.data.arrays import Contents, Prepare
from pipelines.data.classes import as_value, class_indices, classes_of
from pipelines.data.named import MNIST
from pipelines.data.names import listed
from pipelines.data.reading import Reading
from pipelines.files import PathLike
from pipelines.notebook import shown
from pipelines.text import printable

__all__ = ["MNIST", "Data", "Origin", "as_value", "assemble", "class_indices", "fingerprint", "load_data", "size"]

MOST_CLASSES, SHOWN_CLASSES = 10_000, 30
LABELS_ARE = "Labels are class folders, a table that names the pictures, or a column or array beside the pixels"
APPLIES_TO = {"label_level": ("pictures",), "row_shape": ("idx", "csv", "npz", "mat", "parquet")}


class Origin(NamedTuple):
    """All that is needed to read the same data again. No path means the embedded MNIST.

    `path` is absolute, or the name of a data set. `rule` is 1 for the data of a run of format 1: there, copies of an
    image may fall into different parts, and what is ambiguous is read as it was for that run. `deep_range` has
    the values of black and white that loading found for pictures of over 8 bits.
    """

    path: str | None = None
    seed: int = 0
    reading: Reading = Reading()
    rule: int = 2
    deep_range: tuple[float, float] | None = None

    def to_record(self) -> dict[str, Any]:
        """As JSON's types."""
        found = {"deep_range": list(self.deep_range)} if self.deep_range else {}
        return {"path": self.path, "seed": self.seed, "rule": self.rule, **asdict(self.reading), **found}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Origin":
        """The reverse of `to_record`. A record without a rule is of run format 1."""
        choices = dict(record)
        path, seed, rule = choices.pop("path"), choices.pop("seed"), choices.pop("rule", 1)
        deep_range = tuple(choices.pop("deep_range", ())) or None
        return cls(path, seed, Reading(**choices), rule, deep_range)

    def load(
        self, path: PathLike | None = None, *, shape: Shape | None = None, prepare: Prepare | None = None
    ) -> "Data":
        """The data, from where it was or else from `path`. `shape` and `prepare` are those of `formats.read`."""
        source = self.path or "mnist" if path is None else named.source_of(path)
        if source == "mnist" and self.reading == Reading():
            return assemble(named.embedded(), self._replace(path=None))
        from pipelines.data import formats, sources

        where = None if source == "mnist" else source if source in named.SETS else str(Path(source).absolute())
        account = Account(self.reading, self.rule > 1)
        contents, plan = formats.read_source(source, account, shape, prepare)
        with sources.blame(source):
            for name, kinds in APPLIES_TO.items():
                is_idle = getattr(self.reading, name) and plan.format not in kinds
                require(not is_idle, f"--{name.replace('_', '-')} does not apply to this kind of data")
            return assemble(
                contents._replace(notes=()) if where is None else contents,
                self._replace(path=where, deep_range=account.deep_range),
            )


@dataclass(frozen=True, eq=False)
class Data:
    """Label i means `classes[i]`. Without names, the classes are the numbers up to the highest label.

    Any other targets, such as floats, images or negative numbers, have no classes. Inputs and targets may be tuples.
    """

    train: Dataset
    validation: Dataset
    test: Dataset
    classes: tuple[str, ...] = ()
    origin: Origin | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        targets = shape_of(self.train.labels)
        for name, part in self.parts.items():
            require(len(part), f"the {name} part is empty")
            own = shape_of(part.images)
            require(own == self.shape, f"the {name} images are {size(own)}, but the training images {size(self.shape)}")
            require(shape_of(part.labels) == targets, f"the {name} targets differ in shape from the training targets")
        if targets not in ((), (1,)) or any(part.labels.dtype.kind not in "iu" for part in self.parts.values()):
            require(not self.classes, "classes= needs one integer label for each sample")
            return
        labels = np.concatenate([part.labels for part in self.parts.values()])
        if not self.classes and not 0 <= labels.min() <= labels.max() < MOST_CLASSES:
            return
        vars(self).update(classes=tuple(self.classes or map(str, range(int(labels.max()) + 1))))
        for label in (labels.min(), labels.max()):
            require(0 <= label < len(self.classes), f"label {label} is out of range for {len(self.classes)} classes")

    @property
    def parts(self) -> dict[str, Dataset]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    @property
    def shape(self) -> tuple:
        """(C, H, W), or a tuple of shapes for several inputs."""
        return tuple(shape_of(self.train.images))

    @property
    def headline(self) -> str:
        """The source, the size of each part, and the shape."""
        source = (self.origin.path or "MNIST") if self.origin else "data"
        counts = ", ".join(f"{len(part):,} {name}" for name, part in self.parts.items())
        targets = f"with targets of {size(shape_of(self.train.labels))}"
        kinds = f"in {len(self.classes)} classes" if self.classes else targets
        return f"{source}: {counts} images of {size(self.shape)} {kinds}"

    def __str__(self) -> str:
        classes = [f"classes: {listed(self.classes, SHOWN_CLASSES)}"] if self.classes else []
        return "\n  ".join(map(printable, (self.headline, *classes, *self.notes)))

    def __repr__(self) -> str:
        return f"Data({printable(self.headline)})"

    def _repr_html_(self) -> str:
        header, rows, _ = self.counts()
        more = [["…"] * len(header)] * (len(rows) > SHOWN_CLASSES)
        total = ["all", *map(len, self.parts.values())]
        return shown(self.headline, *self.notes, Table(header, [*rows[:SHOWN_CLASSES], *more, total])).html

    def counts(self) -> Table:
        """How many images of each class each part has."""
        parts = self.parts.values() if self.classes else ()
        counts = [np.bincount(part.labels.ravel().astype(int), minlength=len(self.classes)).tolist() for part in parts]
        return Table(("class", *self.parts), list(zip(self.classes, *counts, strict=True)))

    def fingerprint(self) -> dict[str, str]:
        """A hash of each part's images and labels, in their order."""
        return dict(zip(self.parts, parallel_map(fingerprint, list(self.parts.values())), strict=True))


def size(shape: tuple) -> str:
    """A shape as 1×28×28, and several as 1×28×28 and 4."""
    if shape and isinstance(shape[0], tuple):
        return " and ".join(map(size, shape))
    return "×".join(map(str, shape)) or "1"


def fingerprint(part: Dataset) -> str:
    """A hash of the images and labels."""
    digest = hashlib.sha256()
    for images in arrays(part.images):
        digest.update(repr((images.shape, images.dtype.name)).encode())
        digest.update(np.ascontiguousarray(images).data)
    for labels in arrays(part.labels):
        digest.update(np.ascontiguousarray(labels, "<f4" if labels.dtype.kind == "f" else "<i8").data)
    return digest.hexdigest()[:32]


@checked
def load_data(path: PathLike | None = None, *, seed: int = 0, **choices: Any) -> Data:
    """Reads the embedded MNIST, or any file, folder, archive or named data set that docs/data.md lists.

    A missing test part is a seventh of the data, and a missing validation part a sixth of the rest, each drawn with
    `seed` and at most 10,000. `choices` are the fields of `Reading`, such as `split` and `image_size`.
    """
    return Origin(None, seed, Reading(**choices)).load(path)


def assemble(contents: Contents, origin: Origin) -> Data:
    """Names the classes, and draws the parts that are missing."""
    account = Account(origin.reading, origin.rule > 1, list(contents.notes))
    labelled = {name: (images, labels) for name, (images, labels, _) in contents.parts.items() if labels is not None}
    left_out = "".join(f"; {note}" for note in contents.notes if note.startswith("left out"))
    require(labelled, f"it has no labels, so it can be predicted, but not trained on or scored. {LABELS_ARE}{left_out}")
    mains = [name for name in ("train", "all") if name in labelled] or list(labelled) * (len(contents.parts) == 1)
    require("train" not in contents.parts or mains, "its train part has no labels")
    names = listed(name.replace("all", "one without a part's name") for name in contents.parts)
    require(len(mains) == 1, f"it is ambiguous which part to train on, of: {names}; name them train, val and test")
    doubt_placeholders(contents, account)
    labelled = {"train": labelled.pop(mains[0]), **labelled}
    classes = contents.classes or classes_of([labels for _, labels in labelled.values()], account)
    count = f"expected 2 to {MOST_CLASSES:,} classes, but it has {len(classes):,} ({listed(classes)}){left_out}"
    require(2 <= len(classes) <= MOST_CLASSES, count)
    parts = {name: Dataset(x, class_indices(y, contents.classes, classes)) for name, (x, y) in labelled.items()}
    for name in (name for name, part in contents.parts.items() if part.labels is None):
        account.note(f"its {name} part has no labels and is left out ({len(contents.parts[name].images):,} images)")
    if len(parts) == 1 and len(np.unique(parts["train"].labels)) == len(parts["train"]) >= 20:
        account.doubt(
            "each image has a label of its own, so these seem to be ids; "
            "choose the labels with --label-column or --label-level"
        )
    drawn = _drawn(parts, classes, origin, account)
    for name, part in drawn.items():
        _check_classes(name, part, drawn["train"], classes, account, is_own=name in parts)
    shown = tuple(map(printable, classes)) if account.is_strict else classes
    return Data(drawn["train"], drawn["validation"], drawn["test"], shown, origin, tuple(account.notes))


def doubt_placeholders(contents: Contents, account: Account) -> None:
    """The test part of a competition often has one made-up label for all its images."""
    for name, (_, labels, _) in contents.parts.items() if len(contents.parts) > 1 else ():
        if name in ("validation", "test") and labels is not None and len(labels) >= 20 and (labels == labels[0]).all():
            account.doubt(
                f"all {len(labels):,} {name} images have the label {labels[0]}, which seems to be a placeholder; leave "
                "their labels' file or folder out with --skip. To score them anyway, give it alone to fnnet evaluate"
            )


def _doubt_copied_class(groups: Array, labels: Array, classes: tuple[str, ...], account: Account) -> None:
    """A folder like `all` or `cat - Copy` is no class. `groups` has the same number for copies of an image."""
    is_mixed = np.isin(groups, groups[labels != labels[groups]])
    counts = np.bincount(labels)
    if len(copied := np.flatnonzero((np.bincount(labels, is_mixed) > 0.9 * counts) & (counts >= 10))):
        names = listed(classes[label] for label in sorted(copied, key=lambda label: -counts[label]))
        account.doubt(f"the images of {names} are also in other classes; leave the copies out with --skip")


def _drawn(parts: dict[str, Dataset], classes: tuple[str, ...], origin: Origin, account: Account) -> dict[str, Dataset]:
    """All three parts. The missing ones come out of the training part."""
    parts, train = dict(parts), parts["train"]
    missing = {name: share for name, share in (("test", 7), ("validation", 6)) if name not in parts}
    groups = rows = np.arange(len(train))
    if missing and origin.path is not None and origin.rule > 1:
        groups = splitting.first_copies(train.images)
        copies = np.count_nonzero(groups != rows)
        if copies and len(train) - copies <= len(missing):
            groups = rows
            account.note("its images are all copies of one or two, so the parts share them and a score means nothing")
        elif copies:
            _doubt_copied_class(groups, train.labels, classes, account)
            account.note(f"{copies:,} of the images are copies of others, and stay in one part with them")
    for number, (name, share) in enumerate(missing.items()):
        is_held = splitting.held_out(groups[rows], share, origin.seed, name, len(missing) - number)
        parts[name], rows = train[rows[is_held]], rows[~is_held]
    if missing and origin.path is not None:
        account.note(
            f"the {' and '.join(missing)} {'parts are' if len(missing) > 1 else 'part is'} drawn from the rest"
        )
    return parts | {"train": train[rows] if missing else train}


def _check_classes(
    name: str, part: Dataset, train: Dataset, classes: tuple[str, ...], account: Account, is_own: bool
) -> None:
    """A class without training images cannot be learned, so it may not decide a score."""
    unseen = part.labels[~np.isin(part.labels, train.labels)]
    if len(unseen):
        names = listed(classes[label] for label in np.unique(unseen))
        fact = (
            f"{len(unseen):,} of the {len(part):,} {name} images are of classes that have no training image ({names})"
        )
        if is_own and len(unseen) > len(part) / 10:
            account.doubt(f"{fact}; correct their labels, or leave their folder or file out with --skip")
        account.note(f"{fact}, so they will count as mistakes")
