"""A case in fnnet, through its public interface."""

from functools import partial
from itertools import accumulate

import fnnet as fn
from fnnet.execution import replays
from pipelines.benchmarks.cases import BARE, DECAY, RATE, Case
from pipelines.benchmarks.timing import Work, seconds


def _warm(work: Work) -> Work:
    """Runs the work until it is being replayed, as it is for all but the start of a real job."""
    seconds(work, least=replays.WAIT + 2)
    return work


def prepare(case: Case, workers: int | None = None) -> Work:
    """A training step includes drawing its batch from the stream."""
    model, data = case.model(), case.data()
    if case.optimizer in (None, BARE):
        params, x = model.init(fn.key(0), case.shape)[0], fn.data.to_float(data.images)
        if case.optimizer is None:
            return _warm(partial(fn.apply, model, params, x))
        dout = model.forward(params, x)[0].copy()
        return lambda: model.backward(model.forward(params, x)[1], dout)
    optimizer = getattr(fn.optim, str(case.optimizer))(RATE, weight_decay=DECAY)
    state = fn.initial_state(model, optimizer, case.shape, seed=0)
    step = fn.train_step(model, fn.softmax_cross_entropy(), optimizer, shards=case.shards, workers=workers)
    return _warm(accumulate(fn.batches(data, case.images, seed=0, epochs=10**6), step, initial=state).__next__)
