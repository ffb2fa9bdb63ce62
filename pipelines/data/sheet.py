"""A sheet of sample images with their labels, on which a wrong reading is easy to see."""

import io
from pathlib import Path

import numpy as np

from fnnet.core.checks import require
from fnnet.data import to_float
from pipelines.data.load import Data
from pipelines.data.sources import file_entry, is_drawn_by
from pipelines.files import PathLike, write_atomically
from pipelines.text import printable

MOST_CLASSES = 30
SAMPLES = {"train": 8, "validation": 3, "test": 3}  # of each class
MARK = "fnnet data"


def refuse_to_replace(path: PathLike) -> None:
    """A sheet replaces only an earlier sheet."""
    path = Path(path)
    require(path.suffix.lower() == ".png", f"--sheet {path} must end in .png")
    is_free = not path.exists() or is_drawn_by(MARK, file_entry(path))
    require(is_free, f"--sheet {path} holds something else; choose another name")


def write_sheet(data: Data, path: PathLike) -> None:
    """A row for each class, with images from each part, as the network gets them."""
    from matplotlib.figure import Figure

    refuse_to_replace(path)
    present = np.unique(np.concatenate([part.labels for part in data.parts.values()]))
    shown = present[np.linspace(0, len(present) - 1, min(len(present), MOST_CLASSES)).astype(int)]
    channels, height, width = data.shape
    gap = max(1, max(height, width) // 14)
    figure = Figure(figsize=(10, 0.7 + 0.6 * len(shown) * min(2, max(0.5, height / width))), layout="constrained")
    panels = figure.subplots(1, 3, width_ratios=list(SAMPLES.values()), sharey=True)
    for axes, (name, part) in zip(panels, data.parts.items(), strict=True):
        grid = np.ones((len(shown), height + gap, SAMPLES[name], width + gap, 3), np.float32)
        for row, label in enumerate(shown):
            own = np.flatnonzero(part.labels == label)
            for column, index in enumerate(own[:: max(1, len(own) // SAMPLES[name])][: SAMPLES[name]]):
                pixels = to_float(part.images[index, : 3 if channels > 2 else 1])
                grid[row, :height, column, :width] = pixels.transpose(1, 2, 0).clip(0, 1)
        axes.imshow(grid.reshape(len(shown) * (height + gap), -1, 3))
        axes.set(title=f"{name} ({len(part):,})", xticks=[], frame_on=False)
        axes.tick_params(length=0)
    names = [printable(data.classes[label])[:30] for label in shown]
    panels[0].set_yticks(np.arange(len(shown)) * (height + gap) + height / 2, names, parse_math=False)
    if len(shown) < len(present):
        figure.suptitle(f"{len(shown)} of {len(present):,} classes")
    figure.savefig(content := io.BytesIO(), format="png", dpi=110, metadata={"Software": MARK})
    write_atomically(Path(path), content.getvalue())
