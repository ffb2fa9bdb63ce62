"""The run folder. docs/formats.md describes its files.

Replacing `run.json` is the one step that commits a checkpoint. The state file that it names is written before, under a
new name; `model.safetensors` and `metrics.json` follow after. So a kill at any moment leaves a whole checkpoint.
"""

import hashlib
import json
import platform
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

import fnnet as fn
from fnnet.core.checks import checked, require
from fnnet.core.op import Params
from fnnet.core.shapes import Shape
from fnnet.execution.threads import blas_kernel
from fnnet.kernels.layout import ordered_like
from fnnet.metrics import Epoch, Tally
from fnnet.trees import Tree, from_leaves, leaves
from pipelines.data.load import Origin
from pipelines.files import PathLike, write_atomically, write_json
from pipelines.pictures.glyph_style import Style
from pipelines.runs.build import layers_of
from pipelines.runs.description import custom_kinds, describe, rebuild
from pipelines.runs.settings import Settings

FORMAT = 1
RECORD, WEIGHTS, METRICS = "run.json", "model.safetensors", "metrics.json"


@dataclass(frozen=True, repr=False)
class Run:
    """A run as its folder holds it. `fnnet.apply(run.model, run.params, x)` gives its logits."""

    path: Path
    model: fn.Op
    settings: Settings
    progress: fn.Progress
    input_shape: Shape
    classes: tuple[str, ...]
    glyph_style: Style | None
    origin: Origin | None
    fingerprint: dict[str, str]
    steps_per_epoch: int
    shards: int
    own_optimizer: str | None = None
    test_accuracy: float | None = None

    @property
    def params(self) -> Params:
        """The weights to predict with: their moving average, if the run keeps one."""
        return fn.optim.averaged(self.progress.state.params, self.progress.state.opt_state)

    @property
    def history(self) -> tuple[Epoch, ...]:
        return self.progress.history

    @property
    def steps(self) -> int:
        return self.progress.state.step

    @property
    def finished(self) -> bool:
        patience = self.settings.early_stopping
        return len(self.history) >= self.settings.epochs or bool(
            patience and fn.schedules.stalled(self.history, patience)
        )

    @property
    def metrics(self) -> dict[str, Any]:
        """What `metrics.json` holds."""
        figures = {"test_accuracy": self.test_accuracy, "steps": self.steps, "finished": self.finished}
        return figures | {"shards": self.shards, "history": [epoch._asdict() for epoch in self.history]}

    def __repr__(self) -> str:
        return f"Run(path={str(self.path)!r}, steps={self.steps}, test_accuracy={self.test_accuracy})"


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksum(record: dict[str, Any]) -> str:
    return _sha256(json.dumps({name: value for name, value in record.items() if name != "checksum"}).encode())


def _serialized(tree: Tree) -> bytes:
    """safetensors saves wrong values for anything but C order."""
    return safetensors.numpy.save({path: np.asarray(array, order="C") for path, array in leaves(tree).items()})


def _weights_on_disk(folder: Path) -> str | None:
    return _sha256((folder / WEIGHTS).read_bytes()) if (folder / WEIGHTS).exists() else None


