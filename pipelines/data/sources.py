"""The files behind a path, whether it is a file, a folder or a zip, and the limit on their size."""

import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from fnnet import InputError

LIMIT = 4 << 30  # unpacked bytes
MOST_FILES = 2_000_000
PARTS = {
    "train": "train", "training": "train",
    "val": "validation", "valid": "validation", "validation": "validation", "dev": "validation",
    "test": "test", "testing": "test", "t10k": "test",
}  # fmt: skip


class Entry(NamedTuple):
    """A file. `name` is relative to the path that the user gave, and `label` is what messages call it."""

    name: PurePosixPath
    label: str
    size: int
    raw: Callable[[], IO[bytes]]

    @property
    def suffix(self) -> str:
        """In lower case, and without any .gz."""
        return PurePosixPath(self.name.name.lower().removesuffix(".gz")).suffix

    @contextmanager
    def open(self) -> Iterator[Any]:
        """The content, unpacked if it is gzip whatever its name. Errors inside the block are blamed on this file."""
        with blame(self.label), self.raw() as stream:
            start = stream.read(64)
            stream.seek(0)
            if start.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
                raise InputError("it is a web page, not data; the download failed")
            yield gzip.GzipFile(fileobj=stream) if start.startswith(b"\x1f\x8b") else stream


@contextmanager
def blame(label: str) -> Iterator[None]:
    """Turns what goes wrong in reading a file into one line that names it."""
    try:
        yield
    except EOFError:
        raise InputError(f"{label}: the file is cut off") from None
    except (zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(f"{label}: the archive is damaged or cut off ({error})") from None
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(cause if cause.startswith(label) else f"{label}: {cause}") from None


def within_limit(size: int) -> None:
    """Refuses data that would take more than `LIMIT` bytes."""
    if size > LIMIT:
        raise InputError(f"it would unpack to {size / 2**30:,.1f} GiB, and the limit is {LIMIT >> 30} GiB")


def unpacked_size(entry: Entry) -> int:
    """Counts without keeping anything, and gives up early on what unpacks as no real data does."""
    with entry.open() as stream:
        size = 0 if isinstance(stream, gzip.GzipFile) else entry.size
        while isinstance(stream, gzip.GzipFile) and (chunk := stream.read(1 << 22)):
            size += len(chunk)
            within_limit(size)
            if size > max(1 << 28, 100 * entry.size):
                raise InputError("it unpacks to over 256 MiB and over 100 times its size, which is past the limit")
        return size


def words(name: str) -> list[str]:
    """The words of a file or array name, in lower case."""
    return re.findall(r"t10k|[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def part_of(name: str) -> str:
    """ "train", "validation" or "test", as the last such word in the name says; else "all"."""
    return next((PARTS[word] for word in reversed(words(name)) if word in PARTS), "all")


def file_entry(path: Path, name: str | None = None) -> Entry:
    """A file on disk."""
    size = path.stat().st_size if path.exists() else 0
    return Entry(PurePosixPath(name or path.name), str(path), size, lambda: path.open("rb"))


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _in_folder(root: Path) -> Iterator[Entry]:
    seen = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        seen.add(os.path.realpath(folder))
        folders[:] = [n for n in folders if not _is_clutter(n) and os.path.realpath(Path(folder, n)) not in seen]
        inside = Path(folder).relative_to(root).as_posix()
        yield from (file_entry(Path(folder, name), f"{inside}/{name}") for name in files if not _is_clutter(name))


def _in_zip(path: Path, archive: zipfile.ZipFile) -> Iterator[Entry]:
    within_limit(sum(info.file_size for info in archive.infolist()))
    for info in archive.infolist():
        name = PurePosixPath(info.filename.replace("\\", "/"))
        if not info.is_dir() and not any(map(_is_clutter, name.parts)):
            yield Entry(name, f"{path}/{name}", info.file_size, partial(archive.open, info))


@contextmanager
def entries(path: Path) -> Iterator[list[Entry]]:
    """The files behind `path`, sorted by name, without hidden ones."""
    with ExitStack() as stack, blame(str(path)):
        if not path.exists():
            raise InputError("no such file or folder")
        if path.is_dir():
            listing = _in_folder(path)
        elif path.suffix.lower() == ".zip":
            with file_entry(path).open():
                listing = _in_zip(path, stack.enter_context(zipfile.ZipFile(path)))
        else:
            listing = iter([file_entry(path)])
        found = list(islice(listing, MOST_FILES + 1))
        if len(found) > MOST_FILES:
            raise InputError(f"it holds more than the limit of {MOST_FILES:,} files")
        yield sorted(found, key=lambda entry: entry.name.parts)
