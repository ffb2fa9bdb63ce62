"""Tables for the terminal."""

from collections.abc import Iterable, Sequence
from typing import Any


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]], left: int = 1) -> str:
    """Aligned columns: the first `left` to the left, and the others to the right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join((cell.ljust if i < left else cell.rjust)(widths[i]) for i, cell in enumerate(row)).rstrip()
        for row in cells
    )
