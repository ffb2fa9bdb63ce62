"""Predicting from pictures and data files."""

import json

import numpy as np
import pytest
from PIL import Image

import fnnet as fn
import pipelines
from pipelines.pictures.glyph_style import style_of
from tests.pipelines.photos import STYLES, photograph
from tests.pipelines.samples import IMAGES, LABELS, pictures, table, write


@pytest.mark.parametrize("count", [120, pytest.param(1500, marks=pytest.mark.slow)])
def test_photos_of_digits(trained, mnist, tmp_path, count):
    generator, digits = np.random.default_rng(0), mnist.test[:count]
    for index, digit in enumerate(digits.images[:, 0]):
        photograph(digit, STYLES[index % len(STYLES)], generator, tmp_path / f"{index:05}")
    said = [row.get("label") for row in pipelines.predict(trained, tmp_path)]  # text, if it found several signs
    assert np.mean([label == right for label, right in zip(said, digits.labels.tolist(), strict=True)]) >= 0.97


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
    assert style_of(mnist.train.images) == (20, True, 14.0, 0)
    assert style_of(255 - mnist.train.images[:200].repeat(3, axis=1)) == (20, True, 14.0, 255)
    assert style_of(np.random.default_rng(0).integers(256, size=(50, 1, 28, 28), dtype=np.uint8)) is None
    moved = fn.random_shift(3).forward({}, fn.data.to_float(mnist.train.images[:200]), key=fn.key(0))[0]
    for images in (moved, mnist.train.images[:200, :, 4:24, 4:24]):
        assert style_of(images).centre is None


def test_kaggles_submission(trained, mnist, tmp_path, command):
    np.savetxt(tmp_path / "test.csv", mnist.test.images[:5].reshape(5, -1), "%d", ",")
    assert command("predict", trained.path, tmp_path / "test.csv", "--kaggle", tmp_path / "out.csv")[0] == 0
    assert (tmp_path / "out.csv").read_text() == "ImageId,Label\n1,7\n2,2\n3,1\n4,0\n5,4\n"
    assert (
        "is also an input"
        in command("predict", trained.path, tmp_path / "test.csv", "--kaggle", tmp_path / "test.csv")[2]
    )
    assert "not scored" in command("evaluate", trained.path, "--data", tmp_path / "test.csv")[2]


def test_each_answer_keeps_its_own_id(trained, mnist, tmp_path):
    (folder := tmp_path / "numbered").mkdir()
    for index in (1, 2, 10):
        Image.fromarray(mnist.test.images[index, 0]).save(folder / f"{index}.png")
    pipelines.predict(trained, folder, kaggle=(out := tmp_path / "out.csv"))
    assert out.read_text().split() == ["ImageId,Label", "1,2", "2,1", "10,0"]
    assert "2 inputs have the id 1" in pipelines.predict(trained, [folder, folder / "1.png"], kaggle=out)[-1]["error"]


@pytest.mark.parametrize("name", ["", "Nr", "specimen"])
def test_rows_keep_their_ids_under_any_name(trained, mnist, tmp_path, name):
    rows = ([own, *image.ravel()] for own, image in zip((50, 0, 3), mnist.test.images, strict=False))
    write(tmp_path, {"a.csv": table([[name, *(f"p{n}" for n in range(784))], *rows])})
    pipelines.predict(trained, tmp_path / "a.csv", kaggle=(out := tmp_path / "out.csv"))
    assert out.read_text().split()[1:] == ["50,7", "0,2", "3,1"]


def test_dark_rows_on_white_are_inverted_as_pictures_are(trained, mnist, tmp_path):
    digits = mnist.test[:30]
    np.savez(path := tmp_path / "a.npz", x=255 - digits.images, y=digits.labels)
    assert pipelines.evaluate(trained, path)["loss"] == pipelines.evaluate(trained, digits)["loss"]
    sure = [[row["confidence"] for row in pipelines.predict(trained, own)] for own in (path, digits.images)]
    assert sure[0] == sure[1]
    np.savez(path, x_train=digits.images, y_train=digits.labels, x_test=digits.images, y_test=0 * digits.labels)
    with pytest.raises(fn.InputError, match="placeholder"):
        pipelines.evaluate(trained, path)


