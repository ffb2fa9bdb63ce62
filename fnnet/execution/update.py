"""Runs the updates of an optimizer's leaves on threads, and those of large leaves in blocks that stay in the cache."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from fnnet.core.shapes import Array
from fnnet.execution.threads import parallel_map
from fnnet.kernels.sizes import bands

LARGE, BLOCK = 1 << 20, 1 << 17
WORTH_THREADS = 1 << 21  # fewer values than this in all are updated on one thread


class Update(NamedTuple):
    """`function(*arrays)` gives `results` arrays of the same shape. If it is elementwise, it may be given any part."""

    function: Callable[..., list[Array]]
    arrays: list[Array]
    results: int
    elementwise: bool


def _whole(update: Update, results: list[Array]) -> None:
    results[:] = (np.asarray(array, order="C") for array in update.function(*update.arrays))


def _block(update: Update, results: list[Array], block: slice) -> None:
    for result, part in zip(results, update.function(*(a.reshape(-1)[block] for a in update.arrays)), strict=True):
        result.reshape(-1)[block] = part


def run_updates(updates: Mapping[str, Update], workers: int | None) -> dict[str, list[Array]]:
    """`{path: update.function(*update.arrays)}`, with every result in C order."""
    results: dict[str, list[Array]] = {path: [] for path in updates}
    tasks: list[Callable[[], None]] = []
    for path, update in sorted(updates.items(), key=lambda item: -item[1].arrays[0].size):
        first = update.arrays[0]
        if update.elementwise and first.size > LARGE:
            results[path] += (np.empty(first.shape, first.dtype) for _ in range(update.results))
            update = update._replace(arrays=list(map(np.ascontiguousarray, update.arrays)))
            tasks += (partial(_block, update, results[path], block) for block in bands(first.size, BLOCK))
        else:
            tasks.append(partial(_whole, update, results[path]))
    work = sum(update.arrays[0].size if update.elementwise else WORTH_THREADS for update in updates.values())
    parallel_map(lambda task: task(), tasks, workers if work >= WORTH_THREADS else 1)
    return results
