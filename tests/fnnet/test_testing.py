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
