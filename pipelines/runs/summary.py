"""A model's summary as a table."""

from typing import Any

import fnnet as fn
from fnnet.core.checks import require
from pipelines.data.load import size
from pipelines.files import PathLike
from pipelines.runs.folder import as_run
from pipelines.runs.run import Run
from pipelines.runs.sources import Source, load
from pipelines.runs.targets import for_targets, outputs_for
from pipelines.settings.group import CUSTOM, flag
from pipelines.settings.network import MODELS, Network
from pipelines.settings.recipes import settings_for
from pipelines.text import table


def model_for(
    run: Run | fn.Op | PathLike | None = None, data: Source | tuple = None, shape: tuple | None = None, **settings: Any
) -> tuple[fn.Op, tuple]:
    """An op, a run's model, or the network that these settings would train; and the shape of its input."""
    if run is None and isinstance(settings.get("model"), fn.Op):
        run = settings.pop("model")
    if isinstance(data, tuple):
        data, shape = None, data
    if run is not None and not isinstance(run, fn.Op):
        given = ", ".join(map(flag, [*settings, *(["data"] if data else []), *(["shape"] if shape else [])]))
        saved = as_run(run)
        require(not given, f"{given} cannot change the saved model of {saved.path}")
        return saved.model, saved.input_shape
    settings |= {"model": CUSTOM} if run else {}
    chosen = settings_for(settings)
    example, classes = MODELS[Network.model if run else chosen.network.model].example
    if data is not None:
        require(shape is None, "give the data or a shape, not both")
        loaded = load(data, chosen)
        chosen, example, classes = (
            settings_for(for_targets(settings, loaded), loaded),
            loaded.shape,
            outputs_for(loaded),
        )
    shape = chosen.inputs.out_shape(shape or example, chosen.reading.image_size)
    return run or chosen.network.build(shape, classes), shape


def summary(
    run: Run | fn.Op | PathLike | None = None, data: Source | tuple = None, shape: tuple | None = None, **settings: Any
) -> str:
    """Each layer's output shape, parameters and multiply-adds: of any op, a run, or the network of these settings.

    The input is one of `data`, or has the `shape`, which may stand in its place: `summary(model, (3, 32, 32))`.
    """
    model, shape = model_for(run, data, shape, **settings)
    header, rows, left = fn.summarize(model, shape).table()
    rows = [("input", "", shape, "", ""), *rows]
    return table(header, [[size(cell) if isinstance(cell, tuple) else cell for cell in row] for row in rows], left)
