"""Finding the sheet and the signs in a picture, and seeing the same pixels in every command."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import pipelines
from pipelines.pictures.glyph_style import style_of
from pipelines.pictures.preparing import preparer
from tests.pipelines.photos import drawn, enlarged, number, on_paper, on_table


@pytest.fixture(scope="module")
def digits(mnist):
    return mnist.validation.images[:, 0], "".join(map(str, mnist.validation.labels))


@pytest.fixture
def read(trained, tmp_path):
    def read(pixels, name="picture.png"):
        Image.fromarray(pixels).save(tmp_path / name)
        return pipelines.predict(trained, tmp_path / name)[0]

    return read


def test_numbers_of_two_to_five_digits(read, digits):
    images, text = digits
    spans = [slice(5 * index, 5 * index + 2 + index % 4) for index in range(20)]
    said = [read(on_paper(number(images[span], gap=8 + span.start % 20)))["label"] for span in spans]
    assert sum(label == text[span] for label, span in zip(said, spans, strict=True)) >= 18


def test_a_sloping_sheet_is_read_line_by_line(trained, digits, tmp_path, command):
    images, text = digits
    lines = [number(images[first : first + 5]) for first in range(0, 20, 5)]
    ink = np.vstack([np.pad(line, ((0, 0), (0, 420 - line.shape[1]))) for line in lines])
    ink = np.asarray(Image.fromarray(np.float32(ink)).rotate(7, Image.Resampling.BILINEAR, expand=True))
    Image.fromarray(on_paper(ink)).save(path := tmp_path / "sheet.png")
    expected = [text[first : first + 5] for first in range(0, 20, 5)]
    assert [line.split("\t")[1] for line in command("predict", trained.path, path)[1].splitlines()] == expected
    row = json.loads(command("predict", trained.path, path, "--json")[1])
    assert (row["label"], row["lines"]) == (" ".join(expected), expected)
    assert [sign["line"] for sign in row["signs"]] == [1 + index // 5 for index in range(20)]
    assert row["confidence"] == pytest.approx(np.prod([sign["confidence"] for sign in row["signs"]]))


def test_boxes_are_in_the_pixels_of_a_large_photo(read):
    ink = np.zeros((200, 200))
    ink[60:170, 20:130] = drawn((20, 0, 80, 0, 40, 100))
    photo = Image.fromarray(on_paper(ink, 0)).resize((3200, 3200))
    (sign,) = read(np.asarray(photo), "large.jpg")["signs"]
    assert sign["label"] == 7
    np.testing.assert_allclose(sign["box"], 16 * np.array([45, 64, 107, 166]), atol=32)


@pytest.mark.parametrize("angle", [0, 12, -25])
def test_a_small_sheet_on_a_dark_table(read, digits, angle):
    images, text = digits
    for span in (slice(0, 1), slice(1, 2), slice(2, 6)):
        row = read(on_table(on_paper(number(images[span])), angle))
        assert str(row["label"]) == text[span]
        assert all(sign["box"][0] > 90 and sign["box"][1] > 200 for sign in row["signs"])


@pytest.mark.parametrize(
    ("label", "strokes"),
    [
        (4, [(35, 0, 15, 60, 58, 60), (70, 5, 66, 100)]),
        (5, [(25, 8, 22, 45, 55, 45, 68, 68, 52, 98, 18, 92), (38, 2, 85, 0)]),
        (2, [(20, 18, 45, 0, 70, 22, 18, 92), (28, 100, 85, 100)]),
        (0, [(46, 0, 25, 20, 20, 50, 25, 80, 46, 100), (55, 0, 75, 20, 80, 50, 75, 80, 55, 100)]),
        (3, [(22, 8, 50, 0, 70, 22, 42, 44), (45, 53, 74, 72, 52, 100, 20, 92)]),
        ("11", [(35, 0, 30, 100), (68, 0, 63, 100)]),
    ],
)
def test_strokes_of_one_digit_stay_together(read, label, strokes):
    assert read(on_paper(drawn(*strokes)))["label"] == label


SEVEN, THREE = (20, 0, 80, 0, 40, 100), (22, 8, 50, 0, 70, 22, 42, 46, 74, 72, 52, 100, 20, 92)


def test_a_small_digit_and_an_underline_join_no_other(read):
    small = (88, 55, 100, 52, 106, 62, 94, 75, 106, 86, 100, 100, 86, 97)
    assert (
        read(on_paper(drawn([value - 12 * (n % 2 == 0) for n, value in enumerate(small)], (0, 0, 55, 0, 45, 100))))[
            "label"
        ]
        == "73"
    )
    ink = np.pad(np.hstack([drawn(SEVEN), drawn(THREE)]), ((0, 15), (0, 0)))
    ink[-4:, 20:-20] = 1
    assert read(on_paper(ink))["label"] == "73"


def test_lines_that_are_close_stay_apart(read):
    line = np.hstack([drawn(THREE), drawn(THREE)])
    assert read(on_paper(np.vstack([line, line])))["lines"] == ["33", "33"]


def test_a_small_board_on_a_light_wall(read):
    assert read(np.pad(255 - on_paper(drawn(SEVEN)), 140, constant_values=220))["label"] == 7


def test_tight_crops_and_squared_paper(read, digits):
    for image, label in zip(digits[0][:6], digits[1], strict=False):
        ink = enlarged(image, 5)
        assert read(on_paper(ink[ink.max(axis=1) > 0.3], 0))["label"] == int(label)
        rows, columns = np.indices((ink := np.pad(ink, 40)).shape)
        squares = ((rows + columns // 25) % 45 < 2) | ((columns - rows // 25) % 45 < 2)
        assert read(on_paper(np.maximum(ink, 0.5 * squares), 0))["label"] == int(label)


def test_digits_that_touch_are_reported(read, digits):
    zero, eight = (enlarged(digits[0][digits[1].index(name)]) for name in "08")
    ink = np.maximum(np.pad(zero, ((0, 0), (0, eight.shape[1] - 12))), np.pad(eight, ((0, 0), (zero.shape[1] - 12, 0))))
    assert "cannot be parted" in read(on_paper(ink))["error"]


def test_shadows_lines_and_blank_sheets_are_no_digits(read):
    rows, columns = np.indices((240, 320))
    bands = [0.45 * np.exp(-(((columns - 160 + slope * (rows - 120)) / 10) ** 2)) for slope in (0, 0.6)]
    bands += [bands[0] / (1 + np.exp((70 - rows) / 8)), 0.3 * (abs(columns - 160) < 2)]  # of a pen; a fold
    pictures = [on_paper(ink, 0) for ink in (*bands, 0.4 * (rows % 50 == 20))]
    for pixels in (*pictures, on_table(on_paper(np.zeros((120, 160))), 10)):
        assert "found no digit" in read(pixels)["error"]


def test_evaluate_sees_what_predict_sees(trained, digits, tmp_path, command):
    images, text = digits
    for index in range(12):
        (tmp_path / "photos" / text[index]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(on_paper(enlarged(images[index]))).save(tmp_path / "photos" / text[index] / f"{index}.jpg")
    rows = pipelines.predict(trained, tmp_path / "photos", save_inputs=tmp_path / "seen")
    with Image.open(rows[0]["input"]) as photo, Image.open(next((tmp_path / "seen").glob("1-*"))) as seen:
        assert (preparer(trained)(photo) == np.asarray(seen)).all()
    Image.fromarray(on_paper(number(images[:2]))).save(tmp_path / "photos" / text[0] / "two.png")
    Image.fromarray(on_paper(np.zeros((50, 50)))).save(tmp_path / "photos" / text[0] / "blank.png")
    result = pipelines.evaluate(trained, tmp_path / "photos")
    assert (result["accuracy"], result["count"] + result["left_out"], result["unreadable"]) == (1, 12, 2)
    assert "not on 2 with no sign or several" in command("evaluate", trained.path, "--data", tmp_path / "photos")[1]


@pytest.mark.parametrize("ground", [0, 255])
def test_pictures_get_the_ground_of_images_that_are_not_centred(trained, mnist, ground):
    some, shifts = mnist.validation[:30], np.random.default_rng(0).integers(-3, 4, (30, 2))
    images = np.array([np.roll(image, shift, (1, 2)) for image, shift in zip(some.images, shifts, strict=True)])
    style = style_of(images ^ ground)
    assert (style.centre, style.ground) == (None, ground)
    prepare = preparer(replace(trained, glyph_style=style))
    for image in images:
        assert all((prepare(Image.fromarray(pixels)) == image ^ ground).all() for pixels in (image[0], ~image[0]))
    photos = np.array([prepare(Image.fromarray(on_paper(enlarged(image[0]), 60))) for image in images])
    assert ([row["label"] for row in pipelines.predict(trained, photos ^ ground)] == some.labels).sum() >= 27


def test_training_pictures_are_recognised_although_they_would_be_prepared(mnist, tmp_path):
    for index, (image, label) in enumerate(zip(mnist.train.images[:84, 0], mnist.train.labels, strict=False)):
        (tmp_path / "data" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((56, 56)).save(tmp_path / "data" / str(label) / f"{index}.png")
    options = {"model": "mlp", "image_size": 28, "max_steps": 1, "report": False, "quiet": True}
    run = pipelines.train(data=tmp_path / "data", out=tmp_path / "run", **options)
    assert run.glyph_style.centre
    next((tmp_path / "data").glob("*/*.png")).unlink()
    assert pipelines.evaluate(run, tmp_path / "data")["left_out"] >= 59


@pytest.mark.parametrize("shape", [(300, 300), (1, 500)])
def test_specks_are_no_digits(read, shape):
    assert "found no digit" in read(np.uint8(255 * (np.random.default_rng(0).random(shape) < 0.02)))["error"]
