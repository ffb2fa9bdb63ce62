"""How long a study's trials will take."""

import time
from contextlib import suppress
from itertools import pairwise

from toolz import groupby

import fnnet as fn
from pipelines.data.load import Data
from pipelines.studies.trials import CURVE_IMAGES, Trial


def _seconds_an_image(trial: Trial, data: Data) -> float:
    batch_size = min(trial.images, trial.settings.course.batch_size)
    learner, start, batch = trial._replace(images=batch_size, settings=trial.settings.changed(epochs=3)).begin(
        data.train
    )
    times = [time.perf_counter()]
    with suppress(fn.DivergedError):
        times.extend(time.perf_counter() for _ in learner.stream(start, batch, None, workers=1))
    return min((later - earlier for earlier, later in pairwise(times)), default=0) / batch_size


def _images(trial: Trial, data: Data) -> float:
    """Measuring an image costs about a third of training on it."""
    epochs = trial.settings.course.epochs
    points = len(trial.measured_epochs) - 1
    measured = sum(count + points * min(count, CURVE_IMAGES) for count in (trial.images, len(data.validation)))
    return trial.images * epochs + measured / 3


def duration(trials: list[Trial], data: Data, slots: int) -> str:
    """In words, from timing a step of each model on this machine."""
    groups = groupby(lambda trial: str(trial.facts["model"]), trials).values()
    total = sum(_seconds_an_image(alike[0], data) * sum(_images(trial, data) for trial in alike) for alike in groups)
    seconds = total / max(1, min(slots, len(trials)))
    return f"{seconds / 60:.0f} minutes" if seconds > 100 else f"{seconds:.0f} seconds"