def test_a_submission_is_replaced_only_by_a_whole_one(trained, small, tmp_path, command):
    (out := tmp_path / "out.csv").write_text(earlier := "ImageId,Label\n1,3\n")
    for inputs in ([tmp_path / "typo.csv"], [small, tmp_path / "typo.csv"], [out]):
        assert command("predict", trained.path, *inputs, "--kaggle", out)[0]
        assert out.read_text() == earlier
    (other := tmp_path / "other.csv").write_text("ImageId,Label,Notes\n")
    assert "holds something else" in command("predict", trained.path, small, "--kaggle", other)[2]
    assert command("predict", trained.path, small, "--kaggle", out)[0] == 0
    assert len(out.read_text().split()) == 101


def test_saved_inputs_replace_nothing_and_have_portable_names(trained, mnist, tmp_path):
    for index, name in enumerate(("a.png", "1-a.png")):
        Image.fromarray(mnist.test.images[index, 0]).save(tmp_path / name)
    before = (tmp_path / "1-a.png").read_bytes()
    for _ in range(2):
        pipelines.predict(trained, tmp_path / "a.png", save_inputs=tmp_path)
        pipelines.predict(trained, mnist.test.images[:1], save_inputs=tmp_path)
    assert (tmp_path / "1-a.png").read_bytes() == before
    assert {path.name for path in tmp_path.iterdir()} == {"a.png", "1-a.png", "1-a (2).png", "1-array_1.png"}


def test_skip_and_pixel_range_apply_to_picture_files(trained, mnist, tmp_path):
    for index, label in enumerate(mnist.test.labels[:2]):
        (tmp_path / str(label)).mkdir()
        Image.fromarray(mnist.test.images[index, 0] // 128).save(tmp_path / str(label) / "dim.png")
    files = sorted(tmp_path.glob("*/dim.png"))
    assert [row["label"] for row in pipelines.predict(trained, files, pixel_range="0:1")] == [2, 7]
    assert [row["label"] for row in pipelines.predict(trained, files, pixel_range="0:1", skip="2")] == [7]
    assert pipelines.evaluate(trained, tmp_path, pixel_range="0:1")["accuracy"] == 1
    Image.fromarray(mnist.test.images[0, 0]).save(files[0])
    assert "far outside" in pipelines.predict(trained, files[0], pixel_range="0:16")[0]["error"]
    assert "no split" in pipelines.predict(trained, tmp_path, split="test")[0]["error"]


def test_a_run_remembers_the_range_of_dim_pictures_and_saved_inputs_are_no_data(tmp_path):
    folder = write(tmp_path / "data", pictures("{y}/{i}.png", images=IMAGES // 16))
    run = pipelines.train(data=folder, pixel_range="0:15", model="mlp", out=tmp_path / "run", max_steps=1, report=False)
    pipelines.predict(run, folder / "0" / "0.png", save_inputs=folder / "seen")
    assert (np.asarray(Image.open(folder / "seen" / "1-0.png")) == IMAGES[0] // 16 * 17).all()
    assert pipelines.load_data(folder, pixel_range="0:15").fingerprint() == run.fingerprint
    assert "label" in pipelines.predict(run, folder / "seen")[0]


def test_a_run_on_rows_by_columns_asks_about_other_rows(tmp_path):
    for name, own in (("a", slice(24)), ("b", slice(24, 30))):
        np.savez(tmp_path / name, x=IMAGES.mT.reshape(30, -1)[own], y=LABELS[own])
    np.savez(tmp_path / "c", x=IMAGES[24:])
    order = {"row_shape": "6x6-by-columns"}
    run = pipelines.train(
        data=tmp_path / "a.npz", model="mlp", out=tmp_path / "run", max_steps=1, report=False, **order
    )
    assert 'row_shape="6x6-by-columns"' in pipelines.predict(run, tmp_path / "b.npz")[0]["error"]
    with pytest.raises(fn.InputError, match="read by columns"):
        pipelines.evaluate(run, tmp_path / "b.npz")
    rows, images = pipelines.predict(run, tmp_path / "b.npz", **order), pipelines.predict(run, tmp_path / "c.npz")
    assert [row["confidence"] for row in rows] == [row["confidence"] for row in images]
