"""Code is told apart by what it does: any real change shows, and rounding does not."""

import numpy as np
import pytest

import fnnet as fn
from pipelines import behaviour

PARAMS = fn.freeze(a={"weight": np.ones((5, 4), np.float32)}, b={"bias": np.ones(7, np.float32)})


def model(cap=6.0, eps=1e-5, slope=1.0, keep=0.9, reordered=False, only_float32=False):
    def forward(params, x, key=None):
        assert not only_float32 or x.dtype == np.float32
        mask = True if key is None else key.generator().random(x.shape) < keep
        squares = (x * x)[:, ::-1].copy() if reordered else x * x
        return np.minimum(x, cap) * mask / np.sqrt(squares.mean(axis=1, keepdims=True) + eps), x

    own = fn.Op(forward, lambda x, dout: fn.Grads(slope * dout * (x < cap)), kind="own")
    return fn.chain(a=fn.affine(40), norm=fn.batch_norm(), own=own, b=fn.affine(3))


def of_model(**options):
    op = model(**options)
    return behaviour.of_own_model(op, op.init(fn.key(0), (5,))[0], (5,))


@pytest.mark.parametrize("only_float32", [False, True])
def test_a_model(only_float32):
    saved = of_model(only_float32=only_float32)
    assert behaviour.agree(saved, of_model(reordered=True, only_float32=only_float32))
    for change, shows_at_inference in [
        ({"cap": 7.0}, True), ({"eps": 1e-6}, True), ({"slope": 1.01}, False), ({"keep": 0.91}, False),
    ]:  # fmt: skip
        present = of_model(**change, only_float32=only_float32)
        assert not behaviour.agree(saved, present), change
        assert behaviour.agree(saved["inference"], present["inference"]) != shows_at_inference


def test_an_optimizer(monkeypatch):
    monkeypatch.setattr(behaviour, "MOMENTS", 20)

    def of(rate=lambda step: 0.1, make=fn.optim.adam, **options):
        return behaviour.of_optimizer(make(rate, **options), PARAMS, 5000)

    saved = of()
    assert behaviour.agree(saved, of(lambda step: 0.3 - 0.2))
    assert not behaviour.agree(saved, of(lambda step: 0.1 if step < 4990 else 0.099))
    assert not behaviour.agree(saved, of(betas=(0.9, 0.99)))
    assert not behaviour.agree(saved, of(make=fn.optim.adamw))


def test_a_table_of_rates_may_end_before_the_run():
    first, second = (behaviour.of_optimizer(fn.optim.sgd([0.1, r].__getitem__), PARAMS, 9) for r in (0.1, 0.2))
    assert not behaviour.agree(first, second)


def test_a_loss():
    plain, again, smoothed = (
        behaviour.of_loss(fn.softmax_cross_entropy(label_smoothing=share), (3,), np.arange(3)) for share in (0, 0, 0.01)
    )
    assert (behaviour.agree(plain, again), behaviour.agree(plain, smoothed)) == (True, False)
