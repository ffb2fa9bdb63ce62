"""From arrays as people store them to (N, C, H, W) images and one label a sample. What is ambiguous is refused."""

import math
from typing import NamedTuple

import numpy as np

from fnnet import InputError
from fnnet.core.shapes import Array


class Samples(NamedTuple):
    """Images as uint8, or float32 in 0-1; and labels as integers or names, or None.

    `ids` holds each sample's own id as text, where it has one: a table's id column, or a picture's file name.
    """

    images: Array
    labels: Array | None = None
    ids: Array | None = None


def samples(images: Array, labels: Array | None = None) -> Samples:
    """Checks and converts one part of a data set."""
    if not images.size:
        raise InputError("it holds no images")
    images = _channels_first(images)
    if labels is not None:
        same_count(len(images), len(labels) if labels.ndim else 1)
    return Samples(np.ascontiguousarray(_pixels(images)), None if labels is None else _labels(labels))


def same_count(images: int, labels: int) -> None:
    """Refuses unequal counts."""
    if images != labels:
        raise InputError(f"there are {images:,} images but {labels:,} labels")


def square_side(pixels: int) -> int | None:
    """The side of a square grey image with this many pixels."""
    return side if (side := math.isqrt(max(0, pixels))) ** 2 == pixels and side > 1 else None


def _channels_first(images: Array) -> Array:
    if images.ndim == 2 and (side := square_side(images.shape[1])):
        return images.reshape(-1, 1, side, side)
    if images.ndim == 3:
        return images[:, None]
    if images.ndim != 4:
        raise InputError(f"images of shape {images.shape} are not square; store them as (N, H, W) or (N, C, H, W)")
    first, last = images.shape[1] <= 4, images.shape[3] <= 4
    if first == last:
        raise InputError(f"it is ambiguous whether the channels of {images.shape} come first or last; one must be 1-4")
    return images if first else images.transpose(0, 3, 1, 2)


def _pixels(images: Array) -> Array:
    if images.dtype.kind not in "buif":
        raise InputError(f"pixels must be numbers, not {images.dtype}")
    low, high = float(images.min()), float(images.max())
    if not math.isfinite(low + high):
        raise InputError("some pixels are NaN or infinite")
    scale = 255 if high <= 1.001 else 1
    if images.dtype.kind != "f" and low >= 0 and high <= 255:
        return images.astype(np.uint8, copy=False) if scale == 1 else images.astype(np.uint8) * np.uint8(255)
    if (low >= -0.001 and 1.5 < high * scale <= 255.3) or high == low == 0:
        levels = np.multiply(images, scale, dtype=np.float32)
        rounded = (levels + 0.5).astype(np.uint8)
        if np.abs(levels - rounded).max() < 0.07:  # bytes once, and written with four decimals or as float16
            return rounded
        if high * scale > 16:
            return levels / 255
    raise InputError(f"pixels run from {low:g} to {high:g}, so their scale is ambiguous; store them as 0-1 or 0-255")


def _labels(labels: Array) -> Array:
    if labels.ndim == 2 and labels.shape[1] > 1:
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()):
            raise InputError(f"labels of shape {labels.shape} must be one-hot, with a single 1 in each row")
        return labels.argmax(axis=1)
    if labels.size != len(labels):
        raise InputError(f"expected one label a sample, got shape {labels.shape}")
    labels = labels.reshape(-1)
    if labels.dtype.kind in "SUO":
        return labels.astype(str)
    if labels.dtype.kind not in "buif":
        raise InputError(f"labels must be whole numbers or names, not {labels.dtype}")
    if labels.dtype.kind == "f" and (odd := labels[~(np.abs(labels) < 2**53) | (labels != np.round(labels))]).size:
        raise InputError(f"labels must be whole numbers or names, but one is {odd[0]}")
    return labels.astype(np.int64)
