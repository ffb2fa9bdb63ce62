"""NumPy's and MATLAB's files of arrays. Arrays are told apart by the words in their names. Nothing is unpickled."""

import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from fnnet import InputError
from fnnet.core.checks import require
from fnnet.core.shapes import Array
from pipelines.data import columns
from pipelines.data.account import Account
from pipelines.data.arrays import Contents, Samples, arranged, as_text, divided, joined, square_side
from pipelines.data.kinds import AS_NPZ
from pipelines.data.names import listed, part_of, words
from pipelines.data.plan import Plan
from pipelines.data.sources import Entry, blame, unpacked_size, within_limit

ROLES = {
    "names": {"names", "classes", "classnames"},
    "labels": {"y", "label", "labels", "target", "targets", "class", "gnd"},
    "ids": {"id", "ids", "filenames"},
    "images": {"x", "image", "images", "img", "imgs", "data", "inputs", "features", "pixels", "fea"},
    "parts": columns.SPLITS,
}
SELECTIONS = {"is", "idx", "ind", "inds", "index", "indices", "mask"}  # as in is_train or test_idx
MATLAB_BYTES = {"double": 8, "single": 4, "logical": 1, "char": 4} | {
    f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def read(plan: Plan, account: Account) -> Contents:
    """The parts, and the class names if a file has them."""
    within_limit(sum(_size(item.file) for item in plan.items))
    arrays: dict[tuple[str, str | None], Array] = {}
    for entry, own_part, _ in plan.items:
        for name, array in (_from_matlab if plan.format == "mat" else _from_numpy)(entry, account):
            role, part = _role(name, account), part_of(re.sub("^[xXyY]", "", name))
            place = ("all" if role == "names" else own_part if part == "all" and len(plan.items) > 1 else part, role)
            if (
                arrays.setdefault(place, array) is not array
                and role != "ids"
                and not np.array_equal(arrays[place], array)
            ):
                raise InputError(
                    f"{entry.label}: it is ambiguous whether {name} or another array holds the {role}; "
                    "leave one of them out with --skip"
                )
    found: dict[str, list[Samples]] = {}
    for part in (part for part, role in arrays if role == "images"):
        with blame(f"{part} part") if part != "all" else nullcontext():
            images, labels, ids, parts = (arrays.get((part, role)) for role in ("images", "labels", "ids", "parts"))
            assert images is not None
            if plan.format == "mat":
                images, labels = _in_numpys_order(images, labels, account)
            ids = ids if ids is not None and ids.shape == images.shape[:1] else None
            whole = arranged(images, labels, ids, account.reading.row_shape)
            is_divided = parts is not None and parts.shape == images.shape[:1]
            names = columns.parts_in("split", as_text(parts), account) if parts is not None and is_divided else None
            for name, own in divided(whole, names, part).items():
                found.setdefault(name, []).append(own)
    require(found, "it is ambiguous which array holds the images; name it x")
    for part in (part for part, role in arrays if role == "labels" and (part, "images") not in arrays):
        account.doubt(f"it has labels for the part {part}, but no images; name those x_{part}")
    classes = arrays.get(("all", "names"))
    named = None if classes is None else tuple(as_text(classes).ravel().tolist())
    return Contents({part: joined(pieces) for part, pieces in found.items()}, named)


def _role(name: str, account: Account) -> str | None:
    if account.skips(name):
        return None
    if name == account.reading.label_column:
        return "labels"
    name = f"{name[0]}_{name[1:]}" if name[:1] in "xXyY" and part_of(name[1:]) != "all" else name
    role = next((role for role, known in ROLES.items() if known.intersection(words(name))), None)
    return None if role == "labels" and account.reading.label_column else role


def _size(entry: Entry) -> int:
    """The bytes of a file's arrays, from its directory or headers."""
    size = unpacked_size(entry)
    with entry.open() as stream:
        within_limit(size)
        if entry.suffix == ".npz":
            size = sum(info.file_size for info in zipfile.ZipFile(stream).infolist())
        elif entry.suffix == ".mat":
            size = sum(math.prod(shape) * MATLAB_BYTES.get(kind, 0) for _, shape, kind in _matlab("whosmat", stream))
        within_limit(size)
        return size


def _array(stream: Any) -> Array:
    try:
        return np.lib.format.read_array(stream, allow_pickle=False)
    except MemoryError:
        raise InputError("its header promises more data than the file holds") from None
    except ValueError as error:
        is_pickle = "allow_pickle" in str(error)
        pickled = "it holds pickled objects, which are never loaded; save text with labels.astype(str)"
        raise InputError(pickled if is_pickle else str(error)) from None


def _with_roles(entry: Entry, stored: list[str], account: Account) -> dict[str, str]:
    """From the arrays that have a role to names that say it. A file's only array goes by the file's name."""
    own_name = entry.route[-1] if _role(entry.route[-1], account) else f"x {entry.route[-1]}"
    names = {name: own_name if len(stored) == 1 else {"arr_0": "x", "arr_1": "y"}.get(name, name) for name in stored}
    used = {name: telling for name, telling in names.items() if _role(telling, account)}
    require(used, f"it is ambiguous which of its arrays ({listed(stored, 12)}) to use; name them x and y")
    if unused := [name for name in stored if name not in used]:
        account.note(f"left out these arrays of {entry.route[-1]}: {listed(unused)}")
    splits = [name for name in unused if part_of(name) != "all" and SELECTIONS.intersection(words(name))]
    if splits and all(part_of(name) == "all" for name in used.values()) and not all(map(account.skips, splits)):
        account.doubt(
            f"{listed(splits)} may say which part each image is in; save an array named split that holds the words "
            f'train, val and test, or pass --skip "{",".join(splits)}"'
        )
    return used


def _from_numpy(entry: Entry, account: Account) -> Iterator[tuple[str, Array]]:
    with entry.open() as stream:
        if entry.suffix == ".npy":
            yield _with_roles(entry, [""], account)[""], _array(stream)
            return
        archive = zipfile.ZipFile(stream)
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}
        for name, telling in _with_roles(entry, list(members), account).items():
            with suppress(InputError) if _role(telling, account) == "ids" else nullcontext():  # pandas pickles text
                yield telling, _array(archive.open(members[name]))


