"""Predicting from pictures and data files."""

import json

import numpy as np
import pytest
from PIL import Image

import fnnet as fn
import pipelines
from pipelines.pictures.glyph_style import style_of
from tests.pipelines.photos import STYLES, photograph


@pytest.mark.parametrize("count", [120, pytest.param(1500, marks=pytest.mark.slow)])
def test_photos_of_digits(trained, mnist, tmp_path, count):
    generator, digits = np.random.default_rng(0), mnist.test[:count]
    for index, digit in enumerate(digits.images[:, 0]):
        photograph(digit, STYLES[index % len(STYLES)], generator, tmp_path / f"{index:05}")
    assert np.mean([row.get("label") for row in pipelines.predict(trained, tmp_path)] == digits.labels) >= 0.97


def test_bad_and_blank_pictures_do_not_stop_the_rest(trained, mnist, tmp_path, command):
    Image.fromarray(mnist.test.images[0, 0]).save(tmp_path / "digit.png")
    paper = np.linspace(150, 240, 300) + np.random.default_rng(0).normal(0, 6, (200, 300))
    Image.fromarray(np.uint8(paper.clip(0, 255))).save(tmp_path / "paper.jpg")
    Image.new("RGBA", (50, 50)).save(tmp_path / "clear.png")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "paper.jpg").read_bytes()[:2000])
    status, out, errors = command(
        "predict", trained.path, tmp_path / "gone.png", tmp_path, "--json", "--save-inputs", tmp_path / "seen"
    )
    assert (status, json.loads(out)["label"]) == (1, 7)
    assert (errors.count("\n"), errors.count("found no digit")) == (4, 2)
    assert (np.asarray(Image.open(next((tmp_path / "seen").iterdir()))) == mnist.test.images[0, 0]).all()


def test_only_data_like_mnist_counts_as_glyphs(mnist):
    assert style_of(mnist.train.images) == (20, True, 14.0)
    moved = fn.random_shift(3).forward({}, fn.data.to_float(mnist.train.images[:200]), key=fn.key(0))[0]
    for images in (moved, mnist.train.images[:200, :, 4:24, 4:24], 255 - mnist.train.images[:200]):
        assert style_of(images) is None


def test_kaggles_submission(trained, mnist, tmp_path, command):
    np.savetxt(tmp_path / "test.csv", mnist.test.images[:5].reshape(5, -1), "%d", ",")
    assert command("predict", trained.path, tmp_path / "test.csv", "--kaggle", tmp_path / "out.csv")[0] == 0
    assert (tmp_path / "out.csv").read_text() == "ImageId,Label\n1,7\n2,2\n3,1\n4,0\n5,4\n"
    assert (
        "holds something else"
        in command("predict", trained.path, tmp_path / "test.csv", "--kaggle", tmp_path / "test.csv")[2]
    )
    assert "not scored" in command("evaluate", trained.path, "--data", tmp_path / "test.csv")[2]
