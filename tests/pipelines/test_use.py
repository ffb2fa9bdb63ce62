"""Evaluating, exporting and reporting."""

import csv
import json

import numpy as np
import pytest

import fnnet as fn
import pipelines
from tests.catalog import ROWS, arguments, name
from tests.helpers import CUBE, close, idx_bytes
from tests.pipelines.photos import NAMES, coloured_folders


def test_a_real_run_learns(trained):
    metrics = json.loads((trained.path / "metrics.json").read_text())
    assert metrics["test_accuracy"] > 0.987
    assert (metrics["steps"], len(metrics["history"])) == (trained.steps, 1)


def test_evaluate_scores_a_file_whole_even_if_it_lacks_classes(trained, mnist, tmp_path, command):
    some = mnist.test[np.isin(mnist.test.labels, (3, 8))][:131]
    (tmp_path / "images.idx").write_bytes(idx_bytes(some.images[:, 0]))
    (tmp_path / "labels.idx").write_bytes(idx_bytes(some.labels))
    result = json.loads(command("evaluate", trained.path, "--data", tmp_path / "images.idx", "--json")[1])
    said = fn.apply(trained.model, trained.params, fn.data.to_float(some.images)).argmax(1)
    assert (result["count"], result["accuracy"]) == (131, (said == some.labels).mean())
    assert np.flatnonzero(np.sum(result["confusion"], axis=1)).tolist() == [3, 8]
    assert result["classes"][3]["recall"] == (said[some.labels == 3] == 3).mean()


def test_evaluate_refuses_other_shapes_and_labels(trained, mnist, tmp_path):
    images = mnist.test.images[:9]
    for x, y, message in (
        (images[..., 1:], np.ones(9), "1×28×27, but .* 1×28×28"),
        (images, np.arange(9) + 2, "label 10"),
    ):
        np.savez(tmp_path / "data.npz", x=x, y=y)
        with pytest.raises(fn.InputError, match=f"data.npz: .*{message}"):
            pipelines.evaluate(trained, tmp_path / "data.npz")


def test_an_ensemble_averages_probabilities(trained, small, tmp_path, command):
    other = pipelines.train(data=small, out=tmp_path, model="mlp", epochs=1, quiet=True, report=False)
    test = pipelines.load_data(small).test
    scores = np.exp([np.float64(fn.predict(run.model, run.params, test.images)) for run in (trained, other)])
    mean = (scores / scores.sum(-1, keepdims=True)).mean(0)
    rows = [json.loads(line) for line in command("predict", trained.path, other.path, small, "--json")[1].splitlines()]
    close([row["confidence"] for row in rows], mean.max(1), 1e-5)
    close(pipelines.evaluate([trained, other], small)["loss"], -np.log(mean[np.arange(100), test.labels]).mean(), 1e-5)


def test_a_folder_of_photos_from_training_to_report(tmp_path):
    folder = coloured_folders(tmp_path / "photos", 14, (16, 30))
    run = pipelines.train(data=folder, out=tmp_path / "run", batch_size=10, epochs=6, optimizer="adam", quiet=True)
    assert (list(run.classes), run.test_accuracy, run.glyph_style) == (NAMES, 1, None)
    assert {row["label"] for row in pipelines.predict(run.path, folder / NAMES[1])} == {NAMES[1]}
    assert pipelines.evaluate(run.path, folder)["count"] == 6
    page = (run.path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;&amp;bold" in page
    assert "<b>" not in page
    assert page.count("<img") == page.count('src="data:image/png') == len(list(run.path.glob("report/*.png"))) == 5
    with (run.path / "report" / "classes.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == [*NAMES[:2], "'=1+1"]


@pytest.mark.slow
def test_alexnet_learns_through_the_papers_pipeline(tmp_path):
    folder = coloured_folders(tmp_path / "photos", 21, (200, 400))
    run = pipelines.train(data=folder, out=tmp_path / "run", model="alexnet", batch_size=16, epochs=6, quiet=True)
    assert list(run.model.children)[:4] == ["random_crop", "mirror", "color_noise", "normalize"]
    assert (run.settings.ten_crop, run.test_accuracy) == (True, 1)


def onnx_logits(path, x):
    return pytest.importorskip("onnxruntime").InferenceSession(path).run(None, {"images": x})[0]


@pytest.mark.parametrize(("op", "shape"), ROWS, ids=name)
def test_every_op_exports(op, shape, tmp_path):
    params, x = arguments(op, shape, np.float32)
    pipelines.export((op, params, shape[1:]), tmp_path / "op.onnx")
    pytest.importorskip("onnx").checker.check_model(tmp_path / "op.onnx", full_check=True)
    close(onnx_logits(tmp_path / "op.onnx", x), fn.apply(op, params, x), 1e-5)


def test_a_run_exports_with_a_free_batch_size(trained, mnist, tmp_path, command):
    assert command("export", trained.path, tmp_path / "model.onnx")[0] == 0
    for count in (1, 300):
        x = fn.data.to_float(mnist.test.images[:count])
        np.testing.assert_allclose(
            onnx_logits(tmp_path / "model.onnx", x), fn.apply(trained.model, trained.params, x), atol=1e-3
        )
    with pytest.raises(fn.InputError, match=r"layer own \(cube\) has no ONNX form"):
        pipelines.export((fn.chain(own=CUBE), {}, (3,)), tmp_path / "own.onnx")
