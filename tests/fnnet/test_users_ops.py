"""A mistake in a user's op is blamed on that op, with what it should have returned."""

import numpy as np
import pytest

import fnnet as fn
from tests.helpers import CUBE

forward, backward, init = *CUBE.definition[:2], CUBE.initializer


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"forward": lambda p, x: forward(p, x)[0]}, r"forward must return the pair \(out, cache\)"),
        ({"forward": lambda p, x: (x.astype(float), None)}, "must be float32.*but it is float64"),
        ({"forward": lambda p, x: (x[:1], None)}, "a row for each of its 2 samples"),
        ({"forward": lambda p, x: (x.tolist(), None)}, "but it is list"),
        ({"backward": lambda c, d: (d, d[0], d[0])}, r"must return Grads\(dx, dparams\).*tuple of 3"),
        ({"backward": lambda c, d: d}, r"must return Grads"),
        ({"backward": lambda c, d: (d, d[0])}, "dparams as a dict"),
        ({"backward": lambda c, d: fn.Grads(d)}, "gain is wrong: backward's is missing"),
        ({"backward": lambda c, d: fn.Grads(d, {"gain": d})}, r"gain is wrong.*\(2, 3\).*\(3,\)"),
        ({"backward": lambda c, d: fn.Grads(d, {"gain": d[0], "gian": d[0]})}, "gian is wrong.*parameter is missing"),
        ({"backward": lambda c, d: fn.Grads(d.T, {"gain": d[0]})}, r"input x is wrong.*\(3, 2\)"),
        ({"init": lambda *a: init(*a)[0]}, r"init must return the pair \(params, out_shape\)"),
        ({"init": lambda *a: (init(*a)[0], (4,))}, r"out_shape is \(4,\), but forward gives \(3,\)"),
        ({"init": lambda key, shape, dtype: init(key, shape, float)}, "asked for float32, but its gain is float64"),
    ],
)
def test_mistakes(mistake, message):
    op = fn.Op(**{"forward": forward, "backward": backward, "init": init} | mistake, kind="cube")
    model = fn.chain(first=fn.affine(3), own=op, last=fn.affine(2))
    with pytest.raises(fn.LayerError, match=rf"^layer own \(cube\): .*{message}"):
        params, _ = model.init(fn.key(0), (3,))
        fn.loss_and_grads(model, fn.softmax_cross_entropy(), params, (np.ones((2, 3), "f"), [0, 1]))


def test_a_loss_must_give_one_number():
    loss = fn.Op(lambda p, x: (x[0][:, 0], None), lambda c, d: fn.Grads(d), kind="mine")
    with pytest.raises(fn.LayerError, match=r"mine: .*single number"):
        fn.loss_and_grads(fn.identity(), loss, {}, (np.ones((2, 3)), [0, 1]))
