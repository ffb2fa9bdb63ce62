"""Runs the updates of an optimizer's leaves on threads.

Large leaves go in blocks that stay in the cache. Small ones are joined, which saves many NumPy calls.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from operator import call, itemgetter
from typing import Any, NamedTuple

import numpy as np

from fnnet.core import Array
from fnnet.execution.deferred import Product
from fnnet.execution.programs import aligned
from fnnet.execution.threads import parallel_map
from fnnet.kernels.sizes import bands

SMALL, LARGE, BLOCK = 1 << 12, 1 << 20, 1 << 17
WORTH_THREADS = 600_000  # if params and slots together have fewer values than this, one thread updates them


class Update(NamedTuple):
    """`function(*arrays)` gives `results` arrays of the same shape, and writes the first into `out=` if given that.

    If it is elementwise, any values may be grouped.
    """

    function: Callable[..., list[Array]]
    arrays: list[Any]  # a gradient among them may be a `Product`
    results: int
    elementwise: bool


def _whole(update: Update, results: list[Array]) -> None:
    """Weights that start on a cache line make the next step's products faster."""
    out = aligned(update.arrays[0].shape, update.arrays[0].dtype)
    results += [np.asarray(array, order="C") for array in update.function(*map(np.asarray, update.arrays), out=out)]


def _joined(updates: list[tuple[Update, list[Array]]]) -> None:
    inputs = zip(*[update.arrays for update, _ in updates], strict=True)
    joined, start = updates[0][0].function(*[np.concatenate(arrays, axis=None) for arrays in inputs]), 0
    for update, results in updates:
        first = update.arrays[0]
        results += [array[start : start + first.size].reshape(first.shape) for array in joined]
        start += first.size


def _block(update: Update, results: list[Array], rows: slice) -> None:
    arrays = [array.rows(rows) if type(array) is Product else array[rows] for array in update.arrays]
    for result, part in zip(results[1:], update.function(*arrays, out=results[0][rows])[1:], strict=True):
        result[rows] = part


def run_updates(updates: list[Update], workers: int | None) -> list[list[Array]]:
    """`[update.function(*update.arrays) for update in updates]`, with every result in C order."""
    results: list[list[Array]] = [[] for _ in updates]
    tasks: list[tuple[int, Callable[[], None]]] = []
    small: dict[tuple, list[tuple[Update, list[Array]]]] = defaultdict(list)
    for update, own in zip(updates, results, strict=True):
        first = update.arrays[-1]
        if not update.elementwise:
            tasks.append((first.size * update.results + WORTH_THREADS, partial(_whole, update, own)))
        elif first.size <= SMALL:
            small[update.function, first.dtype].append((update, own))
        elif first.size <= LARGE:
            tasks.append((first.size * update.results, partial(_whole, update, own)))
        else:
            own += (aligned(first.shape, first.dtype) for _ in range(update.results))
            blocks = bands(len(first), BLOCK * len(first) // first.size)
            tasks += ((BLOCK * update.results, partial(_block, update, own, rows)) for rows in blocks)
    tasks += ((SMALL, partial(_joined, alike)) for alike in small.values())
    tasks.sort(key=itemgetter(0), reverse=True)
    is_small = sum(map(itemgetter(0), tasks)) < WORTH_THREADS
    parallel_map(call, [task for _, task in tasks], 1 if is_small else workers)
    return results
