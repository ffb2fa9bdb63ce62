"""NumPy's .npz and .npy files. Arrays are told apart by the words in their names. Nothing is unpickled."""

import zipfile
from contextlib import nullcontext
from typing import Any

import numpy as np

from fnnet import InputError
from fnnet.layout import Array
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


def _role(name: str) -> tuple[str, str | None]:
    name = {"arr_0": "x", "arr_1": "y"}.get(name, name)
    name = f"{name[0]}_{name[1:]}" if name[:1] in "xXyY" and part_of(name[1:]) != "all" else name
    return part_of(name), next((role for role, known in ROLES.items() if known.intersection(words(name))), None)


def read(entry: Entry) -> tuple[dict[str, Samples], tuple[str, ...] | None]:
    """The parts, and the class names if the file has them."""
    if entry.suffix == ".npy":
        with entry.open() as stream:
            within_limit(entry.size)
            return {"all": samples(_array(stream))}, None
    with entry.open() as stream, zipfile.ZipFile(stream) as archive:
        within_limit(sum(info.file_size for info in archive.infolist()))
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        arrays: dict[tuple[str, str | None], Array] = {}
        for name in (name for name in names if _role(name)[1]):
            if _role(name) in arrays:
                raise InputError(f"it is ambiguous which of {', '.join(names)} hold the {_role(name)[1]}")
            with blame(f"array {name}"):
                arrays[_role(name)] = _array(archive.open(f"{name}.npy"))
        parts = {}
        for part in (part for part, role in arrays if role == "images"):
            with blame(f"{part} part") if part != "all" else nullcontext():
                parts[part] = samples(arrays[part, "images"], arrays.get((part, "labels")))
        if not parts:
            raise InputError(f"it is ambiguous which of its arrays ({', '.join(names)}) to use; name them x and y")
    classes = arrays.get(("all", "names"))
    return parts, None if classes is None else tuple(classes.astype(str).ravel().tolist())
