"""Runs the updates of an optimizer's leaves on threads, and those of large leaves in blocks that stay in the cache."""

from collections.abc import Callable
from functools import partial
from operator import call, itemgetter
from typing import NamedTuple

import numpy as np

from fnnet.core import Array
from fnnet.execution.threads import parallel_map
from fnnet.kernels.sizes import bands

LARGE, BLOCK = 1 << 20, 1 << 17
WORTH_THREADS = 600_000  # if params and slots together have fewer values than this, one thread updates them


class Update(NamedTuple):
    """`function(*arrays)` gives `results` arrays of the same shape. If it is elementwise, it may be given any part."""

    function: Callable[..., list[Array]]
    arrays: list[Array]
    results: int
    elementwise: bool


def _whole(update: Update, results: list[Array]) -> None:
    results += [np.asarray(array, order="C") for array in update.function(*update.arrays)]


def _block(function: Callable[..., list[Array]], flat: list[Array], results: list[Array], block: slice) -> None:
    for result, part in zip(results, function(*[array[block] for array in flat]), strict=True):
        result.reshape(-1)[block] = part


def run_updates(updates: list[Update], workers: int | None) -> list[list[Array]]:
    """`[update.function(*update.arrays) for update in updates]`, with every result in C order."""
    results: list[list[Array]] = [[] for _ in updates]
    tasks: list[tuple[int, Callable[[], None]]] = []
    for update, own in zip(updates, results, strict=True):
        first = update.arrays[0]
        if update.elementwise and first.size > LARGE:
            own += (np.empty(first.shape, first.dtype) for _ in range(update.results))
            run = partial(_block, update.function, [array.reshape(-1) for array in update.arrays], own)
            tasks += ((BLOCK * update.results, partial(run, block)) for block in bands(first.size, BLOCK))
        else:
            tasks.append(
                (
                    first.size * update.results + (0 if update.elementwise else WORTH_THREADS),
                    partial(_whole, update, own),
                )
            )
    tasks.sort(key=itemgetter(0), reverse=True)
    is_small = sum(map(itemgetter(0), tasks)) < WORTH_THREADS
    parallel_map(call, [task for _, task in tasks], 1 if is_small else workers)
    return results
