"""The figures of a run whose targets are images or numbers."""

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from fnnet.core.shapes import Array, arrays
from pipelines.figures.canvas import Figure, Sheet, drawing, extremes, pictures

MOST_OUTPUTS, COLUMNS = 4, 8
COLOURS = np.array([(0, 0, 0), *colormaps["tab10"](range(10))[:, :3]])


def _labels(batch: Array) -> Array:
    """(N, H, W) classes. Of a mask for each class, the first is class 1."""
    masks = batch.reshape(len(batch), -1, *batch.shape[-2:])
    return (masks * np.arange(1, masks.shape[1] + 1)[:, None, None]).max(axis=1)


def _colour_of(labels: Array | np.integer) -> Array:
    return np.where(labels > 0, (labels - 1) % (len(COLOURS) - 1) + 1, 0)


@drawing()
def examples(inputs: Array | tuple, outputs: Array, targets: Array) -> Figure:
    """A column for each sample, and a row each for its inputs, the output and the target, which share one scale."""
    sheet, has_classes = Sheet(), targets.dtype.kind == "i"
    for images in (x for x in arrays(inputs) if x.ndim == 4):
        sheet.title("input")
        sheet.tiles(pictures(images), COLUMNS)
    for name, batch in (("output", outputs), ("target", targets)):
        sheet.title(name + " (its first channel)" * (not has_classes and batch.shape[1] not in (1, 3)))
        if has_classes:
            sheet.tiles(COLOURS[_colour_of(_labels(batch))], COLUMNS)
        elif batch.shape[1] == 3:
            sheet.tiles(pictures(batch, targets), COLUMNS)
        else:
            sheet.tiles(batch[:, 0], COLUMNS, ScalarMappable(Normalize(*extremes(targets[:, 0], 1.0)), "gray"))
    if has_classes:
        shown = np.unique([_labels(outputs), _labels(targets)])
        sheet.legend({f"class {label}": COLOURS[_colour_of(label)] for label in shown})
    return sheet.finished()


@drawing()
def against_targets(outputs: Array, targets: Array) -> Figure:
    """A point for each sample, for each of the first outputs. A perfect run has all points on the line."""
    outputs, targets = (values.reshape(len(values), -1).T[:MOST_OUTPUTS] for values in (outputs, targets))
    figure = Figure((min(10, 3.6 * len(targets)), 3.2), layout="constrained")
    for number, axes in enumerate(figure.subplots(1, len(targets), squeeze=False)[0]):
        axes.plot(targets[number], outputs[number], ".", markersize=3, alpha=0.5)
        axes.axline((float(targets[number, 0]),) * 2, slope=1, color="grey", linewidth=1, label="output = target")
        axes.set(xlabel="target", ylabel=f"output {number}" if len(targets) > 1 else "output")
    figure.axes[0].legend(frameon=False, loc="upper left")
    return figure
