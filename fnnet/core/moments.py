"""Batch statistics, and how those of several shards become one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fnnet.core.op import COMBINATORS, Cache, Op
from fnnet.core.shapes import Array


class Moments(NamedTuple):
    """The mean and (biased) variance of `samples` values."""

    samples: int
    mean: Array
    variance: Array


class Statistics(NamedTuple):
    """All that `track` needs of an op's cache."""

    moments: Moments


def pool(parts: Sequence[Moments]) -> Moments:
    """The moments of all the parts' values together: the variance within the parts, plus that between them."""
    count = sum(part.samples for part in parts)
    mean = sum(part.mean * (part.samples / count) for part in parts)
    variance = sum((part.variance + (part.mean - mean) ** 2) * (part.samples / count) for part in parts)
    return Moments(count, np.asarray(mean), np.asarray(variance))


def pooled_cache(op: Op, caches: Sequence[Cache]) -> Cache:
    """One cache for `op.track` from those of several shards. It holds the statistics, and no activations."""
    if op.track is None:
        return caches[0]._replace(saved=None)
    if op.kind not in COMBINATORS:
        return caches[0]._replace(saved=Statistics(pool([cache.saved.moments for cache in caches])))
    tracking = {name: child for name, child in op.children.items() if child.track}
    inner = {name: pooled_cache(child, [c.saved.children[name] for c in caches]) for name, child in tracking.items()}
    return caches[0]._replace(saved=caches[0].saved._replace(children=inner))
