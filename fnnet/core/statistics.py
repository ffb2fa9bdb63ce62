"""Running statistics: params that have no gradient, and follow the moments of the batches instead."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from toolz import assoc_in, get_in, groupby

from fnnet.core.contract import Cache, Params, is_statistic
from fnnet.core.errors import LayerError
from fnnet.trees import FrozenDict, leaves


class Moments(NamedTuple):
    """The mean and (biased) variance of `samples` values."""

    samples: int
    mean: Any
    variance: Any


class Statistics(NamedTuple):
    """All that an op's `track` may read of its cache."""

    moments: Moments


def measured(samples: int, mean: Any, variance: Any) -> Moments:
    """The moments of a batch. A single value would be normalised to zero, and nothing before it could learn."""
    if samples < 2:
        fix = "use a batch size that leaves no batch of one sample, the last of an epoch included"
        raise LayerError(f"in training it needs more than one value for each channel; {fix}")
    return Moments(samples, mean, variance)


def pooled(parts: Sequence[Moments]) -> Moments:
    """The moments of all the parts' values together: the variance within the parts, plus that between them."""
    count = sum(part.samples for part in parts)
    mean = sum(part.mean * (part.samples / count) for part in parts)
    variance = sum((part.variance + (part.mean - mean) ** 2) * (part.samples / count) for part in parts)
    return Moments(count, mean, variance)


def _with_moments(cache: Cache, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Cache]]:
    """The cache of each call that measured moments, with the place of its params."""
    op = cache.op
    if op.is_frozen:
        return
    if op.route:
        for name, inner in cache.saved:
            yield from _with_moments(inner, (*place, name) if op.route.nests else place)
    elif op.tracker and hasattr(cache.saved, "moments"):
        yield from [(place, cache)] if cache.saved.moments else []
    elif op.tracker or any(map(is_statistic, leaves(cache.params))):
        fix = "make an op that holds other ops with fnnet.combinator; any other needs `track` and `cache.moments`"
        raise LayerError(f"its running statistics cannot be updated; {fix}", op.kind, ".".join(place))


def tracked(model: Any, params: Params, *caches: Cache) -> FrozenDict:
    """The params with their running statistics moved on. A layer that ran several times pools its moments first."""
    if not any(map(is_statistic, leaves(params))):
        return FrozenDict(params)
    tree: Any = {"model": params}
    for place, calls in groupby(0, (call for cache in caches for call in _with_moments(cache))).items():
        track, batch = calls[0][1].op.tracker, Statistics(pooled([cache.saved.moments for _, cache in calls]))
        tree = assoc_in(tree, ("model", *place), track(get_in(place, params), batch))
    return FrozenDict(tree["model"])
