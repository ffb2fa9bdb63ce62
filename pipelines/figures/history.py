"""Figures of the course of training."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from toolz import concat, unique

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Array
from fnnet.metrics import Epoch
from pipelines.figures.canvas import Figure, drawing, short
from pipelines.runs.folder import as_run
from pipelines.runs.run import Run
from pipelines.settings.rates import SCHEDULES
from pipelines.terms import in_callers_terms

History = Run | str | PathLike | fn.Progress | Sequence[Epoch]
WIDE = 8  # values that differ by this factor get a log scale
MEASURES = {"loss": (1, "loss"), "error": (100, "error in %")}


@in_callers_terms
@drawing()
def curves(run: History | Mapping[str, History], *, log: bool | None = None) -> Figure:
    """The loss and the error after each epoch, and a run's learning rate.

    `run` may also be the `Progress` of `fn.fit`, or its history; or several of these in a dict, by their names.
    A panel has a log scale where that shows more, unless `log` says otherwise.
    """
    named = run if isinstance(run, Mapping) else {"": run}
    loaded = {name: as_run(one) if isinstance(one, str | PathLike) else one for name, one in named.items()}
    histories = {name: _history(one) for name, one in loaded.items()}
    runs = [one for one in loaded.values() if isinstance(one, Run)]
    has_errors = any(row.train_error is not None for row in concat(histories.values()))
    measures, has_rates = list(MEASURES)[: 1 + has_errors], 0 < len(runs) == len(loaded)
    count = len(measures) + has_rates
    figure = Figure((max(5, 3.3 * count), 3.4), layout="constrained")
    panels = figure.subplots(1, count, squeeze=False)[0]
    for axes, measure in zip(panels, measures, strict=False):
        for number, (name, history) in enumerate(histories.items()):
            _draw(axes, history, measure, (short(name, 24), f"C{number}") if len(histories) > 1 else None)
        _scaled(axes, MEASURES[measure][1], "epoch", log)
    if has_rates:
        for number, one in enumerate(runs):
            panels[-1].plot(*_rates(one), color=f"C{number}" if len(runs) > 1 else "black")
        is_own = not all(one.settings.update.lr for one in runs)
        ends_at_zero = any(SCHEDULES[one.settings.rates.schedule].ends_at_zero for one in runs)
        title = "factor on your rate" if is_own else "learning rate"
        _scaled(panels[-1], title, "epoch", False if ends_at_zero and log is None else log)
    if panels[0].lines:
        columns = min(max(2, len(histories)), count + 1)
        figure.legend(handles=list(panels[0].lines), loc="outside lower center", ncols=columns, frameon=False)
    else:
        panels[0].text(0.5, 0.5, "no epoch has finished", ha="center", transform=panels[0].transAxes)
    return figure


def _history(run: Any) -> Sequence[Epoch]:
    history = run.history if isinstance(run, Run | fn.Progress) else run
    is_history = isinstance(history, Sequence) and all(isinstance(row, Epoch) for row in history)
    require(is_history, f"expected a run, its folder, a Progress or its history, got {type(run).__name__}")
    return history


def _draw(axes: Axes, history: Sequence[Epoch], measure: str, among_others: tuple[str, str] | None) -> None:
    """Among others, a run has a name and one colour. Alone, each of its parts has a colour."""
    for part, words, dashes, colour in (("train", "training", "--", "C0"), ("validation", "validation", "-", "C1")):
        values = {row.epoch: getattr(row, f"{part}_{measure}") for row in history}
        if points := [(epoch, value * MEASURES[measure][0]) for epoch, value in values.items() if value is not None]:
            label, colour = (f"{among_others[0]}, {words}", among_others[1]) if among_others else (words, colour)
            style = "o" * (len(points) <= 40) + dashes
            axes.plot(*zip(*points, strict=True), style, markersize=3, label=label, color=colour)


def _scaled(axes: Axes, title: str, time: str, log: bool | None) -> None:
    """Chooses the scale, and says so in the title. A log scale has no place for 0, so it is not chosen then."""
    values = np.concatenate([np.empty(0), *(np.asarray(line.get_ydata()) for line in axes.lines)])
    values = values[np.isfinite(values)]
    positive = values[values > 0]
    ratio = float(positive.max() / positive.min()) if positive.size else 0
    shows_more = ratio >= WIDE and positive.size == values.size
    is_log = ratio > 0 and (shows_more if log is None else log)
    if is_log:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio < 500 else (1,)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(values.min(initial=0) * 1.05, values.max(initial=0) * 1.05 or 1)
    note = " (log scale)" if positive.size == values.size else " (log scale, with no place for 0)"
    axes.set(title=title + note * is_log, xlabel=time)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.grid(axis="y", color="0.92")


def _rates(run: Run) -> tuple[Array, Array]:
    """Points in time, in epochs, and the rate at each."""
    per_epoch, settings = run.steps_per_epoch, run.settings
    schedule = settings.rates.build(settings.update.lr or 1.0, epochs=settings.course.epochs, steps_per_epoch=per_epoch)
    scales = [row.rate_scale for row in run.history] + [float(run.progress.state.opt_state["rate_scale"])]
    steps = np.unique(np.linspace(0, max(0, run.steps - 1), 1000).astype(int))
    return steps / per_epoch, np.array([schedule(step) * scales[step // per_epoch] for step in steps.tolist()])


@drawing()
def grad_norms(steps: Iterable, *, log: bool | None = None) -> Figure:
    """The norm of each layer's gradient over the steps, from the first layer in dark to the last in bright.

    `steps` is the stream of `fn.fit(..., grad_norms=True)`, or a list with the `grad_norms` of each step.
    """
    states = enumerate((getattr(one, "state", one) for one in steps), 1)
    norms: Any = {getattr(state, "step", number): getattr(state, "grad_norms", state) for number, state in states}
    is_valid = norms and all(isinstance(own, Mapping) and own for own in norms.values())
    require(is_valid, "expected the gradient norms of some steps; train with grad_norms=True")
    names = list(unique(concat(norms.values())))
    colours = ScalarMappable(Normalize(-0.5, len(names) - 0.5), colormaps["viridis"].resampled(len(names)))
    figure = Figure((8, 3.8), layout="constrained")
    axes = figure.subplots()
    for number, name in enumerate(names):
        values, style = [own.get(name, np.nan) for own in norms.values()], "o-" if len(norms) <= 10 else "-"
        axes.plot(list(norms), values, style, color=colours.cmap(number), linewidth=1, label=name)
    sizes = [size for own in norms.values() for size in own.values() if size > 0]
    is_wide = max(sizes, default=0) >= WIDE * min(sizes, default=1)  # a layer's 0 must not hide how the others differ
    _scaled(axes, "norm of each layer's gradient", "step", is_wide if log is None else log)
    ticks = np.unique(np.linspace(0, len(names) - 1, 16).round().astype(int)).tolist()
    bar = figure.colorbar(colours, ax=axes)
    bar.set_ticks(ticks, labels=[short(names[tick] or "the model", 30) for tick in ticks], size=8)
    return figure
