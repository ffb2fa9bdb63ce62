"""The command line: it parses flags, makes one call into `pipelines`, and prints the result."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from pipelines.cli.parser import parser
from pipelines.data import packed_mnist
from pipelines.terms import command_line
from pipelines.text import printable


@command_line()
def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = sys.argv[1:] if arguments is None else list(arguments)
    if words[:1] == ["train"] and not any(word.startswith(("--data", "--resume", "--help", "-h")) for word in words):
        packed_mnist.begin()
    options = vars(parser().parse_args(words))
    from fnnet import DivergedError, InputError  # --help does not wait for NumPy

    try:
        status = int(options.pop("command")(**options) or 0)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the work is done, and the reader of its result, such as `head`, has had enough
        return 0
    except (InputError, DivergedError, OSError, MemoryError) as error:
        _complain(f"error: {_cause(error)}")
        return 1
    except KeyboardInterrupt as stop:
        _complain(f"stopped: {stop}" if str(stop) else "stopped")
        return 128 + int(getattr(stop, "number", 2))
    finally:
        _drop_what_nobody_reads()


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; try fewer images, or a smaller --batch-size or --image-size"
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)


def _complain(message: str) -> None:
    with suppress(OSError):
        print("fnnet:", printable(message), file=sys.stderr)


def _drop_what_nobody_reads() -> None:
    """Python would otherwise try to write it again as it exits, and change the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
