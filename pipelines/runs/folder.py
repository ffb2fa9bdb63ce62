"""The run folder. docs/formats.md describes its files.

Replacing `run.json` is the one step that commits a checkpoint. The state file that it names is written before, under a
new name; `model.safetensors` and `metrics.json` follow after. So a kill at any moment leaves a whole checkpoint.
"""

import hashlib
import json
import platform
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from toolz import valmap

import fnnet as fn
from fnnet.core.checks import checked, require
from fnnet.execution.blas import blas_kernel
from fnnet.metrics import Epoch, Tally
from fnnet.trees import Tree, from_leaves, leaves
from pipelines import behaviour
from pipelines.data.load import Origin
from pipelines.files import LOCK, PARTIAL, PathLike, contents, read, write_atomically, write_json
from pipelines.pictures.glyph_style import Style
from pipelines.runs.description import custom_kinds, describe, rebuild
from pipelines.runs.layers import with_frozen
from pipelines.runs.migration import as_built_for_format_1, migrated
from pipelines.runs.run import FORMAT, Run, Start
from pipelines.settings.group import CUSTOM
from pipelines.settings.inputs import layers_of
from pipelines.settings.whole import Settings

RECORD, WEIGHTS, METRICS = "run.json", "model.safetensors", "metrics.json"


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksum(record: dict[str, Any]) -> str:
    return _sha256(json.dumps({name: value for name, value in record.items() if name != "checksum"}).encode())


def _serialized(tree: Tree) -> bytes:
    """safetensors saves wrong values for anything but C order."""
    return safetensors.numpy.save({path: np.asarray(array, order="C") for path, array in leaves(tree).items()})


def _weights_on_disk(folder: Path) -> str | None:
    return _sha256(read(folder / WEIGHTS)) if (folder / WEIGHTS).exists() else None


def save(run: Run) -> None:
    """Writes a checkpoint. The caller holds the folder's lock."""
    state = run.progress.state
    known = {**run.behaviour, "model": behaviour.of_own_model(run.model, state.params, run.input_shape)}
    trees = {"params": state.params, "optimizer": state.opt_state, "best": run.best, "behaviour": known}
    tensors, weights = _serialized(trees | ({} if run.seen is None else {"seen": run.seen})), _serialized(run.params)
    digests = {"state": _sha256(tensors), "weights": _sha256(weights), "earlier_weights": _weights_on_disk(run.path)}
    record = {
        "format": FORMAT,
        "started_in_format": run.started_in_format,
        "versions": {
            "fnnet": fn.__version__,
            "numpy": np.__version__,
            "python": platform.python_version(),
            "blas": blas_kernel(),
        },
        "settings": run.settings.by_name(),
        "model": describe(run.model),
        "loss": describe(run.loss) if run.loss and run.settings.objective.loss == CUSTOM else None,
        "start": run.start and run.start._asdict(),
        "data": {
            "origin": run.origin and run.origin.to_record(),
            "fingerprint": run.fingerprint,
            "input_shape": run.input_shape,
            "classes": run.classes,
            "glyph_style": run.glyph_style and run.glyph_style._asdict(),
        },
        "position": {"steps_per_epoch": run.steps_per_epoch, "key": state.key, "tally": state.tally._asdict()},
        **run.metrics,
        "sha256": digests,
    }
    state_file = _state_file(run.path, record)
    if not state_file.exists():
        write_atomically(state_file, tensors)
    write_json(run.path / RECORD, record | {"checksum": _checksum(record)})
    if digests["weights"] != digests["earlier_weights"]:
        write_atomically(run.path / WEIGHTS, weights)
    write_json(run.path / METRICS, run.metrics)
    for stale in {*run.path.glob("state-*.safetensors"), *run.path.glob(".state-*")} - {state_file}:
        with suppress(PermissionError):  # on Windows a reader may have it open; the next checkpoint removes it
            stale.unlink()


def refuse_used(folder: Path) -> None:
    """A run is never overwritten, nor put among other files. What a run left before its first checkpoint may go."""
    require(folder.is_dir() or not folder.exists(), f"--out {folder} is a file")
    require(
        not (folder / RECORD).exists(), f"{folder} holds a run already; go on with --resume, or choose another --out"
    )
    names = contents(folder)
    leftovers = LOCK in names and all(
        name == LOCK or name.endswith(PARTIAL) or name.startswith("state-") for name in names
    )
    require(not names or leftovers, f"{folder} is not empty; choose another --out")


def _state_file(folder: Path, record: dict[str, Any]) -> Path:
    return folder / f"state-{record['sha256']['state'][:12]}.safetensors"


def _record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    require(
        path.is_file(), f"{folder}: {f'not a run folder: it has no {RECORD}' if folder.exists() else 'no such folder'}"
    )
    try:
        record = json.loads(read(path))
        version = int(record["format"])
    except (ValueError, KeyError, TypeError):
        raise fn.InputError(f"{path}: the file is damaged: it is not a run's JSON") from None
    require(version <= FORMAT, f"{path}: its format {version} is newer than this fnnet's {FORMAT}; upgrade fnnet")
    require(
        record.get("checksum") == _checksum(record), f"{path}: the file is damaged or edited: its checksum is wrong"
    )
    return record


