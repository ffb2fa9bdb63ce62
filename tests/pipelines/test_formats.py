"""Folders that releases have written open whole, and resume."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fnnet as fn
import pipelines
from tests.pipelines.quietly import train


def stored(name, tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name(name), tmp_path / name))


def leaky(slope):
    def forward(params, x):
        return np.where(x > 0, x, slope * x), x

    return fn.Op(forward, lambda x, dout: fn.Grads(np.where(x > 0, dout, slope * dout)), kind="leaky")


def own(slope=0.1, rate=0.03):
    """The model and the optimizer of run_format_1_own and run_format_2."""
    model = fn.chain(pool=fn.avg_pool(4), flat=fn.flatten(), fc1=fn.affine(12), act=leaky(slope), fc2=fn.affine(10))
    return {"model": model, "optimizer": fn.optim.adam(lambda step: rate / (1 + step / 50))}


@pytest.fixture
def digits(mnist, tmp_path):
    """The data of those two runs."""
    np.savez(tmp_path / "digits.npz", x=mnist.test.images[:280], y=mnist.test.labels[:280])
    return tmp_path / "digits.npz"


def test_format_1(mnist, tmp_path):
    folder = stored("run_format_1", tmp_path)
    data, run = pipelines.Data(mnist.train[:500], mnist.validation[:100], mnist.test[:100]), pipelines.load_run(folder)
    assert (run.steps, len(run.history), run.settings.optimizer, run.started_in_format) == (21, 1, "adam", 1)
    assert pipelines.evaluate(run, data)["accuracy"] == pytest.approx(0.6, abs=0.011)
    assert pipelines.evaluate(run, mnist.train[:600])["left_out"] is None
    assert train(resume=folder, data=data).steps == 32
    record = json.loads((folder / "run.json").read_bytes())
    assert (record["format"], record["started_in_format"], record["settings"]["patience"]) == (2, 1, 2)
    assert pipelines.evaluate(folder, mnist.train[:600])["left_out"] == 500


def test_format_1_with_own_code_and_a_setting_that_does_not_apply(digits, tmp_path):
    folder = stored("run_format_1_own", tmp_path)
    for other, message in (
        (own(slope=-2.0), "another model"),
        (own() | {"optimizer": fn.optim.sgd(0.1)}, "another optimizer"),
        ({"model": own()["model"]}, "your own optimizer"),
    ):
        with pytest.raises(fn.InputError, match=message):
            train(resume=folder, data=digits, **other)
    run = train(resume=folder, data=pipelines.load_data(digits), patience=7, **own())
    assert run.history[-1].validation_loss == pytest.approx(1.424315, rel=1e-4)  # as 0.2.0 went on


def test_format_1_finds_its_training_images_again(digits, mnist, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the stored path of its data is relative
    run = pipelines.load_run(stored("run_format_1_own", tmp_path), own()["model"])
    assert pipelines.evaluate(run, mnist.test[:300])["left_out"] == 200


def test_format_2(digits, mnist, tmp_path):
    folder = stored("run_format_2", tmp_path)
    run = pipelines.load_run(folder, own()["model"])
    assert (run.steps, run.started_in_format, run.settings.early_stopping, bool(run.best)) == (10, 2, 3, True)
    assert pipelines.evaluate(run, digits)["accuracy"] == run.test_accuracy == 0.35
    assert pipelines.evaluate(run, mnist.test[:300])["left_out"] == 200
    for other in (own(slope=0.11), own(rate=0.031)):
        with pytest.raises(fn.InputError, match="another"):
            train(resume=folder, data=digits, **other)
    assert train(resume=folder, data=digits, **own()).history[-1].validation_loss == pytest.approx(1.424315, rel=1e-4)
