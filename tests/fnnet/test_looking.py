"""Looking inside a model: how it prints, its parts, its activations and its gradient norms."""

import numpy as np
import pytest

import fnnet as fn
from tests.helpers import bits

XENT, SGD = fn.softmax_cross_entropy(), fn.optim.sgd(0.1)
NET = fn.chain(
    stem=fn.frozen(fn.conv2d(3, 3)),
    block=fn.residual(fn.chain(conv=fn.conv2d(3, 3, padding=1), act=fn.tanh())),
    flat=fn.flatten(),
    fc=fn.affine(4),
)
STATE = fn.initial_state(NET, SGD, (1, 6, 6), seed=0, dtype=np.float64)
X, LABELS = np.random.default_rng(0).normal(size=(37, 1, 6, 6)), np.arange(37) % 4


@pytest.mark.parametrize("loss", [XENT, XENT.but(is_mean=False)])
@pytest.mark.parametrize("shards", [1, 3])
def test_gradient_norms_are_those_of_the_whole_batch_before_clipping(loss, shards):
    _, grads = fn.loss_and_grads(NET, XENT, STATE.params, (X, LABELS))
    layers = {"block.body.conv": grads["block"]["body"]["conv"], "fc": grads["fc"]}
    expected = {name: np.sqrt((own["weight"] ** 2).sum() + (own["bias"] ** 2).sum()) for name, own in layers.items()}
    optimizer = fn.optim.chain(fn.optim.clip_norm(1e-3), SGD)
    state = fn.train_step(NET, loss, optimizer, shards=shards, grad_norms=True)(STATE, (X, LABELS))
    assert dict(state.grad_norms) == pytest.approx(expected)


def test_gradient_norms_come_only_when_asked_for_and_change_nothing():
    plain, watched = (
        list(fn.fit(NET, XENT, SGD, fn.Progress(STATE), fn.Dataset(X, LABELS), batch_size=20, epochs=2, grad_norms=ask))
        for ask in (False, True)
    )
    assert [progress.grad_norms for progress in plain] == [None] * 4
    assert len({progress.grad_norms["fc"] for progress in watched}) == 4
    assert bits(plain[-1].state.params) == bits(watched[-1].state.params)


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_gradient_norms_neither_vanish_nor_overflow_and_keep_a_layers_nested_params_together(size):
    model = fn.chain(own=fn.each(fn.Op(lambda params, x: (x, None), lambda _, dout: fn.Grads(dout))))
    grads = {"own": {"a": {"w": np.float32([3 * size])}, "b": np.float32([4 * size])}}
    assert dict(fn.grad_norms(model, grads)) == {"own": pytest.approx(5 * size, abs=0, rel=1e-6)}
