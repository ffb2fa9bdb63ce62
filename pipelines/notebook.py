"""Lines and tables that read well both in a terminal and in a notebook."""

from typing import Any

from fnnet.display import Table, element
from pipelines.text import printable


class Shown(str):
    """Text that a notebook shows as its tables."""

    html: str

    def _repr_html_(self) -> str:
        return self.html

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(self)


def shown(*blocks: str | Table) -> Shown:
    """Lines and tables, one below the other."""
    clean = [printable(block) if isinstance(block, str) else _printable(block) for block in blocks]
    text = Shown("\n".join(block if isinstance(block, str) else block.text() for block in clean))
    text.html = "".join(element("p", block) if isinstance(block, str) else block.html() for block in clean)
    return text


def _printable(table: Table) -> Table:
    header, *rows = ([c if type(c) is int else printable(str(c)) for c in row] for row in (table.header, *table.rows))
    return Table(header, rows, table.left)