def _matlab(function: str, stream: Any, **options: Any) -> Any:
    import scipy.io

    try:
        return getattr(scipy.io, function)(stream, **options)
    except (scipy.io.matlab.MatReadError, TypeError, IndexError, ValueError, OSError) as error:
        raise InputError(f"it is not a MATLAB file, or it is damaged or cut off ({error})") from None


def _from_matlab(entry: Entry, account: Account) -> Iterator[tuple[str, Array]]:
    with entry.open() as stream:
        kinds = {name: kind for name, _, kind in _matlab("whosmat", stream)}
        plain = [name for name, kind in kinds.items() if kind in MATLAB_BYTES]
        require(plain, f"it holds only structs, cells or sparse arrays. Open it with scipy.io.loadmat, and {AS_NPZ}")
        used = _with_roles(entry, list(kinds), account)
        if nested := [name for name in used if name not in plain]:
            account.note(f"left out these structs, cells or sparse arrays of {entry.route[-1]}: {listed(nested)}")
        used = {name: telling for name, telling in used.items() if name in plain}
        arrays = _matlab("loadmat", stream, variable_names=list(used))
        for name, telling in used.items():
            yield telling, np.char.strip(arrays[name]) if kinds[name] == "char" else arrays[name]


def _in_numpys_order(images: Array, labels: Array | None, account: Account) -> tuple[Array, Array | None]:
    """MATLAB's users often count the samples along the last axis, and lay an image out column by column."""
    if labels is not None and labels.ndim == 2 and 1 in labels.shape:
        labels = labels.ravel()
    is_like_svhn = images.ndim == 4 and images.shape[:3] == (32, 32, 3)
    counted_last = labels is not None and len(images) != len(labels) == images.shape[-1]
    if is_like_svhn or counted_last or (labels is None and images.ndim > 2 and images.shape[0] == images.shape[1]):
        images = np.moveaxis(images, -1, 0)
    if (
        is_like_svhn
        and labels is not None
        and labels.dtype.kind in "uif"
        and (labels.min() >= 1 and labels.max() == 10)
    ):
        account.note("the label 10 is read as the digit 0, as in SVHN")
        labels = labels % 10
    if images.ndim == 2 and (side := square_side(images.shape[1])) and not account.reading.row_shape:
        account.doubt(
            f"its rows may hold an image row by row, or column by column as MATLAB's reshape does; pass --row-shape "
            f"{side}x{side} or --row-shape {side}x{side}-by-columns, and check with fnnet data --sheet"
        )
    return images, labels
