"""The command that shows how data is read."""

from argparse import SUPPRESS
from typing import Any

import pipelines


def data(path: str | None = None, sheet: str | None = None, **options: Any) -> None:
    """Show how a data set is read, without training."""
    from pipelines.data.sheet import refuse_to_replace, write_sheet
    from pipelines.text import table

    if sheet:
        refuse_to_replace(sheet)
    loaded = pipelines.load_data(path, **options)
    print(loaded, table(*loaded.counts()), sep="\n\n")
    if sheet:
        write_sheet(loaded, sheet)
        print(f"\nsample images: {sheet}")


def add_command(subparsers: Any) -> Any:
    """Adds `fnnet data`, and returns its parser."""
    command = subparsers.add_parser("data", help=data.__doc__, description=data.__doc__, argument_default=SUPPRESS)
    command.set_defaults(command=data)
    command.add_argument("path", nargs="?", metavar="PATH", help="a file, a folder, an archive or a data set's name")
    command.add_argument("--sheet", metavar="FILE.png", help="draw sample images of each class and part")
    command.add_argument("--split-seed", dest="seed", type=int, metavar="N", help="seeds the parts that are drawn")
    return command
