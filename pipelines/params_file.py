"""A tree of params as a safetensors file.

Each array is stored under its dotted path, where any safetensors library can read it. That format forgets the order of
the keys and has no checksum, so both go into one entry of its metadata.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from fnnet import InputError
from fnnet.core.checks import checked, require
from fnnet.core.shapes import Array
from fnnet.trees import FrozenDict, from_leaves
from pipelines.files import PathLike, write_atomically

ENTRY = "fnnet"


def _outline(tree: Mapping, prefix: str, arrays: dict[str, Array]) -> dict[str, Any]:
    """The tree with each leaf's path in its place. The leaves themselves go into `arrays`."""
    outline: dict[str, Any] = {}
    for name, value in tree.items():
        path = f"{prefix}{name}"
        require(isinstance(name, str) and path not in arrays, f"{path}: each name must be text, and each path unique")
        if isinstance(value, Mapping):
            outline[name] = _outline(value, f"{path}.", arrays)
            continue
        require(path != "__metadata__", "safetensors keeps the name __metadata__ for itself; choose another")
        outline[name], arrays[path] = path, np.asarray(value, order="C")  # safetensors scrambles any other order
        is_numbers = arrays[path].dtype.kind in "biuf" and arrays[path].dtype.isnative
        require(is_numbers, f"{path}: expected an array of numbers, got {type(value).__name__} of {arrays[path].dtype}")
    return outline


def _filled(outline: dict[str, Any], arrays: dict[str, Array]) -> FrozenDict:
    return FrozenDict(
        {name: arrays[at] if isinstance(at, str) else _filled(at, arrays) for name, at in outline.items()}
    )


def _checksum(outline: dict[str, Any], arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(outline).encode())
    for path, array in sorted(arrays.items()):
        digest.update(json.dumps([path, array.dtype.name, array.shape]).encode() + array.tobytes())
    return digest.hexdigest()


@checked
def save_params(params: Mapping, path: PathLike) -> None:
    """Writes a tree of arrays to a safetensors file, whole or not at all."""
    arrays: dict[str, Array] = {}
    outline = _outline(params, "", arrays)
    entry = json.dumps({"tree": outline, "sha256": _checksum(outline, arrays)})
    write_atomically(Path(path), safetensors.numpy.save(arrays, {ENTRY: entry}))


@checked
def load_params(path: PathLike) -> FrozenDict:
    """The tree that `save_params` wrote. Any other safetensors file gives a tree of its dotted names, sorted."""
    require(Path(path).is_file(), f"{path}: {'it is a folder, not a file' if Path(path).exists() else 'no such file'}")
    try:
        with safetensors.safe_open(path, "np") as file:
            arrays = {name: file.get_tensor(name) for name in sorted(file.keys())}
            metadata = file.metadata() or {}
        if ENTRY not in metadata:
            return from_leaves(arrays)
        entry = json.loads(metadata[ENTRY])
        is_whole = entry["sha256"] == _checksum(entry["tree"], arrays)
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: the file is damaged, or not a safetensors file of NumPy arrays ({error})") from None
    require(is_whole, f"{path}: the file is damaged: its checksum is wrong")
    return _filled(entry["tree"], arrays)
