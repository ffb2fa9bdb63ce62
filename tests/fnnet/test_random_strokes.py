"""Which digits get which strokes."""

import numpy as np

import fnnet as fn


def test_ones_and_nines_get_strokes_to_their_left(mnist):
    some = mnist.train[:600]
    x = fn.data.to_float(some.images)
    op = fn.random_strokes(1)
    out, cache = op.forward({}, x, key=fn.key(0))
    added = (out - x)[:, 0]
    is_changed = added.any(axis=(1, 2))
    assert added.min() == 0
    assert is_changed[some.labels == 1].mean() > 0.5 < is_changed[some.labels == 9].mean()
    assert is_changed[~np.isin(some.labels, (1, 9))].mean() < 0.03
    ones, nines = added[some.labels == 1].sum(axis=0), added[some.labels == 9].sum(axis=0)
    assert ones[:16, :14].sum() > 2 * ones[:16, 14:].sum()
    assert nines[20:, :14].sum() > 0.7 * nines.sum()
    assert (op.backward(cache, np.ones_like(x)).x == (out == x)).all()
