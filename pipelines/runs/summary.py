"""A model's summary as a table."""

from typing import Any

import fnnet as fn
from pipelines.data.load import load_data, size
from pipelines.files import PathLike
from pipelines.runs import build
from pipelines.runs.folder import load_run
from pipelines.runs.recipes import settings_for
from pipelines.text import table


def model_for(
    run: PathLike | None = None, data: PathLike | None = None, **settings: Any
) -> tuple[fn.Op, tuple[int, ...]]:
    """A run's model, or the network that these settings would train; and the shape of its input."""
    if run is not None:
        saved = load_run(run)
        return saved.model, saved.input_shape
    chosen = settings_for(settings)
    shape, classes = ((3, 227, 227), 1000) if chosen.model == "alexnet" else ((1, 28, 28), 10)
    if data is not None:
        loaded = load_data(data, split=chosen.split, image_size=chosen.image_size)
        shape, classes = loaded.shape, len(loaded.classes)  # type: ignore[assignment]
    return build.network(chosen, shape, classes), build.network_shape(chosen, shape)


def summary(run: PathLike | None = None, data: PathLike | None = None, **settings: Any) -> str:
    """Each layer's output shape, parameters and multiply-adds, for `model_for` these arguments."""
    model, shape = model_for(run, data, **settings)
    layers = fn.summarize(model, shape)
    rows = [(row.name, row.kind, size(row.shape), row.parameters or "", row.multiply_adds or "") for row in layers]
    total = ("total", "", "", sum(row.parameters for row in layers), sum(row.multiply_adds for row in layers))
    return table(
        ("layer", "op", "output", "parameters", "multiply-adds"), [("input", "", size(shape), "", ""), *rows, total], 2
    )
