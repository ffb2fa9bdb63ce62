"""A data set ready to train on: three parts and the names of the classes."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fnnet import Dataset, InputError
from fnnet.core.checks import checked, require
from fnnet.core.shapes import Array, Shape
from fnnet.data import split as hold_out
from pipelines.data import formats
from pipelines.data.reading import Reading
from pipelines.data.sources import blame
from pipelines.files import PathLike

MNIST = Path(__file__).parent / "mnist"
MOST_HELD_OUT = 10_000
MOST_CLASSES = 10_000


class Origin(NamedTuple):
    """All that is needed to read the same data again. No path means the embedded MNIST.

    `rule` says how missing parts are drawn. Rule 2 keeps the copies of an image together; rule 1, of run format 1,
    does not.
    """

    path: str | None = None
    seed: int = 0
    reading: Reading = Reading()
    rule: int = 2

    def to_record(self) -> dict[str, Any]:
        """As JSON's types."""
        return {"path": self.path, "seed": self.seed, "rule": self.rule, **asdict(self.reading)}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Origin":
        """The reverse of `to_record`. A record without a rule is of run format 1."""
        choices = dict(record)
        path, seed, rule = choices.pop("path"), choices.pop("seed"), choices.pop("rule", 1)
        return cls(path, seed, Reading(**choices), rule)

    def load(
        self, path: PathLike | None = None, *, shape: Shape | None = None, prepare: Callable[[Any], Array] | None = None
    ) -> "Data":
        """The data, from where it was or else from `path`. `shape` and `prepare` are those of `formats.read`."""
        origin = self if path is None else self._replace(path=str(Path(path).expanduser().absolute()))
        source = Path(path or origin.path or MNIST).expanduser()
        contents = formats.read(source, shape=shape, prepare=prepare, **asdict(self.reading))
        with blame(str(source)):
            return assemble(contents, origin)


@dataclass(frozen=True, eq=False)
class Data:
    """Label i means `classes[i]`. Without names, the classes are the numbers up to the highest label."""

    train: Dataset
    validation: Dataset
    test: Dataset
    classes: tuple[str, ...] = ()
    origin: Origin | None = None
    note: str = ""

    def __post_init__(self) -> None:
        for name, part in self.parts.items():
            require(len(part), f"the {name} part is empty")
            require(part.labels.dtype.kind in "iu", f"the {name} labels must be integers, not {part.labels.dtype}")
            own = part.images.shape[1:]
            require(own == self.shape, f"the {name} images are {size(own)}, but the training images {size(self.shape)}")
        labels = np.concatenate([part.labels for part in self.parts.values()])
        vars(self).update(classes=tuple(self.classes or map(str, range(min(int(labels.max()) + 1, MOST_CLASSES)))))
        for label in (labels.min(), labels.max()):
            require(0 <= label < len(self.classes), f"label {label} is out of range for {len(self.classes)} classes")

    @property
    def parts(self) -> dict[str, Dataset]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    @property
    def shape(self) -> Shape:
        """(C, H, W)."""
        return self.train.images.shape[1:]

    def __str__(self) -> str:
        source = (self.origin.path or "MNIST") if self.origin else "data"
        counts = ", ".join(f"{len(part):,} {name}" for name, part in self.parts.items())
        return f"{source}: {counts} images of {size(self.shape)} in {len(self.classes)} classes{self.note}"

    def fingerprint(self) -> dict[str, str]:
        """A hash of each part's images and labels, in their order."""
        return {name: fingerprint(part) for name, part in self.parts.items()}


def size(shape: Shape) -> str:
    """A shape as 1×28×28."""
    return "×".join(map(str, shape))


def fingerprint(part: Dataset) -> str:
    """A hash of the images and labels."""
    digest = hashlib.sha256(repr((part.images.shape, part.images.dtype.name)).encode())
    digest.update(np.ascontiguousarray(part.images).data)
    digest.update(part.labels.astype("<i8").data)
    return digest.hexdigest()[:32]


@checked
def load_data(path: PathLike | None = None, *, seed: int = 0, **choices: Any) -> Data:
    """Reads the embedded MNIST, or any file, folder or archive that docs/data.md lists.

    A missing test part is a seventh of the data, and a missing validation part a sixth of the rest, each drawn with
    `seed` and at most 10,000. `choices` are the fields of `Reading`, such as `split` and `image_size`.
    """
    return Origin(None, seed, Reading(**choices)).load(path)


def assemble(contents: formats.Contents, origin: Origin) -> Data:
    """Names the classes, and draws the parts that are missing."""
    labelled = {name: (images, labels) for name, (images, labels, _) in contents.parts.items() if labels is not None}
    require(labelled, "it has no labels, so it can be predicted, but not trained on or scored")
    classes = contents.classes or _classes([labels for _, labels in labelled.values()])
    require(2 <= len(classes) <= MOST_CLASSES, f"expected 2 to {MOST_CLASSES:,} classes, but it has {len(classes):,}")
    parts = {name: Dataset(x, class_indices(y, contents.classes, classes)) for name, (x, y) in labelled.items()}
    mains: list[str] = [name for name in ("train", "all") if name in parts] or (
        list(parts) if len(contents.parts) == 1 else []
    )
    require(len(mains) == 1, f"it is ambiguous which part to train on, of: {', '.join(contents.parts)}")
    train = parts.pop(mains[0])
    require(len(train) >= 3, f"{len(train)} images are too few to split into training, validation and test")
    note = "".join(f"; its {name} part has no labels and is left out" for name in contents.parts.keys() - labelled)
    note += "" if "test" in parts else "; the test part is drawn from the rest"
    for name, share in (("test", 7), ("validation", 6)):
        if name not in parts:
            train, parts[name] = hold_out(
                train, min(MOST_HELD_OUT, max(1, len(train) // share)), seed=origin.seed, name=name
            )
    return Data(train, parts["validation"], parts["test"], classes, origin, note)


def as_value(name: str) -> Any:
    """A class name as an int, if that is how it is spelled."""
    return int(name) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) else name


def _classes(labels: list[Array]) -> tuple[str, ...]:
    """Small whole numbers stand for themselves, even if some never occur. All else is sorted."""
    values = {as_value(str(value)) for part in labels for value in np.unique(part)}
    if all(isinstance(value, int) and 0 <= value < 2 * len(values) + 10 for value in values):
        return tuple(map(str, range(max(values) + 1)))
    return tuple(map(str, sorted(values, key=lambda value: (isinstance(value, str), value))))


def class_indices(labels: Array, own_names: Sequence[str] | None, classes: Sequence[str]) -> Array:
    """Each label's place in `classes`, matched by name."""
    values, inverse = np.unique(labels, return_inverse=True)
    names = [str(value) for value in values]
    if own_names and labels.dtype.kind in "iu":
        for label in (values[0], values[-1]):
            require(0 <= label < len(own_names), f"label {label} is out of range for {len(own_names)} class names")
        names = [own_names[value] for value in values]
    places = {name: index for index, name in enumerate(classes)}
    for name in (name for name in names if name not in places):
        raise InputError(
            f"label {name} is not among the classes ({', '.join(classes[:12])}{', ...' * (len(classes) > 12)})"
        )
    return np.array([places[name] for name in names], np.int64)[inverse]
