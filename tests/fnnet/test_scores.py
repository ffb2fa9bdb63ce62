"""Losses and accuracies for targets of every form."""

import tracemalloc

import numpy as np
import pytest
from toolz import last

import fnnet as fn
from tests.helpers import close

GENERATOR = np.random.default_rng(0)
LOGITS, LABELS = GENERATOR.normal(size=(200, 4)), GENERATOR.integers(4, size=200)
SIDES, MAPS, MASKS = LABELS % 2, GENERATOR.normal(size=(200, 2, 8)), GENERATOR.integers(2, size=(200, 8))
MSE = fn.mean_squared_error()


def loss_of(function):
    return fn.Op(lambda params, x: (function(x[0].ravel(), x[1].ravel()).mean(), None), lambda cache, dout: None)


ANY = loss_of(lambda out, target: out)
ON_LOGITS = loss_of(lambda z, y: np.logaddexp(0, z) - y * z)
ON_PROBABILITIES = loss_of(lambda p, y: -(y * np.log(p) + (1 - y) * np.log(1 - p)))
RIGHT, RIGHT_SIDE = (LOGITS.argmax(1) == LABELS).mean(), ((LOGITS[:, 0] > 0) == SIDES).mean()


@pytest.mark.parametrize(
    ("out", "targets", "loss", "accuracy"),
    [
        (LOGITS, LABELS[:, None], ANY, RIGHT),
        (LOGITS, np.eye(4)[LABELS], MSE, RIGHT),
        (LOGITS, np.eye(4, dtype=int)[LABELS], ANY, RIGHT),
        (LOGITS, LOGITS + 1, MSE, None),
        (LOGITS, 1.0 * (LOGITS > 0), MSE, None),
        (LOGITS[:, :1], LABELS, ANY, None),
        (LOGITS[:, :1], SIDES, ON_LOGITS, RIGHT_SIDE),
        (LOGITS[:, 0, None], 1.0 * SIDES[:, None], ON_LOGITS, RIGHT_SIDE),
        (1 / (1 + np.exp(-LOGITS[:, :1])), SIDES, ON_PROBABILITIES, RIGHT_SIDE),
        (0.5 + LOGITS[:, :1], 1.0 * SIDES[:, None], MSE, RIGHT_SIDE),
        (MAPS, MASKS, ANY, (MAPS.argmax(1) == MASKS).mean()),
        (MAPS, SIDES, ANY, None),
    ],
)
def test_the_accuracy_is_true_or_none(out, targets, loss, accuracy):
    model = fn.chain(same=fn.identity())
    assert fn.evaluate(model, loss, {}, fn.Dataset(out, targets)).accuracy == pytest.approx(accuracy)


def test_top_k_and_confusion_take_a_column_of_labels_and_refuse_what_they_cannot_score():
    assert fn.metrics.top_k_accuracy(LOGITS, LABELS[:, None], 1) == RIGHT
    assert fn.metrics.confusion_matrix(LOGITS, LABELS[:, None]).trace() == round(200 * RIGHT)
    for logits, labels in ((MAPS, SIDES), (LOGITS, LABELS + 1), (LOGITS, LABELS[:9]), (LOGITS[:, :1], SIDES)):
        with pytest.raises(fn.InputError, match=r"expected \(N, classes\) logits"):
            fn.metrics.top_k_accuracy(logits, labels, 1)


def test_a_regression_follows_its_validation_loss():
    model, data = fn.affine(1), fn.Dataset(LOGITS, LOGITS[:, :1] * 3 + 1)

    def history(rate):
        optimizer = fn.optim.sgd(rate)
        start = fn.Progress(fn.initial_state(model, optimizer, (4,), seed=0))
        return last(
            fn.fit(model, MSE, optimizer, start, data, data, batch_size=50, epochs=8, plateau=1, early_stopping=2)
        ).history

    assert [(row.rate_scale, row.validation_error) for row in history(0.01)] == [(1, None)] * 8
    assert len(history(0.0)) == 3


def _spread(params, x):
    centred = x[0] - x[0].mean(axis=0)
    return (centred**2).sum(), centred


