"""A score is of unseen images, and a report replaces nothing but its own earlier form."""

import csv
import json
import tracemalloc

import numpy as np
import pytest

import fnnet as fn
import pipelines
from pipelines.inference.measures import answers, as_text
from pipelines.runs import seen
from tests.pipelines.quietly import train

QUICK = {"model": fn.chain(flat=fn.flatten(), fc=fn.affine(10)), "epochs": 1}


def saved(path, part):
    np.savez(path, x=part.images, y=part.labels)
    return path


def counts(*arguments):
    result = pipelines.evaluate(*arguments)
    return result["count"], result["left_out"]


@pytest.fixture(scope="module")
def run(mnist, tmp_path_factory):
    """It has trained on 100 of the first 140 test digits."""
    folder = tmp_path_factory.mktemp("scores")
    return train(data=saved(folder / "140.npz", mnist.test[:140]), out=folder / "run", **QUICK)


def test_a_shuffled_and_extended_copy_does_not_leak(run, mnist, tmp_path):
    more = mnist.test[:150][::-1]
    assert counts(run.path) == counts(run.path, run.origin.path) == (20, 0)
    assert counts(run.path, saved(tmp_path / "more.npz", more)) == (50, 100)
    assert counts(run.path, fn.Dataset(more.images / 255, more.labels)) == (50, 100)
    with pytest.raises(fn.InputError, match="all 100 images were trained on"):
        pipelines.evaluate(run, run.origin.load().train)


def test_another_split_does_not_leak(run, tmp_path):
    other = train(data=run.origin.path, out=tmp_path, split_seed=1, **QUICK)
    first, second = ({image.tobytes() for image in r.origin.load().train.images} for r in (run, other))
    assert counts([run, other], run.origin.path) == (140 - len(first | second), len(first | second))
    data = other.origin.load()
    assert counts(run, data)[1] == sum(image.tobytes() in first for image in data.test.images) > 0


def test_training_images_in_a_given_test_part_are_left_out(mnist, tmp_path):
    run = train(data=pipelines.Data(mnist.train[:90], mnist.test[:9], mnist.train[80:99]), out=tmp_path / "a", **QUICK)
    said = fn.predict(run.model, run.params, mnist.train.images[90:99]).argmax(1)
    assert run.test_accuracy == (said == mnist.train.labels[90:99]).mean()
    assert train(data=pipelines.Data(*[mnist.train[:90]] * 3), out=tmp_path / "b", **QUICK).test_accuracy is None


def test_hashes_part_images_that_differ_in_one_pixel():
    images = 128 * np.eye(81, dtype=np.uint8).reshape(81, 1, 9, 9)
    assert len(set(seen.hashes(images))) == len(set(seen.hashes(images * 1e-5 - 3))) == 81


def test_ties_go_to_the_lower_class():
    given = answers(np.float32([[1, 1, 0], [1, 1, 0], [0, 1, 2]]), np.array([0, 1, 0]))
    assert (given.rank.tolist(), given.said.tolist()) == ([0, 1, 2], [0, 0, 2])


def test_a_report_on_other_data_leaves_the_runs_own(run, mnist, tmp_path):
    (run.path / "report.html").write_text("own")
    page = pipelines.report(run, saved(tmp_path / "other.npz", mnist.test[130:160]))
    assert (run.path / "report.html").read_text() == "own"
    assert "other.npz" in page.read_text(encoding="utf-8")
    assert json.loads((page.with_suffix("") / "scores.json").read_bytes())["count"] >= 20


def test_odd_class_names_stay_text(mnist, tmp_path, command):
    names = ("a\rb", "\x1b[2Jc", "caf\udce9", "猫")
    data = pipelines.Data(*(fn.Dataset(p.images[:20], p.labels[:20] % 4) for p in mnist.parts.values()), names)
    run = pipelines.train(data=data, out=tmp_path / "run", model="mlp", epochs=1, quiet=True)
    text = as_text(pipelines.evaluate(run.path, data))
    assert ("top-5" in text, text.replace("\n", "").isprintable()) == (False, True)
    table = (run.path / "report" / "classes.csv").read_bytes()
    assert table.startswith(b"\xef\xbb\xbf")
    rows = csv.DictReader(table.decode("utf-8-sig").splitlines())
    assert [row["name"] for row in rows] == [r"a\rb", r"\x1b[2Jc", r"caf\xe9", "猫"]
    np.savez(tmp_path / "x.npz", x=data.train.images)
    assert command("predict", run.path, tmp_path / "x.npz")[1].replace("\t", "").replace("\n", "").isprintable()


@pytest.mark.slow
def test_a_report_for_many_classes_takes_little_memory(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(3, 10_000, 1, 4, 4), dtype=np.uint8)
    data = pipelines.Data(*(fn.Dataset(part, np.arange(10_000)) for part in images))
    run = train(data=data, out=tmp_path, model=fn.chain(flat=fn.flatten(), fc=fn.affine(10_000)), max_steps=1)
    tracemalloc.start()
    pipelines.report(run, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8  # one float32 for each pair of classes would be 4e8


@pytest.mark.parametrize(
    ("loss", "last", "probabilities"),
    [
        (fn.mean_squared_error(), fn.softmax(), lambda out: out),
        (fn.mean_squared_error(), fn.sigmoid(), lambda out: out),
        (fn.sigmoid_cross_entropy(), fn.identity(), lambda out: 1 / (1 + np.exp(-out))),
        (fn.softmax_cross_entropy(), fn.identity(), np.exp),
    ],
)
def test_outputs_mean_what_the_loss_makes_of_them(mnist, tmp_path, loss, last, probabilities):
    model, test = fn.chain(flat=fn.flatten(), fc=fn.affine(10), last=last), mnist.test[:50]
    run = train(model=model, loss=loss, data=mnist.train[:300], max_steps=3, out=tmp_path)
    shares = probabilities(fn.predict(run.model, run.params, test.images))
    expected = -np.log(shares[np.arange(50), test.labels] / shares.sum(axis=1)).mean()
    assert pipelines.evaluate(run, test)["loss"] == pytest.approx(expected, 1e-4)
