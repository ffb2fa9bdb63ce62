"""Text for the terminal."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import Any

# Control characters, line separators, marks that reorder a line, and halves of surrogate pairs.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Users' text on one line: control characters and bytes that are not UTF-8 become escapes, such as `\\n`."""
    text = re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) - 0xDC00:02x}", text)
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def as_argument(path: PurePath) -> str:
    """A path for a command that the user may paste into a shell, which also must not take it for a flag."""
    text = os.path.join(os.curdir, path) if str(path).startswith("-") else str(path)  # noqa: PTH118
    if os.name == "nt":
        return text if re.fullmatch(r"[\w.:\\-]+", text) else f'"{text}"'
    return shlex.quote(text)


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]], left: int = 1) -> str:
    """Aligned columns: the first `left` to the left, and the others to the right."""
    from pipelines.notebook import Table, shown  # --help does not wait for NumPy

    return shown(Table(header, list(rows), left))
