"""The public checks find planted errors, and pass right ops at kinks and ties."""

import numpy as np
import pytest

import fnnet as fn
from fnnet.testing import check_gradients, check_purity
from tests.helpers import CUBE

X = np.random.default_rng(0).normal(size=(4, 5))


def spoiled(op, change):
    return fn.Op(op.forward, lambda cache, dout: change(op.backward(cache, dout)), op.init, kind=op.kind)


def one_entry_off(array):
    return array + 0.01 * (np.arange(array.size).reshape(array.shape) == 2)


@pytest.mark.parametrize(
    "wrong",
    [lambda g: 1.001 * g, np.negative, np.flip, one_entry_off, np.zeros_like, lambda g: g * np.nan, lambda g: g[:1]],
)
def test_names_the_wrong_gradient_and_no_other(wrong):
    with pytest.raises(AssertionError, match=r"^cube: the gradient of the input x is wrong[^\n]*$"):
        check_gradients(spoiled(CUBE, lambda grads: grads._replace(x=wrong(grads.x))), X)
    model = fn.chain(
        first=spoiled(CUBE, lambda g: g._replace(params={"gain": wrong(g.params["gain"])})), fc=fn.affine(2)
    )
    with pytest.raises(AssertionError, match=r"^(chain: the gradient of first.|layer first .*)gain is wrong[^\n]*$"):
        check_gradients(model, X)


def test_a_missing_gradient_and_a_stale_shortcut():
    with pytest.raises(AssertionError, match="gain is wrong"):
        check_gradients(spoiled(CUBE, lambda grads: fn.Grads(grads.x)), X)
    with pytest.raises(AssertionError, match="param_grads and backward disagree"):
        check_gradients(fn.Op(CUBE.forward, CUBE.backward, CUBE.init, lambda cache, dout: {"gain": dout[0]}), X)


@pytest.mark.parametrize("op", [fn.relu(), fn.max_pool(3, stride=2), fn.leaky_relu(0.1)], ids=repr)
def test_kinks_and_ties_neither_fail_a_right_op_nor_hide_a_wrong_one(op, mnist):
    for x in (np.zeros((2, 2, 7, 7)), np.ones((2, 2, 7, 7)), fn.data.to_float(mnist.test.images[:50])):
        check_gradients(op, x)
        with pytest.raises(AssertionError, match="backward gives"):
            check_gradients(spoiled(op, lambda grads: fn.Grads(1.01 * grads.x)), x)


def test_a_whole_network_on_real_digits(mnist):
    model = fn.models.tiny_alexnet(channels=(4, 4, 4, 4, 4), hidden=(16, 16))
    check_gradients(model, fn.data.to_float(mnist.test.images[:2]), key=fn.key(0))


SCRATCH = np.empty_like(X)


def passing(_, dout):
    return fn.Grads(dout.copy())


@pytest.mark.parametrize(
    ("forward", "backward", "message"),
    [
        (lambda p, x: (np.abs(x, out=x), None), passing, "forward changed x"),
        (lambda p, x: (x.setflags(write=False) or x, None), passing, "forward changed x"),
        (lambda p, x: (x + np.random.default_rng().random(), None), passing, "another out"),
        (lambda p, x: (np.multiply(x, 2, out=SCRATCH), None), passing, "a later call changed out"),
        (lambda p, x: (x.astype("f"), None), passing, "out .* is float32"),
        (lambda p, x: (x, None), lambda _, dout: fn.Grads(np.negative(dout, out=dout)), "backward changed dout"),
        (lambda p, x: (x, [x + 1]), lambda cache, dout: fn.Grads(cache.pop()), "backward changed cache"),
    ],
)
def test_finds_impurity(forward, backward, message):
    with pytest.raises(AssertionError, match=message):
        check_purity(fn.Op(forward, backward), X, {})


def _constant_statistics(cache, dout):
    normal, deviation, weight, _ = cache
    return fn.Grads(dout * weight / deviation, {"weight": (dout * normal).sum(axis=0), "bias": dout.sum(axis=0)})


def test_training_is_checked_by_default():
    norm = fn.batch_norm()
    with pytest.raises(AssertionError, match=r"the input x is wrong.*in training"):
        check_gradients(fn.Op(norm.definition.forward, _constant_statistics, norm.init), X)


@pytest.mark.parametrize("share", [lambda ties: ties, lambda ties: ties / ties.sum(axis=1, keepdims=True)])
def test_tied_values_may_share_a_gradient_but_not_multiply_it(share):
    def forward(params, x):
        return x.max(axis=1, keepdims=True), share(1.0 * (x == x.max(axis=1, keepdims=True)))

    op = fn.Op(forward, lambda shares, dout: fn.Grads(shares * dout))
    if share(np.ones((1, 2))).sum() == 1:
        return check_gradients(op, X)
    with pytest.raises(AssertionError, match="where values tie"):
        check_gradients(op, X)


