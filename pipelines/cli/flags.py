"""Turns the fields of the settings into flags."""

from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Collection
from dataclasses import Field, fields
from typing import Any, get_args

from pipelines.settings.group import CUSTOM, flag
from pipelines.settings.whole import GROUPS

HEADINGS = {
    "course": "the run", "reading": "reading the data", "inputs": "augmentation and normalising",
    "network": "the network", "objective": "the loss", "update": "the optimizer", "rates": "the schedule",
}  # fmt: skip


def add_settings(command: ArgumentParser, names: Collection[str], without: str) -> None:
    """A flag for each of these settings and groups of settings, under its group's heading."""
    for title, group in GROUPS.items():
        if settings := [own for own in fields(group) if {title, own.name} & {*names} and own.name != without]:
            section = command.add_argument_group(HEADINGS[title])
            for setting in settings:
                default = f" (classic: {setting.default})" if setting.default else ""
                section.add_argument(flag(setting.name), help=setting.metadata["help"] + default, **_form(setting))


def _form(setting: Field) -> dict[str, Any]:
    kind: Any = next(iter(get_args(setting.type)), setting.type)
    if choices := setting.metadata.get("choices"):
        return {"choices": [choice for choice in choices if choice != CUSTOM]}
    if kind is bool:
        return {"action": BooleanOptionalAction}
    return {"type": kind, "metavar": setting.metadata.get("metavar") or {int: "N", float: "X", str: "NAME"}[kind]}
