"""Starts a model from trained weights: those of a run, of a published network, or any tree of params."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from toolz import groupby

import fnnet as fn
from fnnet.core.checks import require
from fnnet.trees import Tree, from_leaves, leaves
from pipelines.data.names import listed
from pipelines.files import PathLike
from pipelines.params_file import load_params
from pipelines.published import PUBLISHED, Published, load_published
from pipelines.runs.folder import RECORD, WEIGHTS, load_run
from pipelines.runs.layers import changed, with_frozen
from pipelines.runs.run import Run, Start

STARTS_ARE = f"a run folder, a safetensors file, {' or '.join(PUBLISHED)}"


class Trained(NamedTuple):
    """Weights to start from, with the run or the published network that they belong to, if any."""

    name: str
    params: Tree
    run: Run | None = None
    published: Published | None = None

    @property
    def head(self) -> str | None:
        """The path of the layer that depends on the classes, if the weights are known to be a classifier's."""
        return last_layer(self.params) if self.published or (self.run and self.run.classes) else None


def trained_of(start: Run | Mapping | PathLike, model: fn.Op | None) -> Trained:
    """Reads what `--from` names. `model` is the user's own for the new run, which a run with own ops also needs."""
    if isinstance(start, Run):
        return Trained(str(start.path), start.params, start)
    if isinstance(start, Mapping):
        return Trained("your params", start)
    path = Path(start).expanduser()
    folder = path.parent if path.name == WEIGHTS else path
    if (folder / RECORD).exists():
        return trained_of(_run_in(folder, model), model)
    if start in PUBLISHED or (path / WEIGHTS).is_file():
        published, _, params = load_published(start if start in PUBLISHED else path)
        return Trained(str(start), params, published=published)
    require(path.is_file(), f"--from {start}: expected {STARTS_ARE}")
    with suppress(fn.InputError):
        published, _, params = load_published(path)
        return Trained(str(start), params, published=published)
    return Trained(str(start), load_params(path))


def _run_in(folder: Path, model: fn.Op | None) -> Run:
    with suppress(fn.InputError):
        return load_run(folder, model)
    try:
        return load_run(folder)
    except fn.InputError as error:
        raise fn.InputError(str(error).replace("pass it as model=", "pass start=load_run(path, its model)")) from None


def last_layer(params: Tree) -> str | None:
    """The path of the last layer with a matrix or with filters."""
    return next((path.rpartition(".")[0] for path, w in reversed(leaves(params).items()) if np.ndim(w) > 1), None)


def input_layers(run: Run) -> list[str]:
    """The names of the layers that a run's settings put before its network."""
    if not run.has_one_input:
        return []
    blank = fn.Dataset(np.zeros((1, *run.input_shape)), [0])
    return list(run.settings.inputs.build(blank, run.settings.reading.image_size))


def network_of(run: Run, outputs: int | None) -> fn.Op:
    """A run's own model without the layers that its settings put before it, or froze, with so many `outputs`."""
    model = with_frozen(run.model, run.settings.update, False)
    if outputs is not None and outputs != len(run.classes) and run.output_shape != (outputs,):
        model = changed(model, last_layer(run.params) or "", lambda head: _with_outputs(head, outputs))
    if not (added := input_layers(run)):
        return model
    layers = {name: layer for name, layer in model.children.items() if name not in added}
    return layers["model"] if list(layers) == ["model"] else fn.chain(**layers)


def _with_outputs(head: fn.Op, count: int) -> fn.Op:
    setting = {"affine": "features", "conv2d": "channels"}.get(head.kind)
    if not (setting and head.constructor):
        raise fn.InputError(f"a last layer of the kind {head.kind} cannot be given new classes; pass a new model=")
    return head.constructor(**head.settings | {setting: count})


def carried_over(trained: Trained, fresh: Tree, keeps_head: bool) -> tuple[Tree, Start]:
    """The fresh params, with the trained ones in each layer that has the same name and shapes in both."""
    head = None if keeps_head else trained.head
    offered = {_plain(path): np.asarray(w) for path, w in leaves(trained.params).items() if _layer(path) != head}
    params, kept, new = leaves(fresh), list[str](), list[str]()
    for layer, paths in groupby(_layer, params).items():
        found = {path: _fitted(offered.get(_plain(path)), params[path], not kept and not new) for path in paths}
        fits = all(value is not None for value in found.values())
        params |= found if fits else {}
        (kept if fits else new).append(layer)
    theirs = listed(dict.fromkeys(map(_layer, offered)), 4)
    require(
        kept,
        f"--from {trained.name}: no layer has the same name and shapes as in the model; "
        f"its layers are {theirs}, and the model's are {listed(new, 4)}",
    )
    return from_leaves(params), Start(trained.name, tuple(kept), tuple(new))


def _layer(path: str) -> str:
    return path.rpartition(".")[0]


def _plain(path: str) -> str:
    """Behind the layers of the settings, a model that is no chain lies under this name."""
    return path.removeprefix("model.")


def _fitted(value: np.ndarray | None, place: np.ndarray, is_first: bool) -> np.ndarray | None:
    """First filters for colour fit grey images, and the reverse: a grey image is one with three equal channels."""
    if value is not None and is_first and value.ndim == place.ndim == 4 and {value.shape[1], place.shape[1]} == {1, 3}:
        value = value.sum(axis=1, keepdims=True).repeat(place.shape[1], axis=1) / place.shape[1]
    return np.array(value, place.dtype, order="C") if value is not None and value.shape == place.shape else None
