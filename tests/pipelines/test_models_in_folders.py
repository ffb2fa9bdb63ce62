"""Models of every make go into a run folder, and come out as they were."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import fnnet as fn
import pipelines
from pipelines.runs.description import describe
from pipelines.runs.migration import as_built_for_format_1
from tests.helpers import CUBE, bits, close

STORED = Path(__file__).with_name("run_with_switched_biases")


def patches(path):
    """120 images whose class is their brightest quarter."""
    labels = np.arange(120) % 4
    quarters = np.eye(4)[labels].reshape(-1, 2, 2).repeat(3, axis=1).repeat(3, axis=2)
    np.savez(path, x=(100 * quarters + np.arange(120)[:, None, None]).astype(np.uint8), y=labels)
    return path


def switched():
    return fn.chain(conv=fn.conv2d(2, 3, bias=False), own=CUBE, flat=fn.flatten(), fc=fn.affine(4, bias=True))


def test_format_1_keeps_the_biases_that_false_and_true_gave_it(tmp_path):
    """Version 0.2.0 wrote the folder, after 5 steps of `switched()` on `patches`."""
    folder, data = shutil.copytree(STORED, tmp_path / "run"), patches(tmp_path / "data.npz")
    run = pipelines.load_run(folder, switched())
    assert run.params["conv"]["bias"].any()
    close(run.params["fc"]["bias"], np.ones(4), 0.1)
    for steps in (7, 9):  # the second time, it is read in format 2
        run = pipelines.train(resume=folder, model=switched(), data=data, max_steps=2, report=False, quiet=True)
        assert (run.steps, list(run.params["conv"])) == (steps, ["weight", "bias"])


def _beside(layers, x):
    return sum(layer(x) for layer in layers.values())


def _model(block):
    return fn.chain(block=block, act=fn.relu(), flat=fn.flatten(), fc=fn.affine(4, bias=False))


NORMED = fn.chain(conv=fn.conv2d(2, 3, padding=1, bias=False), norm=fn.batch_norm())
OURS = fn.chain(
    split=fn.branches(a=fn.identity(), b=fn.max_pool(3, stride=1, padding=1)),
    twins=fn.each(NORMED),
    apart=fn.parallel(a=fn.tanh(), b=fn.frozen(fn.conv2d(2, 1))),
    join=fn.multiply(),
)


@pytest.mark.parametrize(
    ("model", "is_passed"),
    [
        (_model(OURS), False),
        (fn.plain(_model(OURS)), False),
        (_model(fn.combinator(_beside, _beside, {"a": NORMED, "b": fn.conv2d(2, 1)})), True),
    ],
    ids=["ours", "plain", "a user's"],
)
def test_combinators_resume_to_the_bit_and_export(model, is_passed, tmp_path):
    options = {"data": patches(tmp_path / "data.npz"), "report": False, "quiet": True}
    whole = pipelines.train(model=model, out=tmp_path / "whole", max_steps=4, batch_size=32, **options)
    pipelines.train(model=model, out=tmp_path / "halves", max_steps=2, batch_size=32, **options)
    run = pipelines.train(resume=tmp_path / "halves", max_steps=2, **options, **{"model": model} if is_passed else {})
    assert bits(run.params) == bits(whole.params)
    assert all(leaf.any() for path, leaf in fn.trees.leaves(run.params).items() if "running_mean" in path)
    session, x = pytest.importorskip("onnxruntime").InferenceSession, np.random.default_rng(0).random((3, 1, 6, 6), "f")
    pipelines.export(run, tmp_path / "model.onnx")
    close(session(tmp_path / "model.onnx").run(None, {"images": x})[0], fn.apply(run.model, run.params, x), 1e-5)


def test_tuples_are_exported_as_numbered_inputs_and_outputs(tmp_path):
    session = pytest.importorskip("onnxruntime").InferenceSession
    model, shapes = fn.each(fn.affine(2)), ((3,), (3,))
    params, x = model.init(fn.key(0), shapes)[0], tuple(np.random.default_rng(0).random((2, 5, 3), "f"))
    pipelines.export((model, params, shapes), tmp_path / "model.onnx")
    outs = session(tmp_path / "model.onnx").run(["logits_0", "logits_1"], {"images_0": x[0], "images_1": x[1]})
    close(outs, fn.apply(model, params, x), 1e-5)


def test_format_1_keeps_the_order_that_lenet5_had():
    old = describe(fn.chain(shift=fn.random_shift(1), **fn.models.lenet5().children))
    model = as_built_for_format_1(fn.models.lenet5(activation=CUBE), old)
    assert list(model.children) == list(old["children"])[1:]
