"""What all figures are drawn on."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Normalize
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator

import fnnet as fn
from fnnet.core.shapes import Array
from pipelines.text import printable

WIDTH, MARGIN, KEY = 9.6, 0.1, 1.0  # in inches: a sheet, its edge, and the room for a colour bar
LINE = 0.16  # the height of a line of text


@contextmanager
def drawing() -> Iterator[None]:
    """Inside, Matplotlib takes a name such as $x$ as text, and draws a box for a letter that its font lacks."""
    look: dict[Any, Any] = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(look), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class Figure(matplotlib.figure.Figure):
    """A figure that shows itself in a notebook. Pyplot does not hold it, so it shows once and needs no closing."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with drawing():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


def short(name: Any, most: int = 12) -> str:
    """A user's name, on one line of at most so many letters. Its end stays, since names often differ only there."""
    text = printable(str(name))
    return text if len(text) <= most else text[: most - most // 3 - 1] + "…" + text[-(most // 3) :]


def pictures(images: Array, like: Array | None = None) -> Array:
    """(N, C, H, W) images as (N, H, W, 3) colours. If they, or those of `like`, leave 0-1, they are scaled to fit."""
    values = fn.data.to_float(images)
    low, high = extremes(values if like is None else fn.data.to_float(like), 1.0)
    colours = values[:, :3] if values.shape[1] >= 3 else values[:, :1].repeat(3, axis=1)
    return np.nan_to_num((colours - low) / (high - low)).clip(0, 1).transpose(0, 2, 3, 1)


def extremes(values: Array, *more: float) -> tuple[float, float]:
    """The least and the greatest of the finite values, 0, and any more."""
    finite = np.r_[values[np.isfinite(values)], 0, *more]
    return float(finite.min()), float(finite.max())


def scale(values: Array) -> ScalarMappable:
    """Colours for these values: blue below zero and red above it, or from dark to bright if none is negative."""
    low, high = extremes(values)
    if low < 0:
        return ScalarMappable(Normalize(min(low, -high), max(-low, high)), "RdBu_r")
    return ScalarMappable(Normalize(0, high or 1), "viridis")


def _two_digits(value: float, _: Any) -> str:
    return format(float(f"{value:.2g}"), "g")


class Sheet:
    """Rows of small pictures, laid out from the top down. All lengths are in inches."""

    def __init__(self, has_bars: bool = True) -> None:
        self.figure, self.top, self.room = Figure(), MARGIN, WIDTH - MARGIN - KEY * has_bars
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self.axes.set_axis_off()

    def title(self, text: str) -> None:
        self.axes.text(MARGIN, self.top, text, va="top", size=9)
        self.top += 1.2 * LINE

    def tiles(
        self,
        tiles: Array,
        columns: int,
        colours: ScalarMappable | None = None,
        captions: Sequence[str] = (),
        *,
        label: str = "",
        height: float | None = None,
        fewest: int = 1,
    ) -> None:
        """Rows of (H, W, 3) pictures, or of (H, W) values in these colours, with their bar and its `label`.

        A picture keeps its proportions unless it is given a `height`. A row has room for the `fewest` columns.
        """
        pitch, start = self.room / max(columns, fewest), self.top
        gap, aspect = min(0.08, 0.1 * pitch), tiles.shape[1] / tiles.shape[2]
        width = (pitch - gap) * (1 if height else min(1, 1.5 / aspect))
        height = height or width * aspect
        step = height + gap + LINE * max((caption.count("\n") + 1 for caption in captions), default=0)
        style: dict[str, Any] = {"norm": colours.norm, "cmap": colours.cmap} if colours else {}
        for index, tile in enumerate(tiles):
            x, y = MARGIN + index % columns * pitch, start + index // columns * step
            self.axes.imshow(tile, extent=(x, x + width, y + height, y), aspect="auto", **style)
            self.axes.add_artist(Rectangle((x, y), width, height, fill=False, edgecolor="0.6", linewidth=0.5))
            if captions:
                self.axes.text(x + width / 2, y + height + 0.04, captions[index], ha="center", va="top", size=8)
        rows = -(-len(tiles) // columns)
        self.top += rows * step
        if colours:
            right = MARGIN + min(columns, len(tiles)) * pitch
            self._bar(colours, right, start, min(2.0, max(0.4, (rows - 1) * step + height)), label)
        if not np.isfinite(tiles).all():
            self.title("The blank values above are NaN or infinite.")
        self.top += MARGIN / 2

    def _bar(self, colours: ScalarMappable, left: float, top: float, length: float, label: str) -> None:
        place = self.axes.inset_axes((left + 0.05, top, 0.1, length), transform=self.axes.transData)
        ends: Any = colours.get_clim()
        ticks = sorted({*ends, 0}) if length < 1 else MaxNLocator(4, steps=[1, 2, 5])
        bar = Colorbar(place, colours, ticks=ticks, format=FuncFormatter(_two_digits))
        bar.set_label(label, size=8)
        place.tick_params(labelsize=8)
        self.top = max(self.top, top + length)

    def legend(self, colours: Mapping[str, Any]) -> None:
        """A patch of each colour, with its meaning."""
        patches = [Patch(facecolor=colour, edgecolor="grey", label=name) for name, colour in colours.items()]
        corner, columns = (MARGIN, self.top), 5
        self.axes.legend(
            handles=patches, ncols=columns, loc="upper left", bbox_to_anchor=corner, bbox_transform=self.axes.transData,
            frameon=False, fontsize=8, borderaxespad=0, borderpad=0,
        )  # fmt: skip
        self.top += 1.1 * LINE * -(-len(patches) // columns)

    def finished(self) -> Figure:
        self.figure.set_size_inches(WIDTH, self.top + MARGIN)
        self.axes.set(xlim=(0, WIDTH), ylim=(self.top + MARGIN, 0))
        return self.figure
