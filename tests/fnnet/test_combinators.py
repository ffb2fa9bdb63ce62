"""Combinators, ours and those of users: what passes through them, and what they refuse."""

import pickle

import numpy as np
import pytest

import fnnet as fn
from tests.helpers import bits, close, through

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


@pytest.mark.parametrize("nest", [lambda op: op, lambda op: fn.chain(own=op)], ids=["flat", "nested"])
def test_a_users_op_stays_guarded_among_ours(nest):
    def between_relus(op):
        return fn.chain(first=fn.relu(), second=fn.relu(), own=nest(op), last=fn.relu())

    writes = fn.Op(lambda params, x: (np.negative(x, out=x), None), lambda cache, dout: fn.Grads(dout))
    with pytest.raises(ValueError, match="read-only"):
        between_relus(writes).forward({}, np.ones((2, 3)))
    drops_a_sample = fn.Op(UNCHANGED.forward, lambda cache, dout: fn.Grads(dout[:1]))
    with pytest.raises(fn.LayerError, match=r"layer own.*the input x is wrong"):
        through(between_relus(drops_a_sample), {}, np.ones((2, 3)))


def _gated_forward(layers, x):
    return x + layers["times"]((layers["value"](x), layers["gate"](x)))


def _gated_backward(layers, dout):
    dvalue, dgate = layers["times"](dout)
    return dout + layers["value"](dvalue) + layers["gate"](dgate)


def _twice(layers, x):
    return layers["op"](layers["op"](x))


NORMED = fn.chain(norm=fn.batch_norm(momentum=1.0), fc=fn.affine(6))
GATED = fn.combinator(_gated_forward, _gated_backward, {"value": NORMED, "gate": fn.tanh(), "times": fn.multiply()})
TWICE = fn.combinator(_twice, _twice, fn.chain(fc=fn.affine(6), act=fn.tanh(), drop=fn.dropout(0.2)))
X, LABELS = np.random.default_rng(0).normal(3, 2, (40, 6)), np.arange(40) % 6
XENT, SGD = fn.softmax_cross_entropy(), fn.optim.sgd(0.1)


def stepped(model, x, shape=(6,)):
    return fn.train_step(model, XENT, SGD)(fn.initial_state(model, SGD, shape, seed=0, dtype=float), (x, LABELS))


@pytest.mark.parametrize("op", [GATED, TWICE], ids=["gated", "twice"])
def test_a_users_combinator_works_as_ours_do(op):
    fn.testing.check_gradients(op, X)
    fn.testing.check_purity(op, X)
    fn.testing.check_same(pickle.loads(pickle.dumps(op)), fn.plain(op), X, key=fn.key(0))
    params = stepped(op, X).params
    close(fn.apply(op, params, X), op.forward(params, X)[0])


def test_statistics_move_and_layers_are_listed_inside_a_users_combinator():
    model = fn.chain(block=GATED)
    close(stepped(model, X).params["block"]["value"]["norm"]["running_var"], X.var(axis=0, ddof=1))
    names = ["block.value.norm", "block.value.fc", "block.gate", "block.times"]
    assert [row.name for row in fn.summarize(model, (6,))] == names


@pytest.mark.parametrize("track", [None, NORMED.track])
def test_statistics_that_are_hidden_in_an_op_are_refused_with_the_fix(track):
    opaque = fn.Op(NORMED.forward, NORMED.backward, NORMED.init, track=track, kind="mine")
    with pytest.raises(fn.LayerError, match=r"layer own \(mine\).*fnnet.combinator"):
        stepped(fn.chain(own=opaque), X)


@pytest.mark.parametrize(
    ("backward", "word"),
    [(lambda layers, d: layers["op"](d), "less"), (lambda layers, d: _twice(layers, _twice(layers, d)), "more")],
)
def test_both_routes_call_each_child_equally_often(backward, word):
    with pytest.raises(fn.LayerError, match=f"{word} often"):
        stepped(fn.combinator(_twice, backward, fn.affine(6)), X)


