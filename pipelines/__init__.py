"""Everything that touches the world, composed from `fnnet`. Each name is imported when it is first used."""

from importlib import import_module
from types import FunctionType
from typing import Any

from pipelines import terms

_HOMES = {
    "data.load": ("Data", "load_data"),
    "settings.whole": ("Settings",),
    "training": ("train",),
    "runs.run": ("Run",),
    "runs.folder": ("load_run",),
    "runs.summary": ("summary",),
    "inference.scoring": ("evaluate",),
    "inference.predicting": ("predict",),
    "inference.onnx_export": ("export",),
    "params_file": ("save_params", "load_params"),
    "published": ("PUBLISHED", "pretrained"),
    "reports.run": ("report",),
    "studies.design": ("Arm", "Condition", "Study"),
    "studies.running": ("study",),
    "benchmarks.compare": ("bench",),
    "benchmarks.layers": ("time_layers",),
}
__all__ = [name for names in _HOMES.values() for name in names] + ["figures"]


def __getattr__(name: str) -> Any:
    if name == "figures":
        return import_module(f"{__name__}.figures")
    for home, names in _HOMES.items():
        if name in names:
            value = getattr(import_module(f"{__name__}.{home}"), name)
            if isinstance(value, FunctionType):
                value = terms.in_callers_terms(value)
                value.__module__ = __name__  # where pickle looks for it
            return globals().setdefault(name, value)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
