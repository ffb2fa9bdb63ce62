"""What is particular to single ops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typeguard import TypeCheckError

import fnnet as fn
from tests import reference
from tests.catalog import arguments
from tests.helpers import close


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def through(op, params, x):
    out, cache = op.forward(params, x)
    dx, dparams = op.backward(cache, np.random.default_rng(0).normal(size=out.shape).astype(x.dtype))
    return out, dx, *dparams.values()


@given(pairs(1, 5), pairs(0, 6), pairs(5, 30), st.integers(1, 3), st.sampled_from([1, 2, 17]), st.integers(1, 9))
def test_winograd_equals_direct(kernel, padding, size, groups, depth, batch):
    ops = [fn.conv2d(2 * groups, kernel, padding=padding, groups=groups, algorithm=a) for a in ("winograd", "direct")]
    params, x = arguments(ops[0], (batch, depth * groups, *size))
    for actual, expected in zip(*(through(op, params, x) for op in ops), strict=True):
        close(actual, expected)


@given(pairs(1, 4), pairs(1, 3), pairs(0, 3), pairs(1, 2), st.integers(1, 2), st.sampled_from([1, 3, 16]))
def test_direct_on_any_geometry(kernel, stride, padding, dilation, groups, depth):
    op = fn.conv2d(2, kernel, stride=stride, padding=padding, dilation=dilation, groups=groups, algorithm="direct")
    params, x = arguments(op, (2, depth * groups, 7, 9))
    close(op.forward(params, x)[0], reference.forward(op, params, x))
    fn.testing.check_gradients(op, x, params)


@pytest.mark.parametrize(
    ("shape", "channels", "kernel"),
    [
        ((64, 16, 13, 13), 64, 3),
        ((16, 512, 6, 6), 256, 3),
        ((2, 16, 150, 131), 24, 3),
        ((16, 48, 27, 27), 64, 5),
        ((32, 256, 7, 14), 64, 3),
    ],
)
def test_float32_winograd_is_close_to_float64_also_in_bands_and_blocks(shape, channels, kernel):
    auto, direct = (fn.conv2d(channels, kernel, padding=1, algorithm=algorithm) for algorithm in ("auto", "direct"))
    params, x = arguments(auto, shape, np.float32)
    assert auto.forward(params, x)[1].saved.algorithm == "winograd"
    exact = through(direct, fn.trees.map_leaves(np.float64, params), np.float64(np.abs(x)))
    for actual, expected in zip(through(auto, params, np.abs(x)), exact, strict=True):
        close(actual, expected, 2e-5)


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


MODEL = fn.chain(body=fn.chain(conv=fn.conv2d(2, 3), pool=fn.max_pool(2)), flat=fn.flatten(), fc=fn.affine(3))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((1, 1, 8, 8)), r"layer body.conv \(conv2d\): expected float32.*got float64.*astype"),
        (np.zeros((1, 3, 8, 8), "f"), r"layer body.conv .*\(1, 3, 8, 8\).*\(2, 1, 3, 3\)"),
        (np.zeros((1, 8, 8), "f"), r"layer body.conv .*\(N, C, H, W\), got \(N, 8, 8\)"),
        (np.zeros((1, 1, 3, 3), "f"), "layer body.pool .*at least 2×2.*got 1×1"),
        (np.zeros((1, 1, 10, 10), "f"), "layer fc "),
        (np.zeros((0, 1, 8, 8), "f"), "layer body.conv .*empty"),
    ],
)
def test_errors_name_the_layer(x, message):
    params, _ = MODEL.init(fn.key(0), (1, 8, 8))
    for run in (MODEL.forward, lambda params, x: fn.apply(MODEL, params, x)):
        with pytest.raises(fn.LayerError, match=message):
            run(params, x)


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
