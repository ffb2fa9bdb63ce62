"""How a batch is cut for threads. Only shapes and settings decide, never the machine, so the bits repeat."""

import math

from fnnet.core.shapes import Shape

MOST_IN_TRAINING = 128
MOST_IN_INFERENCE = 64
VALUES_IN_INFERENCE = 1 << 21


def _fewest(shape: Shape) -> int:
    """The fewest samples that are worth a thread."""
    return 8 if math.prod(shape[1:]) < 1 << 14 else 2


def _slices(shape: Shape, shards: int) -> list[slice]:
    samples = shape[0]
    shards = max(1, min(shards, samples // _fewest(shape)))
    return [slice(samples * shard // shards, samples * (shard + 1) // shards) for shard in range(shards)]


def for_training(shape: Shape, shards: int | None = None) -> list[slice]:
    """By default two shards, or as many pairs as keep each to 128 samples. A small batch gets fewer.

    >>> [len(for_training((samples, 1, 28, 28))) for samples in (10, 128, 512)]
    [1, 2, 4]
    """
    return _slices(shape, shards or 2 * math.ceil(shape[0] / (2 * MOST_IN_TRAINING)))


def for_inference(shape: Shape) -> list[slice]:
    """Shards of a bounded size, so that memory does not grow with the number of images."""
    most = max(2, min(MOST_IN_INFERENCE, VALUES_IN_INFERENCE // max(1, math.prod(shape[1:]))))
    return _slices(shape, 2 * math.ceil(shape[0] / (2 * most)))
