"""Each fast substitute equals its definition, in both directions, on any geometry."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fnnet as fn
from fnnet.kernels import convolution, dense, depthwise, few_windows, layout
from tests.catalog import ROWS
from tests.helpers import close, pairs

shapes = st.tuples(st.integers(2, 5), st.integers(1, 6), st.integers(5, 12), st.integers(5, 12))


def has_a_kernel(op):
    return op.fast and op.fast.forward is not op.definition.forward


def same(op, shape, levels=None):
    generator = np.random.default_rng(0)
    x = generator.normal(size=shape) if levels is None else generator.integers(-1, levels, shape).astype(float)
    assert fn.plain(op).functions is not op.functions
    fn.testing.check_same(op, fn.plain(op), x, key=fn.key(0), tolerance=1e-9)


@given(
    pairs(1, 4), pairs(1, 3), pairs(0, 3), pairs(1, 2), st.integers(1, 3), st.sampled_from([1, 3, 17]),
    st.sampled_from([1, 2, 19]), st.sampled_from([1, 9]), st.sampled_from(["auto", "direct"]), st.booleans(),
)  # fmt: skip
def test_convolution(kernel, stride, padding, dilation, groups, depth, outputs, batch, algorithm, bias):
    geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    same(
        fn.conv2d(groups * outputs, kernel, **geometry, algorithm=algorithm, bias=bias), (batch, groups * depth, 8, 11)
    )


@given(pairs(1, 2), pairs(0, 3), pairs(0, 3), st.integers(1, 2), shapes)
def test_winograd(stride, overlap, padding, groups, shape):
    kernel = stride[0] + overlap[0], stride[1] + overlap[1]
    op = fn.conv2d(4, kernel, stride=stride, padding=padding, groups=groups, algorithm="winograd")
    same(op, (shape[0], groups * shape[1], *shape[2:]))


@given(pairs(1, 7), pairs(1, 2), pairs(0, 3), st.integers(2, 20), pairs(7, 24), st.booleans())
def test_depthwise_convolution(kernel, stride, padding, channels, size, bias):
    same(fn.conv2d(channels, kernel, stride=stride, padding=padding, groups=channels, bias=bias), (3, channels, *size))


@given(pairs(1, 3), pairs(1, 4), pairs(0, 2), pairs(9, 14), st.sampled_from([1, 6]))
def test_dilated_convolution_as_smaller_images(kernel, dilation, borders, size, groups):
    padding = borders[0] * dilation[0], borders[1] * dilation[1]
    same(fn.conv2d(6, kernel, padding=padding, dilation=dilation, groups=groups), (2, 6, *size))


@pytest.mark.parametrize("op", [fn.relu(), fn.hard_swish()], ids=lambda op: op.kind)
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 3, 0, 1)])
def test_activations_at_their_kinks(op, order):
    x, dout = np.random.default_rng(0).integers(-8, 9, (2, 9, 7, 11, 10)) / 2
    for gradient in (dout.transpose(order), dout.transpose(order).copy()):
        (fast, cache), (plain, saved) = (form.forward({}, x.transpose(order)) for form in (op, fn.plain(op)))
        close(fast, plain)
        close(op.backward(cache, gradient).x, fn.plain(op).backward(saved, gradient).x)


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(3, 1, 1), (3, 2, 1), (5, 2, 2), (3, 2, 7), (4, 3, 0)])
def test_depthwise_convolution_in_bands(kernel, stride, padding):
    with patch.object(depthwise, "CACHED", 1):
        same(fn.conv2d(5, kernel, stride=stride, padding=padding, groups=5), (4, 5, 13, 10))


@given(st.integers(1, 3), st.integers(2, 4), st.integers(1, 4), st.sampled_from([(), (1, 1), (5, 9)]))
def test_group_norm(groups, size, samples, pixels):
    same(fn.group_norm(groups), (samples, groups * size, *pixels))


@pytest.mark.parametrize("op", [fn.group_norm(2), fn.layer_norm()], ids=lambda op: op.kind)
def test_group_norm_loses_no_digits_to_a_large_mean(op):
    x = (1000 + np.random.default_rng(0).normal(size=(2, 4, 300, 300))).astype("f")
    fast, exact = (
        form.forward(op.init(fn.key(0), x.shape[1:], a.dtype)[0], a)[0]
        for form, a in ((op, x), (fn.plain(op), x.astype(float)))
    )
    close(fast, exact, 2e-5)


@pytest.mark.parametrize(("inputs", "groups"), [(17, 17), (1, 1)])
@pytest.mark.parametrize("stride", [1, 2])
def test_filters_of_a_single_weight(inputs, groups, stride):
    same(fn.conv2d(inputs, 1, stride=stride, groups=groups), (2, inputs, 8, 8))


def test_reordering_in_blocks():
    x = np.random.default_rng(0).normal(size=(3, 50, 33, 35))
    assert np.array_equal(layout.to_hwnc(x), x.transpose(2, 3, 0, 1))


@given(st.sampled_from([fn.max_pool, fn.avg_pool]), pairs(1, 4), pairs(1, 4), pairs(0, 3), shapes)
def test_pools_with_ties(pool, kernel, stride, padding, shape):
    same(pool(kernel, stride=stride, padding=(padding[0] % kernel[0], padding[1] % kernel[1])), shape, levels=2)


@pytest.mark.parametrize(
    "op",
    {op.kind: op for op, _ in ROWS if has_a_kernel(op) and op.kind not in ("conv2d", "affine", "group_norm")}.values(),
    ids=lambda op: op.kind,
)
@given(shape=shapes)
def test_the_others(op, shape):
    same(op, shape)


@pytest.mark.parametrize("in_place", [False, True])
@given(samples=st.integers(1, 35), inputs=st.sampled_from([5, 24, 96]), outputs=st.integers(1, 40))
def test_affine(in_place, samples, inputs, outputs):
    with patch.object(dense, "multiplies_in_place", lambda: in_place):
        same(fn.affine(outputs), (2 * samples - in_place, inputs))  # each shape is recorded only once


@pytest.mark.parametrize(("samples", "inputs", "outputs"), [(9, 1031, 1027), (1029, 70, 130)])
def test_affine_with_products_in_pieces(samples, inputs, outputs):
    same(fn.affine(outputs), (samples, inputs))


@pytest.mark.parametrize("in_place", [False, True])
def test_few_windows_on_either_family_of_blas(in_place):
    with patch.object(few_windows, "multiplies_in_place", lambda: in_place):
        convolution.plan.cache_clear()
        same(fn.conv2d(40, (3, 2), padding=1, stride=(1, 2)), (1, 7, 5, 6))
    convolution.plan.cache_clear()


@given(st.integers(1, 20), st.integers(2, 12), st.sampled_from(["u1", "i1", "i8"]))
def test_cross_entropy(samples, classes, dtype):
    generator, loss = np.random.default_rng(0), fn.softmax_cross_entropy()
    x = 5 * generator.normal(size=(samples, classes)), generator.integers(classes, size=samples).astype(dtype)
    fn.testing.check_same(loss, fn.plain(loss), x)


@pytest.mark.parametrize("form", [lambda op: op, fn.plain], ids=["fast", "plain"])
@pytest.mark.parametrize("shape", [(64, 3, 28, 28), (500, 3)])
def test_batch_norm_loses_no_digits_to_a_large_mean(form, shape):
    op, x = form(fn.batch_norm()), np.full(shape, 1000.1, "f")
    x[:, 1] += np.random.default_rng(0).normal(size=x[:, 1].shape)
    out = op.forward(op.init(fn.key(0), shape[1:])[0], x, key=fn.key(0))[0]
    assert np.abs(out[:, 0]).max() < 1e-4
    close(out[:, 1], (x[:, 1] - x[:, 1].mean(dtype=float)) / x[:, 1].std(dtype=float), 1e-4)


@pytest.mark.parametrize("form", [lambda op: op, fn.plain], ids=["fast", "plain"])
def test_batch_norm_refuses_to_train_on_one_value_a_channel(form):
    op = form(fn.batch_norm())
    with pytest.raises(fn.LayerError, match="more than one value"):
        op.forward(op.init(fn.key(0), (3, 1, 1))[0], np.ones((1, 3, 1, 1), "f"), key=fn.key(0))


def test_a_plain_model_takes_the_same_step():
    model, optimizer = fn.models.resnet(channels=(3, 4, 5)), fn.optim.sgd(0.1)
    batch = np.random.default_rng(0).normal(size=(16, 1, 12, 12)), np.arange(16) % 10
    start = fn.initial_state(fn.plain(model), optimizer, (1, 12, 12), seed=0, dtype=float)
    ends = (fn.train_step(m, fn.softmax_cross_entropy(), optimizer)(start, batch) for m in (model, fn.plain(model)))
    fn.trees.map_leaves(close, *(end.params for end in ends))
