"""Keeps track of what is left out while data is read, and stops where that would be a guess."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from fnnet import InputError
from pipelines.data.names import counted, listed
from pipelines.data.reading import Reading
from pipelines.terms import worded

if TYPE_CHECKING:  # the embedded MNIST is read without the libraries for archives
    from pipelines.data.sources import Entry


@dataclass
class Account:
    """The user's choices, and the notes for the user.

    The data of a run of format 1 is read without `is_strict`: each doubt is then settled as it was for that run,
    and the files, parts and pixels are those that it had.
    """

    reading: Reading = field(default_factory=Reading)
    is_strict: bool = True
    notes: list[str] = field(default_factory=list)
    deep_range: tuple[float, float] | None = None  # black and white, once found for pictures of over 8 bits

    def doubt(self, message: str) -> None:
        """Stops, because two readings fit. The message names the flag that settles it."""
        if self.is_strict:
            raise InputError(message)

    def note(self, text: str) -> None:
        """Tells the user something, once."""
        if (text := worded(text)) not in self.notes:
            self.notes.append(text)

    def leave_out(self, files: Sequence["Entry"], why: str) -> None:
        """Notes files that are not read."""
        if files:
            self.note(f"left out {counted(len(files), 'file')} ({why}): {some(files)}")

    @property
    def patterns(self) -> list[list[str]]:
        """The steps of each pattern in `--skip`."""
        patterns = (self.reading.skip or "").replace("\\", "/").split(",")
        return [pattern.strip().rstrip("/").split("/") for pattern in patterns if pattern.strip()]

    def skips(self, *route: str) -> bool:
        """Whether `--skip` names this file or column, or a folder above it."""
        return any(_matches(route, pattern) for pattern in self.patterns)


def _matches(route: Sequence[str], pattern: list[str]) -> bool:
    """The pattern may begin at any depth, unless it begins with "./"."""
    starts, pattern = ([0], pattern[1:]) if pattern[0] == "." else (list(range(len(route))), pattern)
    return any(
        all(step == wanted or fnmatchcase(step, wanted) for step, wanted in zip(route[start:], pattern, strict=False))
        for start in starts
        if start + len(pattern) <= len(route)
    )


def is_real_share(count: int, total: int) -> bool:
    """Whether so many of `total` are more than a few strays."""
    return count > max(3, total / 20) or count > max(1, total / 4)


def some(files: Sequence["Entry"], most: int = 3) -> str:
    """The names of the first files."""
    return listed(("/".join(file.route) for file in files), most)
