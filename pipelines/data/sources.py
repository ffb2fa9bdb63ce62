"""The files behind a path, whether it is a file, a folder or an archive, and the limits on their size."""

import gzip
import io
import lzma
import os
import posixpath
import re
import tarfile
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

from fnnet import InputError
from fnnet.core.checks import require
from pipelines.text import printable

LIMIT = 4 << 30  # unpacked bytes
MOST_FILES = 2_000_000
ARCHIVE = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
CLUTTER = {"__MACOSX", "lost+found", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "@Recycle", "#recycle"}
SAVED_NAME = re.compile(r"\d+-.*\.png")
SAVED_INPUT = "fnnet predict"  # the software that the pictures of --save-inputs name
Route = tuple[str, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    """A file. `route` leads to it from the path that the user gave, and `label` is what messages call it."""

    route: Route
    label: str
    size: int
    raw: Callable[[], IO[Any]]
    is_packed: bool = False

    @property
    def name(self) -> PurePosixPath:
        """The route as a relative path."""
        return PurePosixPath(*self.route)

    @property
    def suffix(self) -> str:
        """In lower case, and without any .gz."""
        _, dot, end = self.route[-1].lower().removesuffix(".gz").rpartition(".")
        return dot and dot + end

    @contextmanager
    def open(self) -> Iterator[Any]:
        """The content, unpacked if it is gzip whatever its name. Errors inside the block are blamed on this file."""
        with blame(self.label), self.raw() as stream:
            start = stream.read(64)
            stream.seek(0)
            if start.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
                raise InputError("it is a web page, not data; the download failed")
            if start.startswith(b"version https://git-lfs"):
                raise InputError("it only points to the data; fetch the data with: git lfs pull")
            yield gzip.GzipFile(fileobj=stream) if start.startswith(b"\x1f\x8b") else stream


@contextmanager
def blame(label: str) -> Iterator[None]:
    """Turns what goes wrong in reading a file into one line that names it."""
    try:
        yield
    except EOFError:
        raise InputError(printable(f"{label}: the file is cut off")) from None
    except (zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile, tarfile.TarError) as error:
        raise InputError(printable(f"{label}: the archive is damaged or cut off ({error})")) from None
    except (OSError, ValueError, RuntimeError) as error:
        cause, label = printable(getattr(error, "strerror", None) or str(error).strip()), printable(label)
        raise InputError(
            cause if cause.startswith((f"{label}:", f"{label}/", f"{label}\\")) else f"{label}: {cause}"
        ) from None


def within_limit(size: int) -> None:
    """Refuses data that would take more than `LIMIT` bytes."""
    if size > LIMIT:
        raise InputError(f"it would unpack to {size / 2**30:,.1f} GiB, and the limit is {LIMIT >> 30} GiB")


def _chunks(stream: Any, packed: Any) -> Iterator[bytes]:
    """The content of `stream`, which unpacks `packed`. This gives up early on what unpacks as no real data does."""
    size = 0
    while chunk := stream.read(1 << 22):
        within_limit(size := size + len(chunk))
        if size > max(1 << 28, 100 * packed.tell()):
            raise InputError("it unpacks to over 256 MiB and over 100 times its size, which is past the limit")
        yield chunk


def unpacked_size(entry: Entry) -> int:
    """Counts the bytes without keeping them."""
    with entry.open() as stream:
        return sum(map(len, _chunks(stream, stream.fileobj))) if isinstance(stream, gzip.GzipFile) else entry.size


def file_entry(path: Path) -> Entry:
    """A file on disk."""
    return Entry((path.name,), str(path), path.stat().st_size, partial(open, path, "rb"))


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in CLUTTER


def _in_folder(folder: str, route: Route, above: frozenset[str]) -> Iterator[Entry]:
    """Links are followed, except those that lead back to a folder above them."""
    if (real := os.path.realpath(folder)) in above:
        return
    with blame(folder), os.scandir(folder) as listing:
        children = [child for child in listing if not _is_clutter(child.name)]
    for child in children:
        if child.is_dir():
            yield from _in_folder(child.path, (*route, child.name), above | {real})
        elif child.is_file() or child.is_symlink():
            size = child.stat().st_size if child.is_file() else 0
            yield Entry((*route, child.name), child.path, size, partial(open, child.path, "rb"))


def _in_zip(stream: Any) -> Iterator[tuple[str, int, Callable[[], IO[Any]]]]:
    archive = zipfile.ZipFile(stream)
    for info in archive.infolist():
        if not info.filename.endswith(("/", "\\")):
            yield info.filename, info.file_size, partial(archive.open, info)


def _in_tar(stream: Any) -> Iterator[tuple[str, int, Callable[[], IO[Any]]]]:
    """The members of a plain tar. A link stands for the member that it points to, and never for a file outside."""
    archive, lock, files, links = tarfile.TarFile(fileobj=stream), threading.Lock(), {}, []

    def content(info: tarfile.TarInfo | None) -> Any:
        if info is None:
            raise InputError("it is a link to a file that the archive does not hold")
        if info.size > 1 << 27 or info.issparse():  # too large for a picture, so only one thread reads it
            return archive.extractfile(info)
        with lock:
            stream.seek(info.offset_data)
            return io.BytesIO(stream.read(info.size))

    for info in islice(archive, MOST_FILES + 1):
        if info.isfile():
            files[posixpath.normpath(info.name)] = info
        elif info.issym() or info.islnk():
            links.append(info)
    _few_enough(len(archive.members))  # type: ignore[attr-defined]
    stream.seek(archive.offset)
    if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile takes a bad header for the end
        raise tarfile.ReadError("it has no proper end")
    yield from ((name, info.size, partial(content, info)) for name, info in files.items())
    for link in links:
        target = files.get(
            posixpath.normpath(posixpath.join(posixpath.dirname(link.name) * link.issym(), link.linkname))
        )
        yield link.name, target.size if target else 0, partial(content, target)


def _seekable_tar(stream: Any, size: int, stack: ExitStack) -> Any:
    """A compressed tar is unpacked once, into a temporary file, because its members are read in any order."""
    import bz2

    start = stream.read(6)
    stream.seek(0)
    unpackers: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
    for unpacker in (unpacker for magic, unpacker in unpackers.items() if start.startswith(magic)):
        within_limit(size)
        chunks, stream = _chunks(unpacker(stream), stream), stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        stream.write(first := next(chunks, b""))
        with suppress(tarfile.TarError):  # the first headers may already show that it is too large
            for info in tarfile.TarFile(fileobj=io.BytesIO(first)):
                within_limit(info.offset_data + info.size * (not info.issparse()))
        stream.writelines(chunks)
        stream.seek(0)
    return stream


def members(archive: Entry, stack: ExitStack, route: Route = ()) -> Iterator[Entry]:
    """The files in a zip or tar archive, below `route`. They can be read until `stack` closes."""
    with archive.open():
        stream = stack.enter_context(archive.raw())
        found = _in_zip(stream) if archive.suffix == ".zip" else _in_tar(_seekable_tar(stream, archive.size, stack))
        for name, size, raw in found:
            inside = [step for step in name.replace("\\", "/").split("/") if step not in ("", ".", "..")]
            if inside and not any(map(_is_clutter, inside)):
                yield Entry((*route, *inside), f"{archive.label}/{'/'.join(inside)}", size, raw, True)


def _few_enough(count: int) -> None:
    require(count <= MOST_FILES, f"it holds more than the limit of {MOST_FILES:,} files")


def in_order(listing: Iterable[Entry]) -> list[Entry]:
    """Sorted by name, and without the folders of runs, studies and saved inputs, which are never data."""
    files = list(islice(listing, MOST_FILES + 1))
    _few_enough(len(files))
    records = {file.route[:-1] for file in files if file.route[-1] == "run.json"}
    weights = {file.route[:-1] for file in files if file.route[-1].endswith(".safetensors")}
    trials = (file.route for file in files if file.route[-2:-1] == ("trials",))
    studies = {route[:-2] for route in trials if re.fullmatch(r"[0-9a-f]{16,}\.json", route[-1])}
    if ours := records & weights | studies:
        files = [file for file in files if not any(file.route[:depth] in ours for depth in range(len(file.route)))]
    numbered = [file for file in files if len(file.route) > 1 and SAVED_NAME.fullmatch(file.route[-1])]
    one_of_each = {file.route[:-1]: file for file in numbered}
    suspects = {folder for folder, file in one_of_each.items() if is_drawn_by(SAVED_INPUT, file)}
    saved = {file for file in numbered if file.route[:-1] in suspects and is_drawn_by(SAVED_INPUT, file)}
    return sorted((file for file in files if file not in saved), key=lambda file: file.route)


def is_drawn_by(software: str, file: Entry) -> bool:
    """Whether a file is a PNG that names this software."""
    with suppress(InputError), file.open() as stream:
        return f"Software\0{software}".encode() in stream.read(200)
    return False


@contextmanager
def entries(path: Path) -> Iterator[list[Entry]]:
    """The files behind `path`, sorted by name, without hidden ones."""
    with ExitStack() as stack, blame(str(path)):
        require(path.exists(), "no such file or folder")
        if path.is_dir():
            yield in_order(_in_folder(str(path), (), frozenset()))
        else:
            yield in_order(members(file_entry(path), stack) if ARCHIVE.search(path.name) else [file_entry(path)])
