"""Messages in the caller's own terms: `--batch-size 64` on the command line, and `batch_size=64` in a script.

Every message is written once, with flags. It passes through `worded` on its way to the user: errors as they leave a
public function, and notes as they are made or shown.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, get_args

P = ParamSpec("P")
R = TypeVar("R")

# A flag, the word before it if that offers it, and what may be its value. Whole commands and quoted values are kept.
FLAG = re.compile(
    r"""(?P<kept>\bfnnet\ [a-z]+(?:\ --[a-z-]+)+ | ="[^"]*")
    | (?P<offer>\b(?:with|pass)\ )? (?<![^\s(])--(?P<off>no-)?(?P<name>[a-z]+(?:-[a-z]+)*)(?=[\s=,;:)]|\.?$|\.\ )
      (?P<rest>[ =](?P<value>"[^"]*"|(?!\(?--)\S+?(?=[,;:.)]?(?:\s|$))))?""",
    re.VERBOSE,
)
KEYWORDS = {"from": "start"}
PATHS = {"out", "start", "resume", "kaggle", "save_inputs", "scheduler"}  # a message only repeats the user's own
SWITCHES = {"resume", "report", "quick"}
PROSE = re.compile("and|or|if|to|from|with|is|are|does|must|cannot|can|needs|only|names|goes|writes|folder|applies")
NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")

_commands: list[None] = []  # an entry for each command that is running


@contextmanager
def command_line() -> Iterator[None]:
    """Inside, the caller is the command line, on every thread."""
    _commands.append(None)
    try:
        yield
    finally:
        _commands.pop()


def is_command_line() -> bool:
    return bool(_commands)


def worded(message: str) -> str:
    """The message, with a script's keywords in place of its flags unless the caller is the command line."""
    return message if is_command_line() else FLAG.sub(_as_keyword, message)


@cache
def _settings() -> dict[str, tuple[Any, Any]]:
    """Each setting's type and choices."""
    from pipelines.settings.whole import GROUPS

    every = (setting for group in GROUPS.values() for setting in fields(group))
    return {one.name: (next(iter(get_args(one.type)), one.type), one.metadata.get("choices")) for one in every}


def _as_keyword(found: re.Match) -> str:
    if found["kept"]:
        return found[0]
    name, value, rest = found["name"].replace("-", "_"), found["value"] or "", found["rest"] or ""
    name = KEYWORDS.get(name, name)
    kind, choices = _settings().get(name, (str if name == "data" else None, ()))
    start, is_prose = f"{found['offer'] or ''}{name}=", not value or PROSE.fullmatch(value)
    if found["off"] or (found["offer"] and (kind is bool or name in SWITCHES)):
        return f"{start}{not found['off']}{rest}"
    if not is_prose and (name in PATHS or value[0] == '"' or (kind is not str and NUMBER.fullmatch(value))):
        return start + value
    if not is_prose and (value in choices if choices else kind is str):
        return start + json.dumps(value, ensure_ascii=False)
    return start + (value if kind is bool and value in ("True", "False") else rest)


def in_callers_terms(function: Callable[P, R]) -> Callable[P, R]:
    """The function, with its errors `worded`."""
    from fnnet import DivergedError, InputError

    @wraps(function)
    def public(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except (InputError, DivergedError) as error:
            error.args = tuple(worded(part) if isinstance(part, str) else part for part in error.args)
            raise

    return public
