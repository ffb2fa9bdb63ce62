"""A model's summary as a table."""

from dataclasses import asdict
from typing import Any

import fnnet as fn
from fnnet.core.checks import require
from pipelines.data.load import load_data, size
from pipelines.files import PathLike
from pipelines.runs.folder import load_run
from pipelines.settings.group import flag
from pipelines.settings.network import MODELS
from pipelines.settings.recipes import settings_for
from pipelines.text import table


def model_for(
    run: PathLike | None = None, data: PathLike | None = None, **settings: Any
) -> tuple[fn.Op, tuple[int, ...]]:
    """A run's model, or the network that these settings would train; and the shape of its input."""
    if run is not None:
        given = ", ".join(map(flag, [*settings, *(["data"] if data else [])]))
        require(not given, f"{given} cannot change the saved model of {run}")
        saved = load_run(run)
        return saved.model, saved.input_shape
    chosen = settings_for(settings)
    shape, classes = MODELS[chosen.network.model].example
    if data is not None:
        loaded = load_data(data, **asdict(chosen.reading))
        chosen, shape, classes = settings_for(settings, loaded), loaded.shape, len(loaded.classes)
    shape = chosen.inputs.out_shape(shape, chosen.reading.image_size)
    return chosen.network.build(shape, classes), shape


def summary(run: PathLike | None = None, data: PathLike | None = None, **settings: Any) -> str:
    """Each layer's output shape, parameters and multiply-adds, for `model_for` these arguments."""
    model, shape = model_for(run, data, **settings)
    layers = fn.summarize(model, shape)
    rows = [(row.name, row.kind, size(row.shape), row.parameters or "", row.multiply_adds or "") for row in layers]
    total = ("total", "", "", sum(row.parameters for row in layers), sum(row.multiply_adds for row in layers))
    return table(
        ("layer", "op", "output", "parameters", "multiply-adds"), [("input", "", size(shape), "", ""), *rows, total], 2
    )