def test_each_shares_params_and_pools_statistics():
    block = fn.chain(split=fn.branches(a=fn.conv2d(8, 1), b=fn.conv2d(8, 3, padding=1)), join=fn.concat())
    params, shapes = fn.each(block).init(fn.key(0), ((3, 16, 16), (3, 9, 9)))
    assert shapes == ((16, 16, 16), (16, 9, 9))
    assert bits(params) == bits(block.init(fn.key(0), (3, 16, 16))[0])
    twins = fn.chain(twins=fn.each(NORMED), join=fn.add())
    end = stepped(twins, (X, X**2), ((6,), (6,)))
    close(end.params["twins"]["norm"]["running_var"], np.concatenate([X, X**2]).var(axis=0, ddof=1))
    assert sum(row.parameters for row in fn.summarize(twins, ((6,), (6,)))) == 12 + 42
    close(fn.activations(twins, end.params, (X, X**2))["twins.fc"][1], fn.apply(NORMED, end.params["twins"], X**2))


def test_each_call_of_a_shared_layer_draws_its_own_mask():
    first, second = fn.each(fn.dropout(0.5)).forward({}, (X, X), key=fn.key(0))[0]
    assert (first != second).any()


def test_tuples_go_through_a_whole_run():
    model = fn.chain(inputs=fn.parallel(a=fn.affine(6), b=fn.identity()), join=fn.add())
    data = fn.Dataset((X, 9.0 * np.eye(6)[LABELS]), LABELS)
    start = fn.Progress(fn.initial_state(model, SGD, ((6,), (6,)), seed=0))
    *_, end = fn.fit(model, XENT, SGD, start, data, data, batch_size=16, epochs=30)
    assert end.history[-1].validation_error == 0
    fn.testing.check_gradients(fn.parallel(a=fn.affine(2), b=fn.tanh()), data.images)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (fn.chain(split=fn.branches(a=fn.relu(), b=fn.relu()), act=fn.tanh()), r"layer act.*tuple of 2.*concat"),
        (fn.chain(join=fn.concat()), r"layer join.*expected a tuple"),
        (fn.chain(two=fn.parallel(a=fn.relu(), b=fn.relu())), r"layer two \(parallel\).*tuple of 2"),
        (fn.chain(split=fn.branches(a=fn.relu(), b=fn.flatten()), join=fn.add()), "number of axes"),
        (fn.chain(split=fn.branches(a=fn.relu(), b=fn.max_pool(2)), join=fn.multiply()), "equal or 1"),
        (fn.chain(split=fn.branches(a=fn.relu(), b=fn.max_pool(2)), join=fn.concat()), "only in their channels"),
        (fn.residual(fn.avg_pool(8)), r"residual: its body gives \(N, 1, 1, 1\)"),
    ],
)
@pytest.mark.parametrize("count", [2, 200])
def test_values_that_do_not_fit_together_are_refused_for_any_number_of_images(op, message, count):
    with pytest.raises(fn.LayerError, match=message):
        fn.apply(op, {}, np.ones((count, 1, 8, 8)))


def test_a_users_op_may_have_the_kind_of_a_combinator():
    double = fn.Op(lambda params, x: (2 * x, None), lambda _, dout: fn.Grads(2 * dout), kind="chain")
    close(fn.apply(double, {}, X), 2 * X)


def test_frozen_layers_run_at_inference_stay_as_they_are_and_at_the_start_get_no_backward():
    no_backward = fn.Op(UNCHANGED.forward, lambda cache, dout: pytest.fail("it went back too far"))
    base = fn.frozen(fn.chain(normed=NORMED, drop=fn.dropout(0.5), spy=no_backward))
    model = fn.chain(base=base, fc=fn.affine(6), last=fn.frozen(NORMED))
    start, end = fn.initial_state(model, SGD, (6,), seed=0, dtype=float).params, stepped(model, X).params
    assert [name for name in start if bits(start[name]) != bits(end[name])] == ["fc"]
    close(model.forward(start, X, key=fn.key(0))[0], fn.apply(model, start, X))