def save(run: Run) -> None:
    """Writes a checkpoint. The caller holds the folder's lock."""
    state = run.progress.state
    tensors, weights = _serialized({"params": state.params, "optimizer": state.opt_state}), _serialized(run.params)
    digests = {"state": _sha256(tensors), "weights": _sha256(weights), "earlier_weights": _weights_on_disk(run.path)}
    record = {
        "format": FORMAT,
        "versions": {
            "fnnet": fn.__version__,
            "numpy": np.__version__,
            "python": platform.python_version(),
            "blas": blas_kernel(),
        },
        "settings": asdict(run.settings),
        "own_optimizer": run.own_optimizer,
        "model": describe(run.model),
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
        stale.unlink()


def _state_file(folder: Path, record: dict[str, Any]) -> Path:
    return folder / f"state-{record['sha256']['state'][:12]}.safetensors"


def _record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    require(
        path.is_file(), f"{folder}: {f'not a run folder: it has no {RECORD}' if folder.exists() else 'no such folder'}"
    )
    try:
        record = json.loads(path.read_bytes())
        version = int(record["format"])
    except (ValueError, KeyError, TypeError):
        raise fn.InputError(f"{path}: the file is damaged: it is not a run's JSON") from None
    require(version <= FORMAT, f"{path}: its format {version} is newer than this fnnet's {FORMAT}; upgrade fnnet")
    require(
        record.get("checksum") == _checksum(record), f"{path}: the file is damaged or edited: its checksum is wrong"
    )
    return record


def _tensors(folder: Path, record: dict[str, Any]) -> dict[str, Any]:
    path, digests = _state_file(folder, record), record["sha256"]
    require(path.is_file(), f"{path}: the file is missing")
    content = path.read_bytes()
    require(_sha256(content) == digests["state"], f"{path}: the file is damaged: its checksum is wrong")
    require(
        _weights_on_disk(folder) in (digests["weights"], digests["earlier_weights"], None),
        f"{folder / WEIGHTS}: the file is damaged: its checksum is wrong; delete it, and --resume writes it again",
    )
    return safetensors.numpy.load(content)


def _model(folder: Path, description: dict[str, Any], own: fn.Op | None) -> fn.Op:
    if own is None:
        kinds = ", ".join(custom_kinds(description))
        require(not kinds, f"{folder}: its model has ops of your own ({kinds}); in a script, pass it as model=")
        return rebuild(description)
    if describe(own) != description and description["kind"] == "chain":  # the settings put input layers before it
        inner, saved = layers_of(own), description["children"]
        before = list(saved)[: max(0, len(saved) - len(inner))]
        if all(name not in inner and not custom_kinds(saved[name]) for name in before):
            own = fn.chain(**{name: rebuild(saved[name]) for name in before}, **inner)
    require(
        json.dumps(describe(own)) == json.dumps(description), f"{folder}: it was trained with another model than this"
    )
    return own


def _state(folder: Path, record: dict[str, Any], model: fn.Op) -> fn.TrainState:
    """Each array gets back the memory order that `init` gives its parameter, which is the fast one."""
    tensors, templates = _tensors(folder, record), leaves(model.init(fn.key(0), record["data"]["input_shape"])[0])
    saved = {path.removeprefix("params."): a.shape for path, a in tensors.items() if path.startswith("params.")}
    require(saved == {path: a.shape for path, a in templates.items()}, f"{folder}: its weights do not fit this model")
    params = {path: ordered_like(template, tensors[f"params.{path}"]) for path, template in templates.items()}
    opt_state = {}
    for path in sorted(path.removeprefix("optimizer.") for path in tensors if path.startswith("optimizer.")):
        template, array = templates.get(path.partition(".")[2]), tensors[f"optimizer.{path}"]
        opt_state[path] = array if template is None else ordered_like(template, array)
    (seed, names), tally = record["position"]["key"], Tally(**record["position"]["tally"])
    return fn.TrainState(
        from_leaves(params), from_leaves(opt_state), fn.Key(seed, tuple(names)), record["steps"], tally
    )


@checked
def load_run(path: PathLike, model: fn.Op | None = None) -> Run:
    """Reads a run folder, and checks it. A model with ops of your own must be passed."""
    folder = Path(path)
    record = _record(folder)
    model, data = _model(folder, record["model"], model), record["data"]
    return Run(
        folder,
        model,
        Settings(**record["settings"]),
        fn.Progress(_state(folder, record, model), tuple(Epoch(**row) for row in record["history"])),
        tuple(data["input_shape"]),
        tuple(data["classes"]),
        data["glyph_style"] and Style(**data["glyph_style"]),
        data["origin"] and Origin.from_record(data["origin"]),
        data["fingerprint"],
        record["position"]["steps_per_epoch"],
        record["shards"],
        record["own_optimizer"],
        record["test_accuracy"],
    )


def as_run(run: Run | PathLike) -> Run:
    """A run, or the one in this folder."""
    return run if isinstance(run, Run) else load_run(run)