@pytest.mark.parametrize("shards", [1, 2, 5])
def test_a_loss_that_sums_and_couples_samples_sees_the_whole_batch(shards):
    model, sgd, loss = (
        fn.affine(3),
        fn.optim.sgd(1.0),
        fn.Op(_spread, lambda centred, dout: fn.Grads(2 * centred * dout)),
    )
    fn.testing.check_gradients(loss, (LOGITS, LABELS))
    start = fn.initial_state(model, sgd, (4,), seed=0, dtype=float)
    value, grads = fn.loss_and_grads(model, loss, start.params, (LOGITS, LABELS))
    centred = LOGITS - LOGITS.mean(axis=0)
    close(grads["weight"], 2 * centred.T @ centred @ start.params["weight"])
    end = fn.train_step(model, loss, sgd, shards=shards)(start, (LOGITS, LABELS))
    close(end.params["weight"], start.params["weight"] - grads["weight"])
    close([end.loss, fn.evaluate(model, loss, start.params, fn.Dataset(LOGITS, LABELS)).loss], [value, value])


@pytest.mark.parametrize(
    "loss",
    [
        fn.softmax_cross_entropy(class_weights=(1, 1, 1, 50)),
        fn.softmax_cross_entropy(class_weights=(0, 1, 2, 3), label_smoothing=0.1),
        fn.softmax_cross_entropy(),
        fn.Op(_spread, lambda centred, dout: None),
    ],
)
def test_evaluate_gives_the_loss_of_the_whole_set(loss):
    out, labels = np.tile(LOGITS, (12, 1)).astype("f"), np.sort(np.tile(LABELS, 12))
    score = fn.evaluate(fn.identity(), loss, {}, fn.Dataset(out, labels))
    assert score.loss == pytest.approx(loss.forward({}, (out, labels))[0], rel=1e-5)
    assert score.accuracy == (out.argmax(axis=1) == labels).mean()


@pytest.mark.parametrize("weights", [None, range(1, 33)])
def test_evaluate_does_not_keep_the_outputs_of_each_pixel(weights):
    model, loss = fn.conv2d(32, 1), fn.softmax_cross_entropy(class_weights=weights and tuple(weights))
    params, masks, peaks = model.init(fn.key(0), (1, 8, 8))[0], np.zeros((1024, 1, 8, 8), np.uint8), []
    for count in (128, 1024):
        tracemalloc.start()
        fn.evaluate(model, loss, params, fn.Dataset(masks, masks)[:count], workers=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize("classes", [1, 2, 4])
def test_nan_is_a_mistake(classes):
    labels = np.array([0, 0, 1, 0, 1])
    out = np.eye(classes)[labels] if classes > 1 else labels[:, None] - 0.5
    out[0], out[1, 0], out[2, -1] = np.nan, np.nan, np.nan
    assert fn.evaluate(fn.identity(), fn.sigmoid_cross_entropy(), {}, fn.Dataset(out, labels)).accuracy == 0.4
    if classes > 1:
        assert [fn.metrics.top_k_accuracy(out, labels, k) for k in (1, classes)] == [0.4, 0.4]
        assert fn.metrics.confusion_matrix(out, labels)[:2, :2].tolist() == [[1, 2], [1, 1]]


DICE = loss_of(lambda p, y: 1 - 2 * (p * y).sum() / (p.sum() + y.sum() + 1e-6))


@pytest.mark.parametrize("shape", [(200, 1, 2, 4), (200, 2, 4)])
@pytest.mark.parametrize(("last", "loss"), [(fn.identity(), fn.sigmoid_cross_entropy()), (fn.sigmoid(), DICE)])
def test_a_binary_mask_has_a_pixel_accuracy(last, loss, shape):
    data = fn.Dataset(MAPS[:, 0].reshape(200, 1, 2, 4), MASKS.reshape(shape))
    assert fn.evaluate(last, loss, {}, data).accuracy == pytest.approx(((MAPS[:, 0] > 0) == MASKS).mean())


def test_a_softmax_over_a_single_class_is_always_right():
    data = fn.Dataset(np.full((4, 1), 3, "f"), np.zeros(4, int))
    assert fn.evaluate(fn.identity(), fn.softmax_cross_entropy(), {}, data).accuracy == 1
