"""The figures of a run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

import fnnet as fn
from fnnet.core.shapes import Array
from fnnet.core.walk import Layer, run_layer
from fnnet.metrics import Epoch
from pipelines.data.load import size
from pipelines.text import printable

MOST_CELLS = 200  # along a side of the confusion matrix


def _short(name: str, most: int = 12) -> str:
    name = printable(name)
    return name if len(name) <= most else name[: most - 1] + "…"


def curves(history: Sequence[Epoch], rates: tuple[Array, Array], rate_label: str, has_errors: bool = True) -> Figure:
    """Loss and error after each epoch, and the rate over the epochs."""
    figure = Figure((10, 3.2), layout="constrained")
    *panels, rate = figure.subplots(1, 2 + has_errors)
    for axes, (measure, factor, title) in zip(panels, (("loss", 1, "loss"), ("error", 100, "error (%)")), strict=False):
        for part, label in (("train", "training (dropout on)"), ("validation", "validation")):
            points = [
                (row.epoch, value * factor)
                for row in history
                if (value := getattr(row, f"{part}_{measure}")) is not None
            ]
            if points:
                axes.plot(*zip(*points, strict=True), "o-" if len(points) <= 40 else "-", markersize=3, label=label)
        axes.set(title=title, xlabel="epoch", ylim=(min(0, axes.dataLim.ymin), None))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if history:
        panels[-1].legend(frameon=False)
    else:
        for axes in panels:
            axes.text(0.5, 0.5, "no epoch has finished", ha="center", transform=axes.transAxes)
    rate.plot(*rates, color="C2")
    rate.set(title=rate_label, xlabel="epoch", ylim=(0, None))
    return figure


def confusion(labels: Array, said: Array, classes: Sequence[str]) -> Figure:
    """Colour shows only mistakes, since the diagonal would drown them. Of very many classes, several share a cell."""
    side, cells, edges = min(10, 3 + 0.3 * len(classes)), min(len(classes), MOST_CELLS), (-0.5, len(classes) - 0.5)
    figure = Figure((side, side), layout="constrained")
    counts, mistakes = (
        np.histogram2d(labels[rows], said[rows], cells, (edges, edges))[0].astype(int)
        for rows in (slice(None), labels != said)
    )
    axes = figure.subplots()
    axes.imshow(mistakes, cmap="Oranges", vmin=0, vmax=1.4 * max(1, mistakes.max()), extent=(*edges, *edges[::-1]))
    axes.set(xlabel="predicted", ylabel="true")
    if len(classes) <= 64:
        names, font = [_short(name) for name in classes], 9 if len(classes) <= 26 else 6
        axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2), size=font)
        axes.set_yticks(range(len(names)), names, size=font)
    for row, column in np.argwhere(counts) if len(classes) <= 26 else ():
        axes.text(
            column,
            row,
            str(counts[row, column]),
            ha="center",
            va="center",
            size=8,
            weight="bold" if row == column else None,
        )
    return figure


def _mosaic(tiles: Array, columns: int, gap: int = 1, below: int = 0) -> Array:
    """(N, C, H, W) tiles in 0-1 -> one RGB picture, on white."""
    tiles = tiles[:, :3] if tiles.shape[1] >= 3 else tiles[:, :1].repeat(3, axis=1)
    padding = ((0, -len(tiles) % columns), (0, 0), (0, gap + below), (0, gap))
    padded = np.pad(tiles.clip(0, 1), padding, constant_values=1)
    _, _, height, width = padded.shape
    return padded.reshape(-1, columns, 3, height, width).transpose(0, 3, 1, 4, 2).reshape(-1, columns * width, 3)


def _sheet(picture: Array, inches: float) -> Figure:
    figure = Figure((inches, max(0.5, inches * picture.shape[0] / picture.shape[1])))
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    axes.imshow(picture, interpolation="nearest")
    return figure


def mistakes(images: Array, captions: Sequence[tuple[str, str, float]]) -> Figure:
    """Images with (true class, predicted class, confidence) under each."""
    (height, width), columns = images.shape[2:], 8
    gap, below = max(1, width // 5), max(2, width // 3)
    figure = _sheet(_mosaic(fn.data.to_float(images), columns, gap, below), 9.6)
    for index, (true, said, confidence) in enumerate(captions):
        x, y = index % columns * (width + gap) + width / 2, index // columns * (height + gap + below) + height * 1.03
        figure.axes[0].text(
            x - 0.5, y, f"is {_short(true)}\nsaid {_short(said, 8)}, {confidence:.0%}", ha="center", va="top", size=8
        )
    return figure


def filters(weight: Array) -> Figure:
    """(out, C, H, W) weights. Grey is zero, and each is scaled to its own largest value."""
    tiles = weight[:96] / np.maximum(np.abs(weight[:96]).max(axis=(1, 2, 3), keepdims=True), 1e-12)
    zoom = max(1, 30 // weight.shape[3])
    return _sheet(_mosaic(0.45 + 0.45 * tiles.repeat(zoom, axis=2).repeat(zoom, axis=3), 16, 4), 9.6)


def feature_maps(model: fn.Op, params: fn.trees.Tree, image: Array) -> Figure:
    """The image, and the first 16 channels after each convolution and what follows it, for up to eight of them."""
    x = fn.data.to_float(image[None])
    stages = [("input", x[0])]

    def visit(layer: Layer, x: Any) -> Any:
        out = run_layer(layer, x)
        if layer.op.kind == "conv2d":
            stages.append((layer.name, out[0]))
        elif not isinstance(out, tuple) and out.ndim == 4 and len(stages) > 1:
            stages[-1] = (f"{stages[-1][0].partition(' to ')[0]} to {layer.name}", out[0])
        return out

    fn.walk(model, params, visit, x)
    figure = Figure((9.6, 0.9 * len(stages[:9])), layout="constrained")
    for axes, (name, maps) in zip(figure.subplots(len(stages[:9]), squeeze=False)[:, 0], stages[:9], strict=True):
        shown = maps[None] if name == "input" else (maps[:16, None] - maps[:16].min()) / max(np.ptp(maps[:16]), 1e-12)
        zoom = max(1, 48 // maps.shape[2])
        shown = shown.repeat(zoom, axis=2).repeat(zoom, axis=3)
        axes.imshow(_mosaic(shown, 16, max(1, shown.shape[3] // 12)), interpolation="nearest")
        axes.set_title(f"{name}, {size(maps.shape)}", loc="left", size=9, pad=2)
        axes.set_axis_off()
    return figure
