"""A study's saved trials. Each file is named by a hash of all that decides its result, and is never removed."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.numpy

import fnnet as fn
from fnnet.trees import leaves
from pipelines import behaviour
from pipelines.data.load import Data, fingerprint
from pipelines.files import write_atomically
from pipelines.studies.trials import Trial

TRIALS, BEHAVIOURS = "trials", "behaviours"


def data_facts(data: Data) -> list[str]:
    """What a trial's result depends on of the data."""
    return [fingerprint(data.train), fingerprint(data.validation)]


def file_of(folder: Path, arm: str, trial: Trial, data: list[str]) -> Path:
    """Where the trial's result is, or will be. Two arms never share a result, however alike they seem."""
    sizes = [trial.images, trial.points]
    facts = [fn.__version__, data, arm, trial.settings.by_name(), sizes, trial.facts, _name_of(folder, trial)]
    return folder / TRIALS / f"{_hash(json.dumps(facts).encode())}.json"


def saved(path: Path) -> dict[str, Any] | None:
    """A trial's result, unless its file is missing or damaged."""
    with suppress(FileNotFoundError, ValueError):
        return dict(json.loads(path.read_bytes()))
    return None


def _name_of(folder: Path, trial: Trial) -> str:
    """The name of the stored behaviour that the trial's agrees with. A new one is stored."""
    present = leaves(trial.behaviour)
    for path in sorted((folder / BEHAVIOURS).glob("*.safetensors")):
        content = path.read_bytes()
        if _hash(content) == path.stem and behaviour.agree(safetensors.numpy.load(content), present):
            return path.stem
    content = safetensors.numpy.save(present)
    (folder / BEHAVIOURS).mkdir(exist_ok=True)
    write_atomically(folder / BEHAVIOURS / f"{_hash(content)}.safetensors", content)
    return _hash(content)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
