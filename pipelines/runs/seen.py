"""Tells images by their content, so that a run is never scored on one that it trained on."""

import hashlib
from collections.abc import Sequence
from functools import reduce

import numpy as np

from fnnet.core.shapes import Array

VALUES_AT_ONCE = 1 << 18
NEXT_INPUT = np.uint64(0x9E3779B97F4A7C15)  # the hashes of several inputs are the digits of a number with this base


def hashes(images: Array | tuple) -> Array:
    """A 64-bit number for each image, which is the same for its bytes and for those bytes as floats in 0-1.

    It is the sum of the image's 32-bit words, each times a fixed random number. Run folders store these numbers.
    """
    if isinstance(images, tuple):
        return reduce(lambda total, own: total * NEXT_INPUT + own, map(hashes, images))
    rows = images.reshape(len(images), -1)
    step = max(1, VALUES_AT_ONCE // rows.shape[1])
    factors = np.frombuffer(hashlib.shake_128(b"fnnet").digest(8 * rows.shape[1]), "<u8")
    return np.concatenate([_of_rows(rows[first : first + step], factors) for first in range(0, len(rows), step)])


def among(images: Array | tuple, known: Sequence[Array | None]) -> Array:
    """Which of the images have a hash in one of the `known` arrays."""
    return np.isin(hashes(images), np.concatenate([np.empty(0, np.uint64), *(own for own in known if own is not None)]))


def _of_rows(rows: Array, factors: Array) -> Array:
    if rows.dtype == np.uint8:
        padded = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 4))) if rows.shape[1] % 4 else rows
        return _weighted_sums(np.ascontiguousarray(padded).view("<u4"), factors)
    levels = 255 * rows.astype(np.float32)
    as_bytes = np.nan_to_num(levels).clip(0, 255).round().astype(np.uint8)
    were_bytes = (np.abs(levels - as_bytes) < 0.07).all(axis=1)  # float16 and four decimals come this close
    return np.where(were_bytes, _of_rows(as_bytes, factors), _weighted_sums(levels.view(np.uint32), factors))


def _weighted_sums(words: Array, factors: Array) -> Array:
    return np.einsum("nw,w->n", words, factors[: words.shape[1]])
