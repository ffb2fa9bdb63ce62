"""The command that shows how data is read."""

from argparse import SUPPRESS
from dataclasses import fields
from typing import Any, get_args

import numpy as np

import pipelines
from pipelines.data.reading import Reading


def data(path: str | None = None, sheet: str | None = None, **options: Any) -> None:
    """Show how a data set is read, without training."""
    from pipelines.data.sheet import refuse_to_replace, write_sheet
    from pipelines.text import table

    if sheet:
        refuse_to_replace(sheet)
    loaded = pipelines.load_data(path, **options)
    counts = [np.bincount(part.labels, minlength=len(loaded.classes)).tolist() for part in loaded.parts.values()]
    print(loaded, table(("class", *loaded.parts), zip(loaded.classes, *counts, strict=True)), sep="\n\n")
    if sheet:
        write_sheet(loaded, sheet)
        print(f"\nsample images: {sheet}")


def add_command(subparsers: Any) -> None:
    """Adds `fnnet data`, with a flag for each field of `Reading`."""
    command = subparsers.add_parser("data", help=data.__doc__, description=data.__doc__, argument_default=SUPPRESS)
    command.set_defaults(command=data)
    command.add_argument("path", nargs="?", metavar="PATH", help="a file, a folder, an archive or a data set's name")
    command.add_argument("--sheet", metavar="FILE.png", help="draw sample images of each class and part")
    command.add_argument("--split-seed", dest="seed", type=int, metavar="N", help="seeds the parts that are drawn")
    for choice in fields(Reading):
        command.add_argument("--" + choice.name.replace("_", "-"), type=get_args(choice.type)[0], **choice.metadata)
