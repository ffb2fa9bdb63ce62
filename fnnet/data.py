"""Data sets as values, and seeded streams of batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fnnet.core import InputError
from fnnet.core.checks import at_least, checked, require
from fnnet.core.shapes import Array, arrays, map_arrays, rows_of
from fnnet.display import Table, element, keywords
from fnnet.keys import Key, key
from fnnet.trees import read_only


class Batch(NamedTuple):
    """Inputs and their targets. Each is an array with a row for each sample, or a tuple of such arrays."""

    images: Any
    labels: Any


def as_batch(images: Any, labels: Any) -> Batch:
    """Read-only arrays, which all have the same number of rows."""
    batch = Batch(*read_only(map_arrays(np.asarray, (images, labels))))
    first, *others = arrays(batch)
    for other in others:
        if first.ndim < 2 or not other.ndim:
            hint = "; a tuple stands for several inputs or targets" * (len(others) > 1)
            raise InputError(f"expected a row for each sample, got shapes {first.shape} and {other.shape}{hint}")
        require(len(first) == len(other), f"there are {len(first)} images but {len(other)} labels")
    return batch


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images (uint8 or float) and their labels or other targets, as in a `Batch`. `data[:1000]` is a subset."""

    images: Any
    labels: Any

    def __post_init__(self) -> None:
        vars(self).update(as_batch(self.images, self.labels)._asdict())

    def __len__(self) -> int:
        return len(arrays(self.labels)[0])

    def __getitem__(self, rows: slice | Array) -> "Dataset":
        return Dataset(rows_of(self.images, rows), rows_of(self.labels, rows))

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.images, self.labels)

    def __repr__(self) -> str:
        return f"Dataset({', '.join(keywords(vars(self)))})"

    def _repr_html_(self) -> str:
        rows = [
            (name, array.shape, array.dtype, _range(array)) for name, x in vars(self).items() for array in arrays(x)
        ]
        return element("p", f"{len(self):,} samples") + Table(("", "shape", "dtype", "values"), rows, 4).html()


def _range(array: Array) -> str:
    return f"{array.min():.4g} to {array.max():.4g}" if array.size and array.dtype.kind in "biuf" else ""


@checked
def to_float(images: np.ndarray | tuple, dtype: DTypeLike = np.float32) -> Any:
    """Bytes become floats in 0-1. Floats only change their precision."""
    return map_arrays(partial(_as_floats, dtype), images)


def _as_floats(dtype: DTypeLike, images: Array) -> Array:
    if images.dtype == np.uint8:
        return np.divide(images, 255, dtype=dtype)
    require(images.dtype.kind == "f", f"expected uint8 or float images, got {images.dtype}; convert them to one")
    return images.astype(dtype, copy=False)


def steps_per_epoch(data: Dataset, batch_size: int) -> int:
    """The last batch may be smaller, and counts."""
    require(len(data), "the data set is empty")
    at_least(1, batch_size=batch_size)
    return -(-len(data) // batch_size)


@checked
def batches(
    data: Dataset, batch_size: int, *, seed: int, epochs: int = 1, start: int = 0, dtype: DTypeLike = np.float32
) -> Iterator[Batch]:
    """A lazy stream that shuffles anew for each epoch. `start` skips that many batches, at no cost.

    >>> data = Dataset(np.zeros((5, 1, 2, 2), np.uint8), np.arange(5))
    >>> [len(batch.labels) for batch in batches(data, 2, seed=0, epochs=2)]
    [2, 2, 1, 2, 2, 1]
    """
    at_least(0, epochs=epochs, start=start)
    steps, root = steps_per_epoch(data, batch_size), key(seed).derive("order")

    def of_epoch(epoch: int) -> Iterator[Batch]:
        order = root.derive(epoch).generator().permutation(len(data))
        for first in range(max(0, start - epoch * steps) * batch_size, len(data), batch_size):
            images, labels = rows_of((data.images, data.labels), order[first : first + batch_size])
            yield as_batch(map_arrays(partial(_as_floats, dtype), images), labels)

    return (batch for epoch in range(start // steps, epochs) for batch in of_epoch(epoch))


@checked
def mixup(key: Key, batch: Any, *, classes: int | None = None, alpha: float = 0.2) -> Batch:
    """Blends each sample with another of its batch, and their targets in the same proportion.

    The proportion is drawn from Beta(alpha, alpha), so a small `alpha` mostly leaves one of the two in front. Integer
    labels become probabilities over `classes`. Float targets are blended as they are.

    >>> images, targets = mixup(key(0), (np.eye(3), np.arange(3)), classes=3)
    >>> bool((images == targets).all())
    True
    """
    require(0 < alpha < np.inf, f"alpha must be above 0, got {alpha}")
    images, labels = as_batch(*batch)
    first, generator = arrays(images)[0], key.generator()
    share, partners = float(generator.beta(alpha, alpha)), generator.permutation(len(first))
    dtype = first.dtype if first.dtype.kind == "f" else np.float32
    floats = to_float(images, dtype), map_arrays(partial(_as_soft_targets, classes, dtype), labels)
    return as_batch(*map_arrays(lambda array: share * array + (1 - share) * array[partners], floats))


def _as_soft_targets(classes: int | None, dtype: DTypeLike, targets: Array) -> Array:
    if targets.dtype.kind == "f":
        return targets
    if classes is None:
        raise InputError("mixup needs classes= for integer labels; pass any other targets as floats")
    require(targets.min() >= 0 and targets.max() < classes, f"expected labels from 0 to {classes - 1}")
    labels = targets[:, 0] if targets.shape[1:2] == (1,) and targets.ndim in (2, 4) else targets
    return np.moveaxis(labels[..., None] == np.arange(classes), -1, 1).astype(dtype)


@checked
def split(data: Dataset, held_out: int, *, seed: int, name: str = "validation") -> tuple[Dataset, Dataset]:
    """(the rest, `held_out` samples), drawn at random. Each name has a stream of its own."""
    require(0 <= held_out < len(data), f"cannot hold out {held_out} of {len(data)} samples")
    is_held = key(seed).derive("split", name).generator().permutation(len(data)) < held_out
    return data[~is_held], data[is_held]


@checked
def pixel_statistics(data: Dataset) -> tuple[list[float], list[list[float]]]:
    """The mean of each channel and the covariance between channels, over all pixels as floats."""
    require(len(data), "the data set is empty")
    channels, rows = data.images.shape[1], max(1, (1 << 20) // data.images[0].size)
    total, products = np.zeros(channels), np.zeros((channels, channels))
    for first in range(0, len(data), rows):
        pixels = to_float(data.images[first : first + rows].swapaxes(0, 1), np.float64).reshape(channels, -1)
        total, products = total + pixels.sum(axis=1), products + np.einsum("ap,bp->ab", pixels, pixels)
    mean, second = (sums * channels / data.images.size for sums in (total, products))
    return mean.tolist(), (second - np.outer(mean, mean)).tolist()
