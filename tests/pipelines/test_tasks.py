"""Runs whose targets are numbers, images or several labels, and whose inputs may be tuples."""

import numpy as np
import pytest

import fnnet as fn
import pipelines
from tests.helpers import bits
from tests.pipelines.quietly import train

X = np.random.default_rng(0).integers(0, 256, (140, 1, 4, 4), np.uint8)
FLOATS = fn.data.to_float(X)
QUICK = {"epochs": 4, "batch_size": 25, "optimizer": "adam", "lr": 0.1}


def parts(images, targets):
    whole = fn.Dataset(images, targets)
    return pipelines.Data(whole[:100], whole[100:120], whole[120:])


def dense(outputs):
    return fn.chain(flat=fn.flatten(), fc=fn.affine(outputs))


def outputs(run, data):
    return fn.predict(run.model, run.params, data.test.images)


def absolute_error(scale=1.0):
    def forward(params, x):
        return scale * np.abs(x[0] - x[1]).mean(), x[0] - x[1]

    return fn.Op(forward, lambda error, dout: fn.Grads(np.sign(error) * (scale * dout / error.size)), kind="l1")


def test_a_regression_with_a_loss_of_its_own_resumes_and_is_scored(tmp_path):
    data, losses = parts(X, FLOATS[:, 0, 0, :2] - 3), []
    options = QUICK | {"model": dense(2), "loss": absolute_error(), "data": data}
    whole = train(out=tmp_path / "a", callback=lambda progress: losses.append(progress.loss), **options)
    assert len(losses) == 16
    assert whole.history[-1].validation_loss < whole.history[0].validation_loss
    train(out=tmp_path / "b", max_steps=5, **options)
    for other, message in (({}, "your own loss"), ({"loss": absolute_error(2.0)}, "another loss")):
        with pytest.raises(fn.InputError, match=message):
            train(resume=tmp_path / "b", data=data, **other)
    assert bits(train(resume=tmp_path / "b", data=data, loss=absolute_error()).params) == bits(whole.params)

    error, scores = outputs(whole, data) - data.test.labels, whole.test_scores
    assert (whole.test_accuracy, whole.classes) == (None, ())
    assert scores["mean_absolute_error"] == pytest.approx(np.abs(error).mean()) == pytest.approx(scores["loss"])
    assert scores["root_mean_squared_error"] == pytest.approx(np.sqrt((error**2).mean()))
    assert scores["r_squared"] == pytest.approx(1 - (error**2).mean() / data.test.labels.var(axis=0).mean(), rel=1e-4)
    again = pipelines.load_run(whole.path, loss=absolute_error())
    assert pipelines.evaluate(again, data) == again.test_scores | {"notes": []}
    assert pipelines.evaluate(again, fn.Dataset(X, FLOATS[:, 0, 0, :2]))["left_out"] == 100
    with pytest.raises(fn.InputError, match="loss="):
        pipelines.evaluate(whole.path, data)
    with pytest.raises(fn.InputError, match=r"fn\.predict"):
        pipelines.predict(whole, X)


def test_early_stopping_follows_the_loss_and_a_named_model_fits_the_targets(tmp_path):
    noise = fn.Dataset(X, np.random.default_rng(1).normal(size=140))
    run = train(data=noise, loss="mse", out=tmp_path, early_stopping=1, optimizer="adam", epochs=50)
    assert run.stopped_early
    assert (run.output_shape, run.test_scores["count"]) == ((1,), 20)
    assert pipelines.evaluate(train(resume=tmp_path, data=noise), noise[:130])["left_out"] > 80


@pytest.mark.parametrize("loss", [fn.mean_squared_error(), fn.sigmoid_cross_entropy()], ids=repr)
def test_target_images_of_bytes_are_scored_from_0_to_1(loss, tmp_path):
    data = parts(255 - X, X)
    run = train(model=fn.conv2d(1, 1), loss=loss, data=data, out=tmp_path, **QUICK)
    out = outputs(run, data)
    said = out if loss.kind == "mean_squared_error" else 1 / (1 + np.exp(-out))
    expected = np.abs(said - FLOATS[120:]).mean()
    assert pipelines.evaluate(tmp_path, data)["mean_absolute_error"] == pytest.approx(expected, rel=1e-4)


