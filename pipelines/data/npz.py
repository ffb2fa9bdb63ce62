"""NumPy's .npz and .npy files. Arrays are told apart by the words in their names. Nothing is unpickled."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np

from fnnet import InputError
from fnnet.core.shapes import Array
from pipelines.data.arrays import Samples, samples
from pipelines.data.sources import Entry, blame, part_of, within_limit, words

ROLES = {
    "names": {"names", "classes", "classnames"},
    "labels": {"y", "label", "labels", "target", "targets", "class"},
    "images": {"x", "image", "images", "img", "imgs", "data", "inputs", "features", "pixels"},
}


def _array(stream: Any) -> Array:
    try:
        return np.lib.format.read_array(stream, allow_pickle=False)
    except MemoryError:
        raise InputError("its header promises more data than the file holds") from None
    except ValueError as error:
        is_pickle = "allow_pickle" in str(error)
        raise InputError("it holds pickled objects, which are never loaded" if is_pickle else str(error)) from None


def _role(name: str) -> str | None:
    name = f"{name[0]}_{name[1:]}" if name[:1] in "xXyY" and part_of(name[1:]) != "all" else name
    return next((role for role, known in ROLES.items() if known.intersection(words(name))), None)


def _named_arrays(entry: Entry) -> Iterator[tuple[str, Array]]:
    """The arrays that have a role, under names that say it. A file's only array goes by the file's name."""
    own_name = entry.name.name if _role(entry.name.name) else f"x {entry.name.name}"
    with entry.open() as stream:
        if entry.suffix == ".npy":
            within_limit(entry.size)
            yield own_name, _array(stream)
            return
        archive = zipfile.ZipFile(stream)
        within_limit(sum(info.file_size for info in archive.infolist()))
        stored = [name.removesuffix(".npy") for name in archive.namelist()]
        names = [own_name] if len(stored) == 1 else [{"arr_0": "x", "arr_1": "y"}.get(name, name) for name in stored]
        if not any(map(_role, names)):
            raise InputError(f"it is ambiguous which of its arrays ({', '.join(stored)}) to use; name them x and y")
        for name, member in zip(names, archive.namelist(), strict=True):
            if _role(name):
                yield name, _array(archive.open(member))


def read(files: list[Entry]) -> tuple[dict[str, Samples], tuple[str, ...] | None]:
    """The parts, and the class names if a file has them."""
    arrays: dict[tuple[str, str | None], Array] = {}
    for entry in files:
        for name, array in _named_arrays(entry):
            role, parts = _role(name), (part_of(re.sub("^[xXyY]", "", name)), part_of(entry.name.name))
            place = ("all" if role == "names" else parts[parts[0] == "all" and len(files) > 1], role)
            if arrays.setdefault(place, array) is not array and not np.array_equal(arrays[place], array):
                raise InputError(f"{entry.label}: it is ambiguous whether {name} or another array holds the {role}")
    found = {}
    for part in (part for part, role in arrays if role == "images"):
        with blame(f"{part} part") if part != "all" else nullcontext():
            found[part] = samples(arrays[part, "images"], arrays.get((part, "labels")))
    if not found:
        raise InputError("it is ambiguous which array holds the images; name it x")
    classes = arrays.get(("all", "names"))
    return found, None if classes is None else tuple(classes.astype(str).ravel().tolist())
