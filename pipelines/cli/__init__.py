"""The command line: it parses flags, makes one call into `pipelines`, and prints the result."""

import io
import os
import sys
from collections.abc import Sequence

from fnnet import DivergedError, InputError
from pipelines.cli.parser import parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = vars(parser().parse_args(arguments))
    try:
        return int(options.pop("command")(**options) or 0)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (InputError, DivergedError, OSError, MemoryError) as error:
        is_about_file = isinstance(error, OSError) and error.filename
        print("fnnet: error:", f"{error.filename}: {error.strerror}" if is_about_file else error, file=sys.stderr)  # type: ignore[union-attr]
        return 1
    except KeyboardInterrupt as stop:
        print(f"fnnet: stopped{f': {stop}' if str(stop) else ''}", file=sys.stderr)
        return 128 + int(getattr(stop, "number", 2))