def _checkpoint(folder: Path) -> tuple[dict[str, Any], Tree]:
    """A record and the arrays that belong to it, even while the run trains and replaces both."""
    record = _record(folder)
    path, digests = _state_file(folder, record), record["sha256"]
    try:
        content = read(path)
    except FileNotFoundError:
        require(_record(folder) != record, f"{path}: the file is missing")
        return _checkpoint(folder)
    require(_sha256(content) == digests["state"], f"{path}: the file is damaged: its checksum is wrong")
    require(
        _weights_on_disk(folder) in (digests["weights"], digests["earlier_weights"], None) or _record(folder) != record,
        f"{folder / WEIGHTS}: the file is damaged: its checksum is wrong; delete it, and --resume writes it again",
    )
    return migrated(record), safetensors.numpy.load(content)


def _model(folder: Path, record: dict[str, Any], own: fn.Op | None) -> fn.Op:
    description = record["model"]
    if own is None:
        kinds = ", ".join(custom_kinds(description))
        require(not kinds, f"{folder}: its model has ops of your own ({kinds}); in a script, pass it as model=")
        return rebuild(description)
    own = as_built_for_format_1(own, description) if record["started_in_format"] == 1 else own
    if describe(own) != description and description["kind"] == "chain":  # the settings put input layers before it
        inner, saved = layers_of(own), description["children"]
        before = list(saved)[: max(0, len(saved) - len(inner))]
        if all(name not in inner and not custom_kinds(saved[name]) for name in before):
            own = fn.chain(**{name: rebuild(saved[name]) for name in before}, **inner)
    frozen = with_frozen(own, Settings(**record["settings"]).update)
    for model in (frozen, own):  # in format 1 only the optimizer froze layers
        if json.dumps(describe(model)) == json.dumps(description):
            return model
    raise fn.InputError(f"{folder}: it was trained with another model than this")


def _loss(folder: Path, description: dict[str, Any] | None, settings: Settings, own: fn.Op | None) -> fn.Op | None:
    if description is None:
        named = settings.objective.build()
        require(not own or describe(own) == describe(named), f"{folder}: it was trained with another loss than this")
        return named
    require(not own or describe(own) == description, f"{folder}: it was trained with another loss than this")
    return own or (None if custom_kinds(description) else rebuild(description))


def _as_tuples(value: Any) -> Any:
    """JSON has only lists."""
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _state(folder: Path, record: dict[str, Any], tensors: Tree, model: fn.Op) -> fn.TrainState:
    """The params come in the order of the model's layers."""
    templates = leaves(model.init(fn.key(0), _as_tuples(record["data"]["input_shape"]))[0])
    saved = {path.removeprefix("params."): a.shape for path, a in tensors.items() if path.startswith("params.")}
    require(saved == {path: a.shape for path, a in templates.items()}, f"{folder}: its weights do not fit this model")
    params = {path: tensors[f"params.{path}"] for path in templates}
    opt_state = {p.removeprefix("optimizer."): tensors[p] for p in sorted(tensors) if p.startswith("optimizer.")}
    (seed, names), tally = record["position"]["key"], Tally(**record["position"]["tally"])
    return fn.TrainState(
        from_leaves(params), from_leaves(opt_state), fn.Key(seed, tuple(names)), record["steps"], tally
    )


@checked
def load_run(path: PathLike, model: fn.Op | None = None, loss: fn.Op | None = None) -> Run:
    """Reads a run folder, and checks it. A model with ops of your own must be passed, and must predict as it did.

    A loss of your own is only needed to score a run that has no classes.
    """
    folder = Path(path)
    record, tensors = _checkpoint(folder)
    model, data, trees = _model(folder, record, model), record["data"], from_leaves(tensors)
    state, shape = _state(folder, record, tensors, model), _as_tuples(data["input_shape"])
    settings, start = Settings(**record["settings"]), record.get("start")
    run = Run(
        path=folder,
        model=model,
        loss=_loss(folder, record.get("loss"), settings, loss),
        settings=settings,
        progress=fn.Progress(state, tuple(Epoch(**row) for row in record["history"])),
        input_shape=shape,
        classes=tuple(data["classes"]),
        glyph_style=data["glyph_style"] and Style(**data["glyph_style"]),
        origin=data["origin"] and Origin.from_record(data["origin"]),
        fingerprint=data["fingerprint"],
        steps_per_epoch=record["position"]["steps_per_epoch"],
        shards=record["shards"],
        seen=trees.get("seen"),
        behaviour=trees.get("behaviour", {}),
        best=from_leaves({name: tensors[f"best.{name}"] for name in leaves(state.params) if "best" in trees}),
        test_accuracy=record["test_accuracy"],
        test_scores=record.get("test_scores", {}),
        start=start and Start(**valmap(_as_tuples, start)),
        started_in_format=record["started_in_format"],
    )
    require(
        "model" not in run.behaviour
        or behaviour.agree(run.behaviour["model"]["inference"], behaviour.at_inference(model, state.params, shape)),
        f"{folder}: it was trained with another model than this: an op of your own now gives other outputs",
    )
    return run


def as_run(run: Run | PathLike) -> Run:
    """A run, or the one in this folder."""
    return run if isinstance(run, Run) else load_run(run)
