"""Writing files: whole or not at all, and with users' text kept as text."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fnnet import InputError

PathLike = str | os.PathLike[str]
LOCK, PARTIAL = ".lock", ".partial"


def write_atomically(path: Path, content: bytes) -> None:
    """After a kill or a full disk, `path` holds either its old content or the new."""
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    """Indented, and strict: no NaN."""
    write_atomically(path, (json.dumps(value, indent=1, allow_nan=False) + "\n").encode())


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    text = io.StringIO()
    for row in (header, *rows):
        cells = (
            f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell for cell in row
        )
        csv.writer(text, lineterminator="\n").writerow(cells)
    write_atomically(path, text.getvalue().encode(errors="replace"))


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
