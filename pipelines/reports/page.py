"""The HTML page. All text is escaped, and figures are embedded."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from pipelines.figures.canvas import drawing as drawing
from pipelines.files import write_atomically
from pipelines.text import printable

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
h2 { margin-top: 2rem } img { max-width: 100%; height: auto } div { overflow-x: auto }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #ddd; white-space: nowrap }
th:first-child, td:first-child { text-align: left }
"""


def text(tag: str, content: Any) -> str:
    """An element that holds text."""
    return f"<{tag}>{escape(printable(str(content)))}</{tag}>"


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """A table of text."""
    lines = ["".join(text("th", cell) for cell in header), *("".join(text("td", cell) for cell in row) for row in rows)]
    return "<div><table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table></div>"


def picture(figure: Figure, path: Path, description: str) -> str:
    """Saves the figure as PNG, and embeds it."""
    png = io.BytesIO()
    figure.savefig(png, format="png")
    write_atomically(path, png.getvalue())
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'


def write_page(path: Path, title: str, elements: Iterable[str]) -> None:
    """A page of elements from the functions above."""
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    head += f"{text('title', title)}<style>{STYLE}</style>"
    body = "\n".join([text("h1", title), *elements])
    write_atomically(
        path, f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'.encode()
    )
