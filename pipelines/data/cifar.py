"""CIFAR's binary batches. A record is one label (CIFAR-10) or two (CIFAR-100), then 3×32×32 bytes."""

import numpy as np
from toolz import groupby

from fnnet.core.checks import require
from pipelines.data import columns, narrow_tables
from pipelines.data.account import Account
from pipelines.data.arrays import Contents, Samples, joined
from pipelines.data.kinds import CIFAR_PIXELS
from pipelines.data.plan import Plan
from pipelines.data.sources import Entry, within_limit


def read(plan: Plan, account: Account) -> Contents:
    """CIFAR-100 has its 100 fine classes, unless `--label-column coarse` asks for the 20 others."""
    within_limit(sum(item.file.size for item in plan.items))
    has_one_label = all(item.file.size % (1 + CIFAR_PIXELS) == 0 for item in plan.items)
    kinds = {"label": 10} if has_one_label else {"coarse": 20, "fine": 100}
    column = columns.chosen(list(kinds), account.reading.label_column or "last")
    parts = {
        part: joined([_batch(item.file, list(kinds.values()), column) for item in items])
        for part, items in groupby(lambda item: item.part, plan.items).items()
    }
    wanted = "batches.meta.txt" if has_one_label else f"{list(kinds)[column or 0]}_label_names.txt"
    names = [" ".join(row) for file in plan.tables if file.route[-1] == wanted for row in narrow_tables.cells(file)]
    return Contents(parts, tuple(names) or None)


def _batch(entry: Entry, counts: list[int], column: int | None) -> Samples:
    with entry.open() as stream:
        raw = np.frombuffer(stream.read(entry.size), np.uint8)
        require(len(raw) % (len(counts) + CIFAR_PIXELS) == 0, "its records are not as long as the other batches'")
        labels, images = np.split(raw.reshape(-1, len(counts) + CIFAR_PIXELS), [len(counts)], axis=1)
        require((labels < counts).all(), "it has the size of a CIFAR batch, but not its labels")
        return Samples(images.reshape(-1, 3, 32, 32), None if column is None else labels[:, column].astype(np.int64))
