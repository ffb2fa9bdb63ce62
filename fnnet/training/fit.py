"""A whole run: the fold over epochs, each a fold over batches, as a lazy stream of what has been reached."""

from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from fnnet.core.checks import checked, require
from fnnet.core.errors import DivergedError
from fnnet.core.op import Op
from fnnet.data import Dataset, batches, steps_per_epoch
from fnnet.metrics import Epoch, Tally
from fnnet.optim import Optimizer, averaged, with_rate_scale
from fnnet.schedules import cuts, stalled
from fnnet.training.inference import evaluate
from fnnet.training.step import TrainState, train_step
from fnnet.trees import dtype_of


class Progress(NamedTuple):
    """A run so far: its state, and a row for each finished epoch. It is all that `fit` needs to go on."""

    state: TrainState
    history: tuple[Epoch, ...] = ()


@checked
def fit(
    model: Op,
    loss: Op,
    optimizer: Optimizer,
    start: Progress,
    train: Dataset,
    validation: Dataset | None = None,
    *,
    batch_size: int,
    epochs: int,
    plateau: int | None = None,
    early_stopping: int | None = None,
    shards: int | None = None,
    workers: int | None = None,
) -> Iterator[Progress]:
    """The progress after each step, from `start` until `epochs` are finished. The state's seed orders the batches.

    `plateau` and `early_stopping` are patiences, in epochs, for `schedules.cuts` and `schedules.stalled`.
    """
    step, steps = train_step(model, loss, optimizer, shards=shards, workers=workers), steps_per_epoch(train, batch_size)
    seed, dtype = start.state.key.seed, dtype_of(start.state.params)

    def close_epoch(state: TrainState, history: tuple[Epoch, ...]) -> Progress:
        scores: tuple[float, float] | tuple[None, None] = None, None
        if validation:
            score = evaluate(model, loss, averaged(state.params, state.opt_state), validation, workers=workers)
            if not np.isfinite(score.loss):
                raise DivergedError(f"the validation loss became {score.loss} after step {state.step}")
            scores = score.loss, score.error
        rate_scale = float(state.opt_state["rate_scale"])
        history += (Epoch(len(history) + 1, state.step, rate_scale, state.tally.loss, state.tally.error, *scores),)
        opt_state = with_rate_scale(state.opt_state, 0.1 ** cuts(history, plateau) if plateau else rate_scale)
        return Progress(state._replace(opt_state=opt_state, tally=Tally()), history)

    def epoch(progress: Progress) -> Iterator[Progress]:
        state, history = progress
        stream = batches(train, batch_size, seed=seed, epochs=len(history) + 1, start=state.step, dtype=dtype)
        for reached in islice(accumulate(stream, step, initial=state), 1, None):
            yield Progress(reached, history) if reached.step % steps else close_epoch(reached, history)

    finished, position = len(start.history), start.state.step
    require(
        position // steps == finished,
        f"step {position} is not in epoch {finished + 1} of {steps} steps; go on with the same data and batch size",
    )
    progress = start
    while len(progress.history) < epochs and not (early_stopping and stalled(progress.history, early_stopping)):
        for progress in epoch(progress):  # noqa: B020
            yield progress
