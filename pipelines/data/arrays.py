"""From arrays as people store them to (N, C, H, W) images and one label a sample. What is ambiguous is refused."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fnnet import InputError
from fnnet.core.checks import require
from fnnet.core.shapes import Array
from pipelines.data.account import Account
from pipelines.data.pixels import on_one_scale

Prepare = Callable[[Any], Array]  # from an upright PIL picture to (C, H, W) pixels


class Samples(NamedTuple):
    """Images as uint8, or float32 in 0-1; and labels as integers or names, or None.

    `ids` holds each sample's own id as text, where it has one: a table's id column, or a picture's file name.
    """

    images: Array
    labels: Array | None = None
    ids: Array | None = None


class Contents(NamedTuple):
    """The parts of a source: "train", "validation", "test", or "all" for what is in none of them.

    `classes` names the integer labels, where the source says what they mean. `notes` tell the user how it was read.
    """

    parts: dict[str, Samples]
    classes: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()


def samples(images: Array, labels: Array | None = None) -> Samples:
    """Checks and converts arrays that a script passes."""
    found = arranged(images, labels)
    return found._replace(images=on_one_scale([found.images], Account())[0])


def arranged(
    images: Array, labels: Array | None = None, ids: Array | None = None, row_shape: str | None = None
) -> Samples:
    """Checks one part of a data set and puts its axes in order. The pixels keep their stored values."""
    require(images.size, "it holds no images")
    require(images.dtype.kind in "buif", f"pixels must be numbers, not {images.dtype}")
    images = _from_rows(images, row_shape) if images.ndim == 2 else _channels_first(images)
    if labels is not None:
        same_count(len(images), len(labels) if labels.ndim else 1)
    images = images.view(np.uint8) if images.dtype == bool else images
    return Samples(images, None if labels is None else _labels(labels), None if ids is None else as_text(ids))


def divided(whole: Samples, parts: Sequence[str] | None, otherwise: str) -> dict[str, Samples]:
    """The samples of each part. Without `parts`, they all belong to the part `otherwise`."""
    if parts is None or set(parts) == {"all"}:
        return {otherwise: whole}
    rows = {part: np.array(parts) == part for part in dict.fromkeys(parts)}
    return {part: Samples._make(None if a is None else a[own] for a in whole) for part, own in rows.items()}


def joined(pieces: Sequence[Samples]) -> Samples:
    """The samples of several files, one after the other."""
    if len(pieces) == 1:
        return pieces[0]
    require(len({piece.images.shape[1:] for piece in pieces}) == 1, "its files hold images of different sizes")
    require(len({piece.labels is None for piece in pieces}) == 1, "some files of one part have labels, and others none")
    return Samples._make(
        None if any(a is None for a in own) else np.concatenate(own) for own in zip(*pieces, strict=True)
    )


def same_count(images: int, labels: int) -> None:
    """Refuses unequal counts."""
    require(images == labels, f"there are {images:,} images but {labels:,} labels")


def square_side(pixels: float) -> int | None:
    """The side of a square grey image with this many pixels."""
    return side if (side := math.isqrt(max(0, int(pixels)))) ** 2 == pixels and side > 1 else None


def row_sizes(row_shape: str) -> list[int]:
    """The numbers in `--row-shape`."""
    is_valid = re.fullmatch(r"[1-9]\d*([x×,][1-9]\d*){1,2}(-by-columns)?", row_shape.lower())
    require(is_valid, f"--row-shape must be like 28x28, 3x32x32, 32x32x3 or 28x28-by-columns, but it is {row_shape}")
    return list(map(int, re.findall(r"\d+", row_shape)))


def as_text(values: Array) -> Array:
    """An array of names."""
    return np.char.decode(values, "utf-8", "surrogateescape") if values.dtype.kind == "S" else values.astype(str)


def _from_rows(rows: Array, row_shape: str | None) -> Array:
    count = rows.shape[1]
    if row_shape:
        sizes = row_sizes(row_shape)
        require(math.prod(sizes) == count, f"--row-shape {row_shape} does not fit rows of {count:,} pixels")
        order = "F" if row_shape.endswith("columns") else "C"
        return _channels_first(rows.reshape(len(rows), *sizes, order=order))  # type: ignore[call-overload]
    if side := square_side(count):
        return rows.reshape(-1, 1, side, side)
    if side := square_side(count / 3):
        raise InputError(
            f"its rows of {count:,} values are colour images in one of two orders; pass --row-shape 3x{side}x{side} if "
            f"all red values come first, as in CIFAR, or --row-shape {side}x{side}x3 if each pixel has its own three"
        )
    raise InputError(f"rows of {count:,} pixels make no square image; give their height and width with --row-shape")


def _channels_first(images: Array) -> Array:
    if images.ndim == 3:
        return images[:, None]
    require(images.ndim == 4, f"expected images as (N, H, W) or (N, C, H, W), but their shape is {images.shape}")
    first, last = images.shape[1] <= 4, images.shape[3] <= 4
    if first == last:
        raise InputError(f"it is ambiguous whether the channels of {images.shape} come first or last; one must be 1-4")
    return images if first else images.transpose(0, 3, 1, 2)


def _labels(labels: Array) -> Array:
    if labels.ndim == 2 and labels.shape[1] > 1:
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()):
            raise InputError(f"labels of shape {labels.shape} must be one-hot, with a single 1 in each row")
        return labels.argmax(axis=1)
    if labels.size != len(labels):
        raise InputError(f"expected one label a sample, got shape {labels.shape}")
    labels = labels.reshape(-1)
    if labels.dtype.kind in "SUO":
        return as_text(labels)
    if labels.dtype.kind not in "buif":
        raise InputError(f"labels must be whole numbers or names, not {labels.dtype}")
    if labels.dtype.kind == "f" and (odd := labels[~(np.abs(labels) < 2**53) | (labels != np.round(labels))]).size:
        raise InputError(f"labels must be whole numbers or names, but one is {odd[0]}")
    return labels.astype(np.int64)
