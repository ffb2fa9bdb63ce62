"""A whole run: the fold over epochs, each a fold over batches, as a lazy stream of what has been reached."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from toolz import drop, pipe

from fnnet.core import DivergedError, Op
from fnnet.core.checks import at_least, checked, require
from fnnet.data import Batch, Dataset, batches, steps_per_epoch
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

    @property
    def loss(self) -> float | None:
        """The loss of the step that led here."""
        return self.state.loss

    @property
    def grad_norms(self) -> Mapping[str, float] | None:
        """The norm of each layer's gradient in that step, if `fit` was given `grad_norms=True`."""
        return self.state.grad_norms

    @property
    def epoch_ended(self) -> bool:
        """Whether that step was the last of an epoch, whose row is then `history[-1]`."""
        return bool(self.history) and self.history[-1].steps == self.state.step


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
    errors: bool = True,
    augment: Callable | None = None,
    shards: int | None = None,
    workers: int | None = None,
    grad_norms: bool = False,
) -> Iterator[Progress]:
    """The progress after each step, from `start` until `epochs` are finished. The state's seed orders the batches.

    `plateau` and `early_stopping` are patiences, in epochs, for `schedules.cuts` and `schedules.stalled`.
    With `errors=False` they follow the loss: for labelled data whose outputs name no class, as an embedding's do not.
    """
    at_least(0, plateau=plateau, early_stopping=early_stopping)
    step = train_step(model, loss, optimizer, augment=augment, shards=shards, workers=workers, grad_norms=grad_norms)
    steps = steps_per_epoch(train, batch_size)
    (params, _, key, position, *_), finished = start.state, len(start.history)
    problem = f"step {position} is not in epoch {finished + 1} of {steps} steps"
    require(position // steps == finished, f"{problem}; go on with the same data and batch size")

    def validate(state: TrainState) -> tuple[float | None, float | None]:
        if not validation:
            return None, None
        score = evaluate(model, loss, averaged(state.params, state.opt_state), validation, workers=workers)
        if not np.isfinite(score.loss):
            raise DivergedError(f"the validation loss became {score.loss} after step {state.step}")
        return score.loss, score.error if errors else None

    def end_epoch(state: TrainState, history: tuple[Epoch, ...]) -> Progress:
        rate_scale, error = float(state.opt_state["rate_scale"]), state.tally.error if errors else None
        history += (Epoch(len(history) + 1, state.step, rate_scale, state.tally.loss, error, *validate(state)),)
        opt_state = with_rate_scale(state.opt_state, 0.1 ** cuts(history, plateau) if plateau else rate_scale)
        return Progress(state._replace(opt_state=opt_state, tally=Tally()), history)

    def advance(progress: Progress, batch: Batch) -> Progress:
        state = step(progress.state, batch)
        return Progress(state, progress.history) if state.step % steps else end_epoch(state, progress.history)

    def until_stalled(stream: Iterator[Progress]) -> Iterator[Progress]:
        for progress in stream:
            yield progress
            if early_stopping and progress.epoch_ended and stalled(progress.history, early_stopping):
                return

    return pipe(
        batches(train, batch_size, seed=key.seed, epochs=epochs, start=position, dtype=dtype_of(params)),
        partial(accumulate, func=advance, initial=start),
        until_stalled,
        partial(drop, 1),  # the start itself
    )