def test_a_label_for_each_pixel_and_its_report(tmp_path):
    data, loss = parts(X, X[:, 0] // 86), fn.softmax_cross_entropy(class_weights=(1, 2, 1))
    run = train(model=fn.conv2d(3, 1), loss=loss, data=data, out=tmp_path, **QUICK)
    said, true = outputs(run, data).argmax(axis=1), data.test.labels
    overlaps = [((said == n) & (true == n)).sum() / ((said == n) | (true == n)).sum() for n in range(3)]
    assert (run.test_accuracy, run.test_scores["iou"]) == ((said == true).mean(), overlaps)
    assert "Inputs, outputs and targets" in pipelines.report(tmp_path, data).read_text(encoding="utf-8")


def test_several_labels(tmp_path):
    data = parts(X, X[:, 0, 0, :3] > 127)
    run = train(model=dense(3), loss=fn.sigmoid_cross_entropy(), data=data, out=tmp_path, **QUICK)
    said, true = outputs(run, data) > 0, data.test.labels
    assert run.test_accuracy == (said == true).mean()
    assert (run.test_scores["precision"], run.test_scores["recall"]) == (true[said].mean(), said[true].mean())


@pytest.mark.parametrize(("count", "loss"), [(1, fn.sigmoid_cross_entropy()), (2, "cross_entropy")])
def test_pairs_with_two_classes(count, loss, tmp_path):
    data = parts((X, X[::-1]), (X[:, 0, 0, 0] > X[::-1, 0, 0, 0]).astype(int))
    model = fn.chain(twins=fn.each(dense(3)), join=fn.concat(), fc=fn.affine(count))
    train(model=model, loss=loss, data=data, out=tmp_path, max_steps=3, **QUICK)
    run = train(resume=tmp_path, data=data)
    out = outputs(run, data)
    assert run.test_accuracy == ((out[:, 0] > 0 if count == 1 else out.argmax(axis=1)) == data.test.labels).mean()
    assert pipelines.evaluate(run, fn.Dataset((X, X), np.zeros(140, int)))["left_out"] == 0
    assert "1×4×4 and 1×4×4" in pipelines.summary(model, data.shape)


def test_outputs_that_are_no_answers_get_only_the_loss(tmp_path):
    def forward(params, x):
        """A contrastive loss: a small output for pairs of one kind, which have the target 1."""
        error = x[0] - (1 - x[1][:, None].astype(x[0].dtype))
        return (error**2).mean(), error

    loss = fn.Op(forward, lambda error, dout: fn.Grads(error * (2 * dout / error.size)))
    run = train(model=dense(1), loss=loss, data=parts(X, X[:, 0, 0, 0] // 128), out=tmp_path, **QUICK)
    assert (run.test_accuracy, set(run.test_scores)) == (None, {"accuracy", "loss", "count", "left_out"})


def pulling_apart(params, x):
    """An embedding's loss: samples of one class are to lie at the distance 0, and all others at 1."""
    differences = x[0][:, None] - x[0]
    error = (differences**2).sum(axis=2) - (x[1][:, None] != x[1])
    return (error**2).mean(), (error[..., None] * differences).mean(axis=1) * 8 / len(error)


EMBEDDING = fn.Op(pulling_apart, lambda gradient, dout: fn.Grads(gradient * dout))


@pytest.mark.parametrize("width", [4, 6])
def test_an_embedding_has_no_error_for_early_stopping_to_follow(width, tmp_path):
    data = parts(X, X[:, 0, 0, 0] // 64)
    run = train(model=dense(width), loss=EMBEDDING, data=data, out=tmp_path, early_stopping=2, **QUICK)
    assert (run.classes, run.test_accuracy) == ((), None)
    assert [(row.train_error, row.score) for row in run.history] == [(None, row.validation_loss) for row in run.history]


def test_the_labels_of_a_file_are_not_taken_for_their_places(tmp_path):
    images, ages = X.reshape(140, 16), 100 + X[:, 0, 0, 0] // 64 * 10
    for name, own in (("a", images), ("b", images ^ 1)):
        np.savez(tmp_path / name, x=own, y=ages)
    with pytest.raises(fn.InputError, match="for a regression"):
        train(model=dense(1), loss="mse", data=tmp_path / "a.npz", out=tmp_path / "run")
    run = train(model=dense(5), loss=fn.mean_squared_error(), data=tmp_path / "a.npz", out=tmp_path / "run", **QUICK)
    places = fn.Dataset(X ^ 1, X[:, 0, 0, 0] // 64)
    assert pipelines.evaluate(run, tmp_path / "b.npz")["loss"] == pipelines.evaluate(run, places)["loss"]


def test_one_logit_is_exported_as_two(tmp_path):
    runtime, data = pytest.importorskip("onnxruntime"), parts(X, X[:, 0, 0, 0] // 128)
    run = train(model=dense(1), loss=fn.sigmoid_cross_entropy(), data=data, out=tmp_path / "run", **QUICK)
    pipelines.export(run, tmp_path / "a.onnx")
    (logits,) = runtime.InferenceSession(tmp_path / "a.onnx").run(None, {"images": FLOATS[120:]})
    np.testing.assert_allclose(logits, np.c_[np.zeros(20), outputs(run, data)], atol=1e-5)


def test_a_run_hands_its_loss_on_where_that_suits(tmp_path):
    model, data = fn.chain(conv=fn.conv2d(2, 1), **dense(2).children), parts(X, FLOATS[:, 0, 0, :2])
    first = train(model=model, loss=absolute_error(), data=data, out=tmp_path / "a", max_steps=1)
    assert train(start=first, data=data, out=tmp_path / "b", max_steps=1).loss.kind == "l1"
    with pytest.raises(fn.InputError, match="your own loss"):
        train(start=first.path, data=data, out=tmp_path / "c")
    weighted = fn.softmax_cross_entropy(class_weights=(1, 5))
    first = train(model=model, loss=weighted, data=parts(X, X[:, 0, 0, 0] // 128), out=tmp_path / "d", max_steps=1)
    run = train(start=first, data=parts(X, X[:, 0, 0, 0] // 86), out=tmp_path / "e", max_steps=1)
    assert run.settings.loss == "cross_entropy"
    options = {"start": first, "data": parts(X, FLOATS[:, 0, 0, :3]), "loss": "mse", "out": tmp_path / "f"}
    with pytest.raises(fn.InputError, match="no trained weights fit fc"):
        train(freeze="fc", **options)
    assert train(max_steps=1, **options).output_shape == (3,)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (parts(X, FLOATS), {"model": fn.conv2d(1, 1), "loss": "mse", "mirror": True}, "would not move"),
        (parts(X, FLOATS), {"loss": "mse"}, "pass your own as model="),
        (parts(X, FLOATS[:, 0, 0]), {}, "pass one that does as loss="),
        (parts(X, np.r_[np.zeros(50), np.nan, np.ones(89)]), {"loss": "mse"}, "train targets are NaN"),
        (parts((X, X), X[:, 0, 0, 0]), {"model": fn.add(), "shift": 1}, "several inputs"),
    ],
)
def test_what_does_not_fit_is_refused_before_anything_is_written(data, options, message, tmp_path):
    with pytest.raises(fn.InputError, match=message):
        train(data=data, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_a_recipe_does_not_warp_inputs_away_from_their_targets(tmp_path):
    run = train(recipe="best", model=fn.conv2d(1, 1), loss="mse", data=parts(X, FLOATS), out=tmp_path, max_steps=1)
    assert run.model.kind == "conv2d"
