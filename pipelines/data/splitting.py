"""Draws a part from the training images, so that no image is in both."""

import hashlib

import numpy as np

from fnnet import Dataset
from fnnet.core.checks import require
from fnnet.core.shapes import Array
from fnnet.data import split

MOST_HELD_OUT = 10_000


def first_copies(images: Array) -> Array:
    """For each image, the index of the first one with the same pixels."""
    seen: dict[bytes, int] = {}
    digests = (hashlib.sha1(image.tobytes(), usedforsecurity=False).digest() for image in images)
    return np.array([seen.setdefault(digest, index) for index, digest in enumerate(digests)])


def held_out(groups: Array, share: int, seed: int, name: str, spare: int) -> Array:
    """A mask of about one in `share` samples. Those with the same number in `groups` go where the first of them goes.

    At least one group is held out, and at least `spare` are not.
    """
    _, firsts, inverse = np.unique(groups, return_index=True, return_inverse=True)
    require(len(firsts) > spare, f"{len(firsts)} images are too few to split into training, validation and test")
    is_held = _drawn(len(groups), share, seed, name)[firsts]
    if not 0 < is_held.sum() <= len(firsts) - spare:
        is_held = _drawn(len(firsts), share, seed, name)
    return is_held[inverse]


def _drawn(count: int, share: int, seed: int, name: str) -> Array:
    numbers = Dataset(np.empty((count, 0)), np.arange(count))
    _, held = split(numbers, min(MOST_HELD_OUT, max(1, count // share)), seed=seed, name=name)
    return np.isin(numbers.labels, held.labels)
