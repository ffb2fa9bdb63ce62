"""Chains: what they check, and that skipping checks between fnnet's own ops changes nothing."""

import pickle

import numpy as np
import pytest

import fnnet as fn
from tests.catalog import arguments
from tests.helpers import through

MODEL = fn.chain(body=fn.chain(conv=fn.conv2d(2, 3), pool=fn.max_pool(2)), flat=fn.flatten(), fc=fn.affine(3))
UNCHANGED = fn.Op(lambda params, x: (x, None), lambda cache, dout: fn.Grads(dout))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((1, 1, 8, 8)), r"layer body.conv \(conv2d\): expected float32.*got float64.*astype"),
        (np.zeros((1, 3, 8, 8), "f"), r"layer body.conv .*\(1, 3, 8, 8\).*\(2, 1, 3, 3\)"),
        (np.zeros((1, 8, 8), "f"), r"layer body.conv .*\(N, C, H, W\), got \(N, 8, 8\)"),
        (np.zeros((1, 1, 3, 3), "f"), r"layer body.pool \(max_pool\).*at least 2×2.*got 1×1"),
        (np.zeros((1, 1, 10, 10), "f"), r"layer fc \(affine\)"),
        (np.zeros((99, 1, 10, 10), "f"), r"layer fc \(affine\)"),
        (np.zeros((0, 1, 8, 8), "f"), "layer body.conv .*empty"),
    ],
)
def test_errors_name_the_layer(x, message):
    params, _ = MODEL.init(fn.key(0), (1, 8, 8))
    for run in (MODEL.forward, lambda params, x: fn.apply(MODEL, params, x)):
        with pytest.raises(fn.LayerError, match=message):
            run(params, x)


@pytest.mark.parametrize("model", [fn.models.tiny_alexnet(), fn.models.resnet()], ids=["plain", "residual"])
def test_guards_and_pickling_leave_the_bits_alone(model):
    params, x = arguments(model, (3, 1, 28, 28), np.float32)
    expected = through(fn.chain(**model.children, last=UNCHANGED), params, x, fn.key(0))
    for unguarded in (model, pickle.loads(pickle.dumps(model))):
        actual = through(unguarded, params, x, fn.key(0))
        assert [a.tobytes() for a in actual] == [a.tobytes() for a in expected]
        assert not any(a.flags.writeable for a in actual)


@pytest.mark.parametrize("nest", [lambda op: op, lambda op: fn.chain(own=op)], ids=["flat", "nested"])
def test_a_users_op_stays_guarded_among_ours(nest):
    def between_relus(op):
        return fn.chain(first=fn.relu(), second=fn.relu(), own=nest(op), last=fn.relu())

    writes = fn.Op(lambda params, x: (np.negative(x, out=x), None), lambda cache, dout: fn.Grads(dout))
    with pytest.raises(ValueError, match="read-only"):
        between_relus(writes).forward({}, np.ones((2, 3)))
    drops_a_sample = fn.Op(UNCHANGED.forward, lambda cache, dout: fn.Grads(dout[:1]))
    with pytest.raises(fn.LayerError, match="expected dout like its output"):
        through(between_relus(drops_a_sample), {}, np.ones((2, 3)))
