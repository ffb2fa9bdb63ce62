"""What the groups of settings have in common: a field carries its help and its limits, and is checked against them."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from typeguard import TypeCheckError, check_type

from fnnet import InputError
from fnnet.core.checks import as_python, require

CUSTOM = "custom"  # stands in the settings for an object that a script passed in place of a name


class Bounds(NamedTuple):
    """A value must be at least `low` and below `high`."""

    low: float
    high: float
    words: str


POSITIVE = Bounds(1e-300, math.inf, "above 0")
COUNT = Bounds(0, math.inf, "0 or more")
SHARE = Bounds(0, 1, "at least 0 and below 1")


def setting(default: Any, help: str, bounds: Bounds | None = None, *, choices: Collection[str] = ()) -> Any:
    """A field of a group. `CUSTOM` is among its choices if a script may pass an object for it."""
    return field(default=default, metadata={"help": help, "bounds": bounds, "choices": choices})


def flag(name: str) -> str:
    """A setting's name on the command line."""
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Group:
    """Settings that belong together. None leaves a choice to the model, the optimizer or the data."""

    def __post_init__(self) -> None:
        for own in fields(self):
            value, name = as_python(getattr(self, own.name)), flag(own.name)
            try:
                vars(self)[own.name] = check_type(value, own.type)
            except TypeCheckError as error:
                raise InputError(f"{name} cannot be {value!r}: {error}") from None
            if value is not None and (bounds := own.metadata["bounds"]):
                require(bounds.low <= value < bounds.high, f"{name} must be {bounds.words}, got {value}")
            if value is not None and (choices := own.metadata["choices"]):
                require(value in choices, f"{name} cannot be {value!r}; choose from {', '.join(choices)}")

    def unused(self) -> dict[str, str]:
        """The settings that the others leave without effect, each with the choice that does so."""
        return {}
