"""Writing files: whole or not at all, and with users' text kept as text."""

import csv
import io
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any, TypeVar

from fnnet import InputError
from pipelines.text import printable

PathLike = str | os.PathLike[str]
LOCK, PARTIAL = ".lock", ".partial"
CLUTTER = (".DS_Store", "._*", "Thumbs.db", "desktop.ini", ".directory", ".gitkeep", ".gitignore", ".ipynb_checkpoints")
ATTEMPTS, PAUSE = 100 if os.name == "nt" else 1, 0.05
T = TypeVar("T")


def _patiently(action: Callable[[], T]) -> T:
    """Windows refuses to replace a file while it is read, and to read it while it is replaced. Both soon pass."""
    for _ in range(ATTEMPTS - 1):
        with suppress(PermissionError):
            return action()
        time.sleep(PAUSE)
    return action()


def read(path: Path) -> bytes:
    """The content of a file that another process may be replacing."""
    return _patiently(path.read_bytes)


def write_atomically(path: Path, content: bytes) -> None:
    """After a kill, a power cut or a full disk, `path` holds either its old content or the new."""
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _patiently(lambda: partial.replace(path))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)
    _sync(path.parent)


def _sync(folder: Path) -> None:
    """A file's new name is safe once its folder is on the disk. Windows and some network disks cannot be asked."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_json(path: Path, value: Any) -> None:
    """Indented, and strict: no NaN."""
    write_atomically(path, (json.dumps(value, indent=1, allow_nan=False) + "\n").encode())


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """UTF-8. A file with more than ASCII in it starts with the byte order mark, without which Excel misreads it."""
    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows(map(_as_cell, row) for row in chain([header], rows))
    text = lines.getvalue()
    write_atomically(path, text.encode("ascii" if text.isascii() else "utf-8-sig"))


def _as_cell(value: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(tuple("=+-@")) + printable(value)


def contents(folder: Path) -> list[str]:
    """The names in a folder, but for the files that file managers and editors leave everywhere."""
    return [path.name for path in folder.glob("*") if not any(map(path.match, CLUTTER))]


def new_folder(parent: Path, stem: str) -> Path:
    """Makes the first of stem-1, stem-2, ... that does not exist."""
    parent.mkdir(exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            (folder := parent / f"{stem}-{number}").mkdir()
            break
    return folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other processes from writing the folder. The system frees the lock when its holder dies."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder}: another process is writing it") from None
    with lock:
        yield
