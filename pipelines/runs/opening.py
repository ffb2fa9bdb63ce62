"""Starts a new run or reopens a saved one, and refuses what would mix two runs."""

from contextlib import suppress
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.op import run_layer
from fnnet.data import steps_per_epoch
from fnnet.execution.shards import for_training
from pipelines.data.load import Data, Origin, load_data
from pipelines.data.reading import Reading
from pipelines.files import LOCK, PARTIAL, PathLike
from pipelines.identity import identify
from pipelines.pictures.glyph_style import style_of
from pipelines.runs import build
from pipelines.runs.folder import RECORD, Run, load_run
from pipelines.runs.recipes import settings_for
from pipelines.runs.settings import Settings, flag


class Job(NamedTuple):
    """A run, with all that is needed to take it further."""

    run: Run
    data: Data
    train: fn.Dataset
    optimizer: fn.optim.Optimizer


def _own_parts(chosen: dict[str, Any]) -> tuple[dict[str, Any], fn.Op | None, fn.optim.Optimizer | None]:
    """The settings as plain values, and the model and optimizer if they were passed as objects."""
    model, optimizer = chosen.get("model"), chosen.get("optimizer")
    require("custom" not in (model, optimizer), "pass your own model or optimizer itself, in place of its name")
    model = model if isinstance(model, fn.Op) else None
    optimizer = optimizer if isinstance(optimizer, fn.optim.Optimizer) else None
    for own, kind, names in (
        (model, "model", ("dropout", "inverted", "activation", "pool", "overlap", "lrn", "init")),
        (optimizer, "optimizer", ("lr", "momentum", "weight_decay", "decay_biases", "warmup", "decay_epochs")),
    ):
        if own:
            require(not chosen.keys() & names, f"{', '.join(chosen.keys() & names)} cannot change your own {kind}")
            chosen = chosen | {kind: "custom"}
    if optimizer:
        chosen = {"schedule": "constant"} | chosen
        require(chosen["schedule"] in ("constant", "plateau"), "give the schedule to your own optimizer, as its rate")
    return chosen, model, optimizer


def _load(source: Data | PathLike | None, settings: Settings) -> Data:
    if isinstance(source, Data):
        return source
    return load_data(source, seed=settings.split_seed, split=settings.split, image_size=settings.image_size)


def _training_part(settings: Settings, data: Data) -> fn.Dataset:
    if not settings.all_data:
        return data.train
    parts = (data.train, data.validation)
    return fn.Dataset(np.concatenate([p.images for p in parts]), np.concatenate([p.labels for p in parts]))


def start(source: Data | PathLike | None, chosen: dict[str, Any]) -> Job:
    """A run at step 0. Nothing is written."""
    chosen, own_model, own_optimizer = _own_parts(chosen)
    data = _load(source, settings_for(chosen))
    settings = settings_for(chosen, data)
    train = _training_part(settings, data)
    model = build.with_input_layers(
        settings, own_model or build.network(settings, data.shape, len(data.classes)), train
    )
    state = fn.initial_state(model, fn.optim.chain(), data.shape, seed=settings.seed)
    out = fn.walk(model, state.params, run_layer, fn.data.to_float(train.images[:1])).shape[1:]
    require(
        out == (len(data.classes),),
        f"the model gives outputs of shape {out}, but there are {len(data.classes)} classes",
    )
    steps = steps_per_epoch(train, settings.batch_size)
    optimizer = build.optimizer(settings, state.params, steps, own_optimizer)
    run = Run(
        Path(),
        model,
        settings,
        fn.Progress(state._replace(opt_state=optimizer.init(state.params))),
        data.shape,
        data.classes,
        style_of(train.images),
        data.origin,
        data.fingerprint(),
        steps,
        len(for_training((min(len(train), settings.batch_size), *data.shape), settings.shards)),
        identify(own_optimizer) if own_optimizer else None,
    )
    return Job(run, data, train, optimizer)


def reopen(folder: Path, source: Data | PathLike | None, chosen: dict[str, Any]) -> Job:
    """A saved run. Of its settings only `epochs` may change."""
    plain, own_model, own_optimizer = _own_parts(chosen)
    run = load_run(folder, own_model)
    saved = asdict(run.settings)
    for name in chosen.keys() - {"epochs", "model" if own_model else ""}:
        require(name in saved, f"there is no setting named {name}")
        was = run.shards if name == "shards" and saved[name] is None and plain[name] else saved[name]
        require(plain[name] == was, f"{flag(name)} {plain[name]} clashes with {folder}, which was started with {was}")
    require(
        run.own_optimizer == (own_optimizer and identify(own_optimizer)),
        f"{folder} was started with an optimizer of your own; in a script, pass the same one as optimizer=",
    )
    run = _extended(run, chosen.get("epochs", run.settings.epochs))
    data = data_of(run, source)
    is_same = (data.fingerprint(), data.classes) == (run.fingerprint, run.classes)
    require(is_same, f"{folder} was trained on other data than {data}")
    train = _training_part(run.settings, data)
    optimizer = build.optimizer(run.settings, run.progress.state.params, run.steps_per_epoch, own_optimizer)
    return Job(replace(run, origin=data.origin or run.origin), data, train, optimizer)


def _extended(run: Run, epochs: int) -> Run:
    old, settings = run.settings, replace(run.settings, epochs=epochs)
    if epochs == old.epochs:
        return run
    state = "has already run down to zero" if run.finished else f"runs down to zero at epoch {old.epochs}"
    require(
        not old.ends_at_zero, f"--epochs {epochs}: the {old.schedule} schedule of {run.path} {state}; start a new run"
    )
    begun = len(run.history) + bool(run.progress.state.tally.samples)
    require(epochs >= begun, f"--epochs {epochs} counts from the start, and {run.path} has reached epoch {begun}")
    stopped_early = run.finished and len(run.history) < old.epochs
    require(not stopped_early, f"--epochs {epochs}: {run.path} has stopped early; start a new run")
    return replace(run, settings=settings)


def data_of(run: Run, source: Data | PathLike | None = None) -> Data:
    """The run's data, read as it was then: from `source`, or else from where it was."""
    if isinstance(source, Data):
        return source
    require(source or run.origin, f"{run.path}: its data came from a script; pass it again as data")
    origin = run.origin or Origin(None, run.settings.split_seed, Reading(run.settings.split, run.settings.image_size))
    return origin.load(source)


def refuse_used(folder: Path) -> None:
    """A run is never overwritten, nor put among other files. What a run left before its first checkpoint may go."""
    require(folder.is_dir() or not folder.exists(), f"--out {folder} is a file")
    require(
        not (folder / RECORD).exists(), f"{folder} holds a run already; go on with --resume, or choose another --out"
    )
    names = [path.name for path in folder.glob("*")]
    leftovers = LOCK in names and all(
        name == LOCK or name.endswith(PARTIAL) or name.startswith("state-") for name in names
    )
    require(not names or leftovers, f"{folder} is not empty; choose another --out")


def new_folder(parent: Path, stem: str) -> Path:
    """Makes the first of stem-1, stem-2, ... that does not exist."""
    parent.mkdir(exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            (folder := parent / f"{stem}-{number}").mkdir()
            break
    return folder
