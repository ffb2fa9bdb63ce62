"""The figures of a run whose targets are images or numbers."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

import fnnet as fn
from fnnet.core.shapes import Array, arrays

MOST_OUTPUTS = 4
COLOURS = np.array([(0, 0, 0), *colormaps["tab10"](range(10))[:, :3]])


def _pictures(batch: Array, limits: tuple[float, float]) -> Array:
    """(N, C, H, W) values between these limits, or (N, H, W) classes -> (N, H, W, 3) colours. Class 0 is black."""
    if batch.dtype.kind == "i":
        labels = batch.reshape(len(batch), -1, *batch.shape[-2:])
        if labels.shape[1] > 1:  # a mask for each class
            labels = (labels * np.arange(1, labels.shape[1] + 1)[:, None, None]).max(axis=1, keepdims=True)
        return COLOURS[np.where(labels > 0, (labels - 1) % 10 + 1, 0)[:, 0]]
    colours = batch[:, :3] if batch.shape[1] >= 3 else batch[:, :1].repeat(3, axis=1)
    return ((colours - limits[0]) / (limits[1] - limits[0])).clip(0, 1).transpose(0, 2, 3, 1)


def examples(inputs: Array | tuple, outputs: Array, targets: Array) -> Figure:
    """A column for each sample, and a row each for its inputs, the output and the target, which share one scale."""
    images = [fn.data.to_float(x) for x in arrays(inputs) if x.ndim == 4]
    rows = [*(("input", x, x) for x in images), ("output", outputs, targets), ("target", targets, targets)]
    figure = Figure((9.6, 1.2 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(targets), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for line, (name, batch, scale) in zip(grid, rows, strict=True):
        line[0].set_ylabel(name)
        limits = min(0.0, float(scale.min())), max(1.0, float(scale.max()))
        for axes, picture in zip(line, _pictures(batch, limits), strict=True):
            axes.imshow(picture, interpolation="nearest")
    return figure


def against_targets(outputs: Array, targets: Array) -> Figure:
    """A point for each sample, for each of the first outputs. A perfect run has all points on the line."""
    outputs, targets = (values.reshape(len(values), -1).T[:MOST_OUTPUTS] for values in (outputs, targets))
    figure = Figure((min(10, 3.6 * len(targets)), 3.2), layout="constrained")
    for number, axes in enumerate(figure.subplots(1, len(targets), squeeze=False)[0]):
        axes.plot(targets[number], outputs[number], ".", markersize=3, alpha=0.5)
        axes.axline((float(targets[number, 0]),) * 2, slope=1, color="grey", linewidth=1)
        axes.set(xlabel="target", ylabel=f"output {number}" if len(targets) > 1 else "output")
    return figure
