"""A case in fnnet, through its public interface."""

from functools import partial
from itertools import accumulate

import fnnet as fn
from pipelines.benchmarks.cases import DECAY, RATE, Case
from pipelines.benchmarks.timing import Work


def prepare(case: Case) -> Work:
    """A training step includes drawing its batch from the stream."""
    model, data = case.model(), case.data()
    optimizer = getattr(fn.optim, case.optimizer or "sgd")(RATE, weight_decay=DECAY)
    state = fn.initial_state(model, optimizer, case.shape, seed=0)
    if not case.optimizer:
        return partial(fn.apply, model, state.params, fn.data.to_float(data.images))
    step = fn.train_step(model, fn.softmax_cross_entropy(), optimizer)
    return accumulate(fn.batches(data, case.images, seed=0, epochs=10**6), step, initial=state).__next__
