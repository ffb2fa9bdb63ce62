"""How values show: as text in a terminal, and as a table in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from html import escape
from textwrap import indent
from typing import Any, NamedTuple

import numpy as np


class Table(NamedTuple):
    """Rows under a header. The first `left` columns are aligned to the left, and the others to the right.

    >>> print(Table(("layer", "size"), [("conv", 160), ("fc", 7850)]).text())
    layer   size
    conv     160
    fc     7,850
    """

    header: Sequence[Any]
    rows: Sequence[Sequence[Any]]
    left: int = 1

    def _cells(self) -> list[list[str]]:
        rows = [self.header, *self.rows] if self.header else self.rows
        return [[f"{cell:,}" if type(cell) is int else str(cell) for cell in row] for row in rows]

    def text(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        aligned = (((c.ljust if i < self.left else c.rjust)(widths[i]) for i, c in enumerate(row)) for row in cells)
        return "\n".join("  ".join(row).rstrip() for row in aligned)

    def html(self) -> str:
        def line(tag: str, row: list[str]) -> str:
            sides = ("left" if column < self.left else "right" for column in range(len(row)))
            return f"<tr>{''.join(map(partial(element, tag), row, sides))}</tr>"

        cells = self._cells()
        head = f"<thead>{line('th', cells.pop(0))}</thead>" if self.header else ""
        return f"<table>{head}<tbody>{''.join(line('td', row) for row in cells)}</tbody></table>"


def element(tag: str, text: str, side: str = "left") -> str:
    """An HTML element in which any text stays text. The classes keep a notebook from reading $x$ as a formula."""
    look = f'class="tex2jax_ignore mathjax_ignore" style="text-align: {side}; white-space: pre-wrap"'
    return f"<{tag} {look}>{escape(text)}</{tag}>"


def as_call(name: str, lines: Iterable[str]) -> str:
    """`name(...)`, with these lines indented between the brackets."""
    return "\n".join([f"{name}(", *(indent(line, "    ") for line in lines), ")"])


def brief(value: Any) -> str:
    """A value in few words: an array by its dtype and shape, a function by its name, and a float to six digits.

    >>> brief((np.zeros((2, 3)), max, 1 / 3))
    '(float64 (2, 3), max, 0.333333)'
    """
    if isinstance(value, np.ndarray | np.generic):
        return f"{value.dtype} {value.shape}" if value.ndim else brief(value.item())
    if type(value) is tuple:
        return f"({', '.join(map(brief, value))}{',' * (len(value) == 1)})"
    if isinstance(value, partial):
        return f"partial({', '.join([*map(brief, (value.func, *value.args)), *keywords(value.keywords)])})"
    return f"{value:g}" if isinstance(value, float) else getattr(value, "__name__", None) or repr(value)


def keywords(values: Mapping[str, Any]) -> list[str]:
    """Each value as `name=value`."""
    return [f"{name}={brief(value)}" for name, value in values.items()]
