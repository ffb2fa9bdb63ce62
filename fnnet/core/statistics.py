"""Running statistics: params that have no gradient, and follow the moments of the batches instead."""

from collections.abc import Callable, Iterable, Sequence
from itertools import starmap
from typing import Any, NamedTuple

from toolz import concat, get_in, groupby

from fnnet.core.contract import Cache, Params, is_statistic
from fnnet.core.errors import LayerError
from fnnet.trees import flat_tree, leaves


class Moments(NamedTuple):
    """The mean and (biased) variance of `samples` values."""

    samples: int
    mean: Any
    variance: Any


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


class Measurement(NamedTuple):
    """The moments that one call of a layer saw, with the place of its params and its `track`, which reads them."""

    place: tuple[str, ...]
    track: Callable
    moments: Moments


def measurements(cache: Cache, place: tuple[str, ...] = ()) -> list[Measurement]:
    """All that a forward pass has measured."""
    op, saved = cache.op, cache.saved
    if op.route and cache.params:
        inner = (
            (call, (*place, name) if op.route.nests else place) for name in saved for call in saved[name] if call.params
        )
        return list(concat(starmap(measurements, inner)))
    if op.tracker and hasattr(saved, "moments"):
        return [Measurement(place, op.tracker, saved.moments)] if saved.moments else []
    if any(map(is_statistic, leaves(cache.params))):
        fix = "make an op that holds other ops with fnnet.combinator; any other needs `track` and `cache.moments`"
        raise LayerError(f"its running statistics cannot be updated; {fix}", op.kind, ".".join(place))
    return []


def tracked(params: Params, seen: Iterable[Measurement]) -> Params:
    """The params with their running statistics moved on. A layer that ran several times pools its moments first."""
    moved = {}
    for place, calls in groupby(0, seen).items():
        batch = calls[0]._replace(moments=pooled([call.moments for call in calls]))
        own = leaves(batch.track(get_in(place, params), batch))
        moved.update({".".join((*place, path)): value for path, value in own.items()})
    return flat_tree(leaves(params) | moved) if moved else params
