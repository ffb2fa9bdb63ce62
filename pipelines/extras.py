"""Optional dependencies."""

from importlib import import_module
from types import ModuleType

from fnnet import InputError


def need(module: str, extra: str) -> ModuleType:
    """Imports a module that comes with an extra, or says how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"this needs {error.name}; {how_to_install(extra)}") from None


def how_to_install(extra: str) -> str:
    """The advice for a missing extra."""
    return f'in the folder of fnnet\'s source, run: pip install ".[{extra}]"'
