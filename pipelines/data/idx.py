"""The IDX format: two zero bytes, a type byte, the number of axes, their big-endian sizes, and the items."""

import gzip
import math
import string
from typing import Any

import numpy as np

from fnnet import InputError
from fnnet.core.shapes import Array, Shape
from pipelines.data.arrays import Contents, Samples
from pipelines.data.sources import Entry, within_limit

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
CHUNK = 1 << 22
MERGED = string.digits + string.ascii_uppercase + "abdefghnqrt"
EMNIST = {
    "balanced": MERGED, "bymerge": MERGED, "byclass": string.digits + string.ascii_uppercase + string.ascii_lowercase,
    "digits": string.digits, "mnist": string.digits, "letters": string.ascii_uppercase,
}  # fmt: skip


def _header(stream: Any, size: int) -> tuple[np.dtype, Shape]:
    magic = stream.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in TYPES or not 1 <= magic[3] <= 4:
        raise InputError(f"it is not an IDX file: it begins with {magic!r}" if magic else "the file is empty")
    sizes = stream.read(4 * magic[3])
    if len(sizes) < 4 * magic[3]:
        raise EOFError
    dtype, shape = np.dtype(TYPES[magic[2]]), tuple(np.frombuffer(sizes, ">u4").tolist())
    claimed, held = math.prod(shape) * dtype.itemsize, size - 4 - len(sizes)
    if not claimed:
        raise InputError(f"it holds no data: its header gives the shape {shape}")
    within_limit(claimed)
    if (
        claimed > 1100 * size if isinstance(stream, gzip.GzipFile) else claimed > held
    ):  # deflate packs 1032 to 1 at best
        raise InputError(f"the file is cut off: its header promises {claimed:,} bytes, for the shape {shape}")
    return dtype, shape


def describe(entry: Entry) -> tuple[np.dtype, Shape]:
    """The item type and shape, from the header alone."""
    with entry.open() as stream:
        return _header(stream, entry.size)


def read(entry: Entry) -> Array:
    """The whole array, checked against the header."""
    with entry.open() as stream:
        dtype, shape = _header(stream, entry.size)
        raw = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
        for start in range(0, len(raw), CHUNK):
            if stream.readinto(raw[start : start + CHUNK].data) < min(CHUNK, len(raw) - start):
                raise EOFError
        if stream.read(1):
            raise InputError(f"it holds more than its header promises, which is the shape {shape}")
    return raw.view(dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def as_emnist(parts: dict[str, Samples], set_name: str) -> Contents:
    """EMNIST stores its images transposed, and numbers its letters from 1. Other data sets stay as they are."""
    family, _, split = set_name.partition("-")
    if family != "emnist" or (split := split.partition("-")[0]) not in EMNIST:
        return Contents(parts)
    first, classes = int(split == "letters"), tuple(EMNIST[split])

    def from_zero(labels: Array) -> Array:
        if labels.dtype.kind != "i" or labels.min() < first or labels.max() >= first + len(classes):
            raise InputError(f"EMNIST {split} has labels from {first} to {first + len(classes) - 1}, but this does not")
        return labels - first

    upright = {
        part: Samples(images.mT, None if labels is None else from_zero(labels), ids)
        for part, (images, labels, ids) in parts.items()
    }
    return Contents(upright, classes)
