"""The figures of a study. Each has a row of panels for each condition, and a colour for each arm."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from toolz import groupby, unique

from pipelines.studies.layers import SIZES, typical
from pipelines.studies.statistics import MEASURES, Runs
from pipelines.text import printable

MOMENTS = {"start": "before training", "end": "after training"}
MOST_NAMED_LAYERS = 16
SMALL_ERROR = 0.1  # below this, curves are hard to tell apart on a linear scale


def curves(results: dict[str, Any]) -> Figure:
    """The training and validation error over the epochs."""
    conditions = groupby("condition", results["runs"])
    targets = {row["condition"]: row["steps"]["target"] for row in results["table"] if row["steps"]}
    figure = Figure((9.6, 3.3 * len(conditions)), layout="constrained")
    grid = figure.subplots(len(conditions), 2, squeeze=False)
    for pair, (condition, runs) in zip(grid, conditions.items(), strict=True):
        for axes, measure in zip(pair, ("train_error", "validation_error"), strict=True):
            for colour, own in enumerate(groupby("arm", runs).values()):
                _band(axes, own, measure, f"C{colour}")
            axes.set(title=f"{printable(condition)}: {MEASURES[measure]} (%)", xlabel="epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.grid(axis="y", alpha=0.3)
            if any(point["validation_error"] < SMALL_ERROR for run in runs for point in run["curve"]):
                _logarithmic(axes)
        if condition in targets:
            line = pair[0].axhline(100 * targets[condition], color="grey", linestyle=":", label="target")
            pair[0].legend(handles=[line], frameon=False)
        pair[1].legend(frameon=False)
    return figure


def _band(axes: Axes, runs: Runs, measure: str, colour: str) -> None:
    finished = [run["curve"] for run in runs if not run["diverged"]]
    lost = len(runs) - len(finished)
    label = printable(runs[0]["arm"]) + f" ({lost} of {len(runs)} diverged)" * bool(lost)
    epochs = [point["epoch"] for point in finished[0]] if finished else []
    errors = 100 * np.array([[point[measure] for point in curve] for curve in finished or [[]]])
    axes.plot(epochs, errors.mean(axis=0), "o-", markersize=3, color=colour, label=label)
    axes.fill_between(epochs, errors.min(axis=0), errors.max(axis=0), color=colour, alpha=0.2, lw=0)


def _logarithmic(axes: Axes) -> None:
    """A logarithmic scale that still has a place for an error of zero."""
    axes.set_yscale("symlog", linthresh=0.2, linscale=0.3)
    low, high = axes.get_ylim()
    ticks = [tick for tick in (0, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100) if low <= tick <= high]
    ticks = ticks if len(ticks) > 2 else [tick for tick in MaxNLocator(5).tick_values(low, high) if low <= tick <= high]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])


def layers(results: dict[str, Any]) -> Figure:
    """The size of each layer's signal and gradient, before and after training."""
    conditions = groupby("condition", results["runs"])
    figure = Figure((9.6, 0.4 + 2.9 * len(conditions)), layout="constrained")
    for part, (condition, runs) in zip(
        figure.subfigures(len(conditions), squeeze=False).flat, conditions.items(), strict=True
    ):
        names = list(unique(name for run in runs for name in run["layers"]["start"]))
        panels, every = part.subplots(1, 4), 1 + len(names) // MOST_NAMED_LAYERS
        panels[1].sharey(panels[0])
        panels[3].sharey(panels[2])
        for axes, (size, moment) in zip(panels, product(SIZES, MOMENTS), strict=True):
            for arm, own in groupby("arm", runs).items():
                values = {names.index(name): value for name, value in typical(own, moment, size).items() if value}
                axes.plot(list(values), np.log10(list(values.values())), "o-", markersize=3, label=printable(arm))
            axes.set_title(f"{size} {MOMENTS[moment]}", fontsize="medium")
            axes.set_xticks(range(0, len(names), every), map(printable, names[::every]), rotation=90)
            axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            axes.yaxis.set_major_formatter("1e{x:.0f}")
            axes.grid(axis="y", alpha=0.3)
        part.suptitle(printable(condition))
        part.legend(handles=panels[0].lines, loc="outside right center", frameon=False)
    return figure