def test_a_name_does_not_excuse_a_wrong_gradient_and_the_output_shape_is_checked():
    def forward(params, x):
        return x * params["running_gain"], params["running_gain"]

    op = fn.Op(forward, lambda gain, dout: fn.Grads(dout * gain, {"running_gain": dout.sum(axis=0)}))
    with pytest.raises(AssertionError, match="running_gain is wrong"):
        check_gradients(op, X, {"running_gain": np.ones(5)})
    with pytest.raises(AssertionError, match="out_shape"):
        check_gradients(fn.Op(CUBE.forward, CUBE.backward, lambda *a: (CUBE.init(*a)[0], (4,))), X)


def test_a_users_loss():
    def forward(params, x):
        prediction, target = x
        return float(np.abs(prediction - target).mean()), np.sign(prediction - target)

    loss = fn.Op(forward, lambda sign, dout: fn.Grads(sign * dout / sign.size))
    check_gradients(loss, (X, X[::-1]))
    check_purity(loss, (X, X[::-1]))
    with pytest.raises(AssertionError, match="backward gives"):
        check_gradients(fn.Op(forward, lambda sign, dout: fn.Grads(sign * dout)), (X, X[::-1]))


@pytest.mark.parametrize(
    ("op", "reference", "message"),
    [
        (fn.affine(3, bias=False), fn.affine(3), "no use for"),
        (fn.dropout(0.4), fn.dropout(0.5), "out differs.*in training"),
        (spoiled(CUBE, lambda grads: grads._replace(x=one_entry_off(grads.x))), CUBE, r"dx differs.* at \(0, 2\)"),
        (spoiled(CUBE, lambda g: g._replace(params={"gain": -g.params["gain"]})), CUBE, "dparams.gain differs"),
        (fn.Op(lambda p, x: (x[:, :2], None), passing), fn.relu(), r"out is of shape \(4, 2\)"),
    ],
)
def test_check_same_names_what_differs(op, reference, message):
    with pytest.raises(AssertionError, match=message):
        fn.testing.check_same(op, reference, X)


def test_integers_are_refused_as_an_input_and_left_alone_beside_one():
    for check in (check_gradients, check_purity, lambda op, x: fn.testing.check_same(op, op, x)):
        with pytest.raises(fn.InputError, match=r"got int64; pass x.astype\(float\)"):
            check(fn.relu(), np.ones((2, 3), np.int64))
    scaled = fn.Op(lambda p, x: (x[0] * x[1], x[1]), lambda counts, dout: fn.Grads((dout * counts, 0 * counts)))
    check_gradients(scaled, (X, np.arange(20).reshape(X.shape)))


def dropout_with(factors):
    def forward(params, x, key=None):
        factor = factors(key, x.shape) if key else 1.0
        return x * factor, factor

    return fn.Op(forward, lambda factor, dout: fn.Grads(dout * factor))


def test_a_dropout_may_draw_other_masks_unless_a_key_is_given():
    op = dropout_with(lambda key, shape: 2.0 * (key.generator().random(shape) < 0.5))
    fn.testing.check_same(op, fn.dropout(0.5), X)
    with pytest.raises(AssertionError, match="out differs"):
        fn.testing.check_same(op, fn.dropout(0.5), X, key=fn.key(0))
    with pytest.raises(AssertionError, match="the input x is wrong"):
        fn.testing.check_same(spoiled(op, lambda grads: fn.Grads(grads.x / 2)), fn.dropout(0.5), X)


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        (lambda key, shape: 2.0 * (fn.key(0).generator().random(shape, "f") >= 0.5), "the same for every key"),
        (lambda key, shape: 1.0 * key.generator().integers(2, size=shape), "an average"),
        (lambda key, shape: 2.0 * key.generator().integers(2, size=shape[1:]), "a variance"),
    ],
)
def test_a_dropout_must_follow_its_key_and_have_the_right_statistics(factors, message):
    with pytest.raises(AssertionError, match=message):
        fn.testing.check_same(dropout_with(factors), fn.dropout(0.5), X)


def test_check_same_makes_its_own_ties_and_names_a_wrong_factor():
    pool, x = fn.max_pool((1, 5)), X[None, None]
    last_wins = fn.Op(
        lambda p, x: pool.forward(p, x[..., ::-1]),
        lambda cache, dout: fn.Grads(pool.backward(cache, dout).x[..., ::-1]),
    )
    with pytest.raises(AssertionError, match=r"dx differs.*where values tie"):
        fn.testing.check_same(last_wins, pool, x)
    with pytest.raises(AssertionError, match="all of it is 4 times"):
        fn.testing.check_same(spoiled(pool, lambda grads: fn.Grads(4 * grads.x)), pool, x)
