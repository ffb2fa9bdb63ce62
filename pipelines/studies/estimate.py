"""How long a study's runs will take."""

import time
from contextlib import suppress

from toolz import groupby

import fnnet as fn
from pipelines.data.load import Data
from pipelines.identity import identify
from pipelines.studies.design import CURVE_IMAGES, Trial, measured_epochs


def _seconds_an_image(trial: Trial, data: Data) -> float:
    step = fn.train_step(trial.model, fn.softmax_cross_entropy(), trial.optimizer, workers=1)
    start = fn.initial_state(trial.model, trial.optimizer, data.shape, seed=0)
    batch, times = next(fn.batches(data.train, trial.batch_size, seed=0)), []
    for _ in range(3):
        began = time.perf_counter()
        with suppress(fn.DivergedError):
            step(start, batch)
        times.append(time.perf_counter() - began)
    return min(times) / len(batch.labels)


def _images(trial: Trial, data: Data) -> float:
    """Measuring an image costs about a third of training on it."""
    points = len(measured_epochs(trial.epochs)) - 1
    measured = sum(count + points * min(count, CURVE_IMAGES) for count in (trial.images, len(data.validation)))
    return trial.images * trial.epochs + measured / 3


def duration(trials: list[Trial], data: Data, slots: int) -> str:
    """In words, from timing a step of each model on this machine."""
    groups = groupby(lambda trial: identify((trial.model, trial.batch_size)), trials).values()
    total = sum(_seconds_an_image(alike[0], data) * sum(_images(trial, data) for trial in alike) for alike in groups)
    seconds = total / max(1, min(slots, len(trials)))
    return f"{seconds / 60:.0f} minutes" if seconds > 100 else f"{seconds:.0f} seconds"
