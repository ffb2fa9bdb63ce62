"""The kinds of targets that the losses take, and mixup, which makes soft ones."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fnnet as fn
from fnnet.kernels.layout import to_hwnc, to_nchw
from tests.helpers import bits, close

SOFTMAX, SIGMOID, SQUARES = fn.softmax_cross_entropy(), fn.sigmoid_cross_entropy(), fn.mean_squared_error()


def value(loss, out, target):
    return loss.forward({}, (out, np.asarray(target)))[0]


@pytest.mark.parametrize("loss", [SOFTMAX, SIGMOID, SQUARES], ids=lambda op: op.kind)
def test_labels_for_each_pixel_in_any_form(loss):
    out = np.random.default_rng(0).normal(size=(2, 3, 3, 3))
    labels = np.random.default_rng(1).integers(3, size=(2, 3, 3))
    rows = np.moveaxis(out, 1, -1).reshape(-1, 3)
    one_hot = np.moveaxis(np.eye(3)[labels], -1, 1)
    for target in (labels, labels.astype(np.uint8), labels[:, None], one_hot, one_hot.astype(int)):
        close(value(loss, out, target), value(loss, rows, labels.ravel()))


@pytest.mark.parametrize("loss", [SIGMOID, SQUARES], ids=lambda op: op.kind)
@pytest.mark.parametrize("target", [[0, 1], [False, True], [0.0, 1.0], [[0], [1]]])
def test_a_single_output_needs_no_axis_in_its_target(loss, target):
    out = np.array([[0.3], [-2.0]])
    assert value(loss, out, target) == value(loss, out, [[0.0], [1.0]])


@pytest.mark.parametrize(
    ("loss", "shape", "target", "message"),
    [
        (SOFTMAX, (1, 3), [[1.0, 1.0, 0.0]], "add up to 1.*sigmoid_cross_entropy"),
        (SOFTMAX, (1, 2), [[1.5, -0.5]], "add up to 1"),
        (SOFTMAX, (1, 2), [[np.nan, 1]], "add up to 1"),
        (SOFTMAX, (1, 2, 4, 4), [0], r"\(N, H, W\) labels"),
        (fn.softmax_cross_entropy(class_weights=[1, 2]), (1, 3), [0], "2 class_weights"),
        (SIGMOID, (2, 1), [-1, 1], "from 0 to 1, got -1 to 1"),
        (SIGMOID, (2, 2), [0.0, 1.0], "prediction's shape"),
        (SQUARES, (1, 1, 2, 2), np.full((1, 1, 2, 2), 255, np.uint8), "to_float"),
    ],
)
def test_bad_targets(loss, shape, target, message):
    with pytest.raises(fn.LayerError, match=message):
        value(loss, np.zeros(shape), target)


def test_a_batch_of_classes_without_weight_teaches_nothing():
    loss = fn.softmax_cross_entropy(class_weights=(0, 1))
    result, cache = loss.forward({}, (np.array([[1.0, 2.0]]), np.array([0])))
    assert (result, loss.backward(cache, 1.0).x.any()) == (0, False)


def test_huge_logits_give_a_finite_sigmoid_loss():
    result, cache = SIGMOID.forward({}, (np.float32([[-900, 900]]), np.array([[1, 1]])))
    assert result == 450
    close(SIGMOID.backward(cache, 1.0).x, [[-0.5, 0]])


@pytest.mark.parametrize("shape", [(12,), (12, 4, 5)])
def test_mixup_blends_inputs_and_targets_alike(shape):
    labels = np.random.default_rng(0).integers(3, size=shape)
    x = np.moveaxis(np.eye(3, dtype="f")[labels], -1, 1)
    (first, second), targets = fn.mixup(fn.key(1), ((x, 2 * x), labels), classes=3, alpha=4)
    assert first.dtype == targets.dtype == np.float32
    assert ((targets > 0.1) & (targets < 0.9)).any()
    close(first, targets)
    close(second, 2 * targets)
    close(targets.sum(axis=0), x.sum(axis=0), 1e-6)
    close(fn.mixup(fn.key(1), (x, x), alpha=4).labels, targets)
    assert (fn.mixup(fn.key(2), (x, x), alpha=4).labels != targets).any()


@pytest.mark.parametrize("options", [{}, {"classes": 2}, {"classes": 3, "alpha": 0}])
def test_mixup_refuses(options):
    with pytest.raises(fn.InputError):
        fn.mixup(fn.key(0), (np.eye(3), np.arange(3)), **options)


def test_fit_with_mixup_learns_and_resumes(mnist):
    model, optimizer = fn.models.mlp(hidden=(32,)), fn.optim.adam(0.01)
    start = fn.Progress(fn.initial_state(model, optimizer, (1, 28, 28), seed=0))

    def run(progress, **options):
        data = mnist.train[:1000], mnist.validation[:200]
        return list(fn.fit(model, SOFTMAX, optimizer, progress, *data, batch_size=50, epochs=2, **options))

    mix = partial(fn.mixup, classes=10, alpha=1)
    steps = run(start, augment=mix)
    assert steps[-1].history[-1].validation_error < 0.25
    assert steps[-1].history[-1].train_loss > run(start)[-1].history[-1].train_loss + 0.3
    assert bits(run(steps[6], augment=mix)[-1].state.params) == bits(steps[-1].state.params)


@given(st.tuples(st.integers(1, 4), st.integers(2, 5), st.integers(1, 6), st.integers(1, 6)), st.booleans())
def test_the_fast_cross_entropy_equals_its_definition_on_a_kernels_maps(shape, is_soft):
    out = to_nchw(to_hwnc(np.random.default_rng(0).normal(size=shape)))
    target = fn.softmax().forward({}, -out)[0] if is_soft else out.argmin(axis=1)
    fn.testing.check_same(SOFTMAX, fn.plain(SOFTMAX), (out, target), tolerance=1e-9)
