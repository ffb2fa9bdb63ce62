"""What is particular to single ops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typeguard import TypeCheckError

import fnnet as fn
from tests import reference
from tests.helpers import close, pairs


@given(pairs(1, 4), pairs(1, 5), pairs(0, 3), st.booleans())
def test_the_first_maximum_takes_the_gradient(kernel, stride, padding, is_training):
    padding = tuple(min(p, k - 1) for p, k in zip(padding, kernel, strict=True))
    generator = np.random.default_rng(0)
    x, op = generator.integers(-2, 1, (2, 2, 7, 8)).astype(float), fn.max_pool(kernel, stride=stride, padding=padding)
    out, cache = op.forward({}, x, key=fn.key(0) if is_training else None)
    dout, expected = generator.normal(size=out.shape), np.zeros(x.size)
    values, places = (
        reference.windows(a, kernel, stride, padding, fill=-np.inf) for a in (x, np.arange(x.size).reshape(x.shape))
    )
    for index in np.ndindex(out.shape):
        expected[int(places[index].flat[values[index].argmax()])] += dout[index]
    close(op.backward(cache, dout).x.ravel(), expected)


@pytest.mark.parametrize(("inverted", "kept", "at_inference"), [(True, 1 / 0.75, 1), (False, 1, 0.75)])
def test_dropout_keeps_the_expected_value(inverted, kept, at_inference):
    op, x = fn.dropout(0.25, inverted=inverted), np.ones((100, 400))
    out = op.forward({}, x, key=fn.key(0))[0]
    assert set(np.unique(out)) == {0, kept}
    assert (out == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert set(np.unique(op.forward({}, x)[0])) == {at_inference}


def test_huge_logits_give_a_finite_loss():
    loss = fn.softmax_cross_entropy()
    value, cache = loss.forward({}, (np.float32([[-431, 279, 427]]), np.array([0])))
    assert value == 858
    close(loss.backward(cache, 1.0).x, [[-1, 0, 1]])


def test_mean_squared_error_takes_labels_as_one_hot():
    assert fn.mean_squared_error().forward({}, (np.array([[1.0, 2.0]]), np.array([0])))[0] == 2


@pytest.mark.parametrize(
    ("init", "deviation"),
    [(fn.init.he, (2 / 360) ** 0.5), (fn.init.xavier, (2 / 900) ** 0.5), (fn.init.gaussian, 0.01)],
)
def test_initialisers(init, deviation):
    params, _ = fn.conv2d(60, 3, init=init, bias=1).init(fn.key(0), (40, 5, 5))
    assert params["weight"].std() == pytest.approx(deviation, rel=0.02)
    assert (params["bias"] == 1).all()


@pytest.mark.parametrize("labels", [[0, 3], [-1, 0], [0.0, 1.0], [0]])
def test_bad_labels(labels):
    with pytest.raises(fn.LayerError, match=r"softmax_cross_entropy: .*labels"):
        fn.softmax_cross_entropy().forward({}, (np.zeros((2, 3)), np.array(labels)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: fn.conv2d(0, 3),
        lambda: fn.conv2d(3, 3, groups=2),
        lambda: fn.conv2d(3, 3, dilation=2, algorithm="winograd"),
        lambda: fn.max_pool(2, padding=2),
        lambda: fn.dropout(1.0),
        lambda: fn.crop(top=-1),
        lambda: fn.chain(),
        lambda: fn.conv_transpose2d(3, 3, stride=2, output_padding=2),
        lambda: fn.conv_transpose2d(3, 2, padding=2).init(fn.key(0), (1, 3, 3)),
        lambda: fn.group_norm(2).init(fn.key(0), (3, 4, 4)),
        lambda: fn.group_norm(3).init(fn.key(0), (3,)),
        lambda: fn.upsample(0),
        lambda: fn.reshape((2, 2)).init(fn.key(0), (5,)),
        lambda: fn.normalize(0, (1, 2)).init(fn.key(0), (3, 4, 4)),
        lambda: fn.softmax_cross_entropy(class_weights=(1, -1)),
        lambda: fn.softmax_cross_entropy(class_weights=(0, 0)),
        lambda: fn.residual(fn.affine(3)).init(fn.key(0), (4,)),
    ],
)
def test_bad_settings(make):
    with pytest.raises(fn.InputError):
        make()


def test_constructors_check_types_and_take_numpy_scalars():
    with pytest.raises(TypeCheckError, match="channels"):
        fn.conv2d("16", 3)
    with pytest.raises(TypeCheckError, match="argument act of chain"):
        fn.chain(act=fn.relu)
    assert repr(fn.conv2d(np.int64(4), [np.int32(3), 1])) == repr(fn.conv2d(4, (3, 1)))
    assert fn.dropout(np.float32(0.5)).settings["rate"] == 0.5


@pytest.mark.parametrize(
    "make", [lambda **k: fn.conv2d(2, 3, **k), lambda **k: fn.chain(f=fn.flatten(), a=fn.affine(2, **k))]
)
@pytest.mark.parametrize(
    ("bias", "starts"), [(True, [[0, 0]]), (False, []), (0, [[0, 0]]), (1, [[1, 1]]), (np.False_, [])]
)
def test_bias(make, bias, starts):
    params = fn.trees.leaves(make(bias=bias).init(fn.key(0), (1, 4, 4))[0])
    assert [value.tolist() for path, value in params.items() if "bias" in path] == starts


@given(pairs(1, 5), pairs(1, 3), pairs(0, 4), pairs(0, 2), st.sampled_from([1, 3, 17]), st.sampled_from([1, 9]))
def test_transposed_convolution_on_any_geometry(kernel, stride, padding, extra, depth, batch):
    extra = extra[0] % stride[0], extra[1] % stride[1]
    op = fn.conv_transpose2d(2, kernel, stride=stride, padding=padding, output_padding=extra)
    fn.testing.check_same(op, fn.plain(op), np.random.default_rng(0).normal(size=(batch, depth, 9, 10)), tolerance=1e-9)


def test_transposed_convolution_keeps_the_size_of_the_signal_and_counts_its_work():
    op, x = fn.conv_transpose2d(32, 4, stride=2, padding=1), np.random.default_rng(0).normal(size=(2, 24, 20, 20))
    assert op.forward(op.init(fn.key(0), x.shape[1:], float)[0], x)[0].var() == pytest.approx(2, rel=0.1)
    assert fn.summarize(op, x.shape[1:])[0][2:] == ((32, 40, 40), 24 * 32 * 16 + 32, 24 * 32 * 16 * 400)


@pytest.mark.parametrize("op", [fn.group_norm(2), fn.layer_norm()], ids=lambda op: op.kind)
def test_norms_lose_no_digits_to_a_large_mean(op):
    x = np.full((2, 4, 100, 100), 1000.1, "f")
    assert np.abs(op.forward(op.init(fn.key(0), x.shape[1:])[0], x)[0]).max() < 1e-4


@pytest.mark.parametrize(("op", "expected"), [(fn.softmax(), [0, 1]), (fn.silu(), [0, 900])])
def test_huge_inputs_do_not_overflow(op, expected):
    close(op.forward({}, np.float32([[-900, 900]]))[0], [expected])


def test_normalize_takes_an_array_of_means_and_keeps_them_as_they_were():
    x = np.random.default_rng(0).normal(size=(4, 3, 5, 5))
    op = fn.normalize(means := x.mean(axis=(0, 2, 3)))
    expected, means[:] = means.copy(), 0
    assert abs(op.forward({}, x)[0].mean(axis=(0, 2, 3))).max() < 1e-12
    assert np.array_equal(op.settings["mean"], expected)
