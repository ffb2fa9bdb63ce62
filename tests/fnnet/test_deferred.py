"""The gradient of a large dense layer is multiplied out only in the update, which gives the textbook's step."""

import numpy as np
import pytest

import fnnet as fn
from fnnet.execution import deferred, shards
from tests.helpers import bits, close

LOSS = fn.softmax_cross_entropy()
WIDE = fn.chain(first=fn.affine(1100), act=fn.tanh(), second=fn.affine(1000), out=fn.affine(3))
BATCH = np.random.default_rng(0).normal(size=(17, 1000)), np.arange(17) % 3


def test_the_shards_hand_over_factors():
    params = WIDE.init(fn.key(0), (1000,), np.float64)[0]
    for tree in shards.backpropagate_in_shards(None, None, WIDE, LOSS, params, BATCH, fn.key(0)).grads:
        products = [path for path, leaf in fn.trees.leaves(tree).items() if isinstance(leaf, deferred.Product)]
        assert products == ["first.weight", "second.weight"]


@pytest.mark.parametrize(
    "optimizer",
    [fn.optim.momentum(0.1), fn.optim.chain(fn.optim.clip_norm(0.1), fn.optim.sgd(0.1)), fn.optim.muon(steps=1)],
    ids=["in_blocks", "all_leaves_at_once", "whole"],
)
@pytest.mark.parametrize("count", [1, 2])
def test_the_step_is_the_textbooks(optimizer, count):
    start = fn.initial_state(WIDE, optimizer, (1000,), seed=0, dtype=np.float64)
    grads = fn.loss_and_grads(WIDE, LOSS, start.params, BATCH)[1]
    expected = fn.trees.leaves(optimizer.step(start.params, start.opt_state, grads)[0])
    one, two = (
        fn.train_step(WIDE, LOSS, optimizer, shards=count, workers=n, grad_norms=n == 1)(start, BATCH) for n in (1, 2)
    )
    assert bits(one.params) == bits(two.params)
    for path, param in fn.trees.leaves(one.params).items():
        close(param, expected[path], 1e-12)
    close(one.grad_norms["first"], np.hypot(*map(np.linalg.norm, grads["first"].values())))


def test_a_layer_that_runs_twice():
    again = fn.combinator(*[lambda layers, x: layers["fc"](layers["fc"](x))] * 2, {"fc": fn.affine(1024)}, fixed=True)
    optimizer, batch = fn.optim.sgd(0.1), (np.random.default_rng(0).normal(size=(4, 1024)), np.arange(4))
    state, step = (
        fn.initial_state(again, optimizer, (1024,), seed=0, dtype=float),
        fn.train_step(again, LOSS, optimizer),
    )
    for _ in range(12):  # long enough for a replay
        grads = fn.loss_and_grads(again, LOSS, state.params, batch)[1]
        expected, state = state.params["fc"]["weight"] - 0.1 * grads["fc"]["weight"], step(state, batch)
        close(state.params["fc"]["weight"], expected, 1e-12)


def test_the_layer_before_gets_a_read_only_gradient_as_anywhere():
    doubling = fn.Op(lambda _, x: (2 * x, None), lambda _, dout: fn.Grads(np.multiply(dout, 2, out=dout)))
    model, optimizer = fn.chain(first=fn.affine(4), doubling=doubling, out=fn.affine(3)), fn.optim.sgd(0.1)
    with pytest.raises(ValueError, match="read-only"):
        fn.train_step(model, LOSS, optimizer)(fn.initial_state(model, optimizer, (1000,), seed=0, dtype=float), BATCH)
