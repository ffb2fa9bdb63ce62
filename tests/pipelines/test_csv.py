"""CSV as programs and spreadsheets save it."""

import numpy as np
import pytest

import fnnet as fn
from pipelines import load_data
from pipelines.data import formats
from tests.pipelines.samples import IMAGES, LABELS, has_own_test_part, holds_the_images, table, write

ROWS = [[str(label), *map(str, image.ravel())] for image, label in zip(IMAGES, LABELS, strict=True)]
HEADER = ["label", *(f"pixel{i}" for i in range(36))]


def text(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def fractions(mark):
    return [[row[0], *(f"{int(cell) / 255:.6f}".replace(".", mark) for cell in row[1:])] for row in ROWS]


@pytest.mark.parametrize(
    "content",
    [
        text([HEADER, *ROWS]),
        text(ROWS),
        text(ROWS, " "),
        "\ufeffsep=;\r\n" + text([HEADER, *fractions(",")], ";", "\r\n"),
        text([[f'"{cell}"' for cell in row] for row in [HEADER, *fractions(",")]]),
        text(fractions("."), "\t", "\r"),
        text(
            [
                ["My digits, 2026", *[""] * 36],
                [],
                [name.upper() for name in HEADER],
                *ROWS[:9],
                [""] * 37,
                *ROWS[9:],
                [],
            ]
        ),
        text([["", *row, "", ""] for row in [HEADER, *ROWS]], ", "),
        text([[*row[1:], row[0]] for row in [["kind", *HEADER[1:]], *ROWS]]),
        text([["", *map(str, range(36)), "Class"], *([str(i), *row[1:], row[0]] for i, row in enumerate(ROWS))]),
        text([list(map(str, range(37))), *ROWS]),
        text([[*reversed(row), "note"] for row in [HEADER, *ROWS]]),
    ],
    ids=[
        "header",
        "bare",
        "spaces",
        "excel",
        "quoted",
        "tabs",
        "title",
        "margins",
        "label last",
        "pandas",
        "numbered",
        "reordered",
    ],
)
def test_csv(tmp_path, content):
    holds_the_images(load_data(write(tmp_path, {"digits.CSV": content.encode()}) / "digits.CSV"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text([HEADER, *ROWS[:5], ROWS[5][:-1], *ROWS[6:]]).encode(), "line 7 has 36 columns, not 37"),
        (text([*ROWS, ["1", "n/a", *ROWS[0][2:]]]).encode(), "line 31, column 2: 'n/a' is not a number"),
        (text([*ROWS, ["", *ROWS[0][1:]]]).encode(), "line 31: the label is empty"),
        (text([*ROWS, ["Total", *ROWS[0][1:]]]).encode(), "line 31: the label is 'Total'"),
        (text([[*row[1:], row[0]] for row in ROWS]).encode(), "first or last"),
        (text([row[:-3] for row in ROWS]).encode(), "34 columns"),
        (text([row[1:] for row in ROWS]).encode(), "no labels"),
        (text([HEADER, ROWS[0][:3], *ROWS]).encode(), "line 2 has 3 columns"),
        (text([HEADER]).encode(), "no rows"),
        (text(ROWS).encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_csv(tmp_path, content, cause):
    with pytest.raises(fn.InputError, match=f"digits.csv: .*{cause}"):
        load_data(write(tmp_path, {"digits.csv": content}) / "digits.csv")


def test_kaggles_competition_folder(tmp_path):
    files = {
        "train.csv": [HEADER, *ROWS],
        "test.csv": [row[1:] for row in [HEADER, *ROWS]],
        "sample_submission.csv": [["1", "0"]],
        "classes.csv": [["0", "zero"]],
    }
    data = load_data(
        write(tmp_path / "digit-recognizer.zip", {name: text(rows).encode() for name, rows in files.items()})
    )
    holds_the_images(data)
    assert "test part has no labels" in str(data)


def read(tmp_path, rows, name="a.csv", **choices):
    return formats.read(write(tmp_path, {name: table(rows)}) / name, **choices).parts["all"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("split", ("train", "test")),
        ("Usage", ("Training", "PublicTest")),
        ("kind", ("TRAIN", "TEST")),
        ("is_train", (1, 0)),
    ],
)
def test_a_column_of_parts_is_obeyed(tmp_path, name, cells):
    rows = [[name, *HEADER], *([cells[i >= 24], *row] for i, row in enumerate(ROWS))]
    has_own_test_part(load_data(write(tmp_path, {"a.csv": table(rows)})))


def test_a_column_of_parts_that_is_not_understood(tmp_path):
    write(tmp_path, {"a.csv": table([["split", *HEADER], *([i % 5, *row] for i, row in enumerate(ROWS))])})
    with pytest.raises(fn.InputError, match='skip="split"'):
        load_data(tmp_path)
    holds_the_images(load_data(tmp_path, skip="split"))


@pytest.mark.parametrize("name", ["x{x}y{y}", "col_{x}_row_{y}", "r{y}c{x}", "{y}x{x}", "pixel_y{y}_x{x}"])
def test_names_give_the_axes(tmp_path, name):
    images = IMAGES[:, :4]
    places = [(y, x) for x in range(6) for y in range(4)]
    rows = [[name.format(x=x, y=y) for y, x in places], *([image[place] for place in places] for image in images)]
    np.testing.assert_array_equal(read(tmp_path, rows).images[:, 0], images)


def test_the_label_may_come_last(tmp_path):
    rows = [[*row[1:], row[0]] for row in ROWS]
    assert (read(tmp_path, rows, label_column="last").labels == LABELS).all()
    assert (read(tmp_path, [[0, *row[1:]] for row in rows], "a.data").labels == LABELS).all()
    assert (read(tmp_path, [[*row[1:], row[0]] for row in fractions(".")]).labels == LABELS).all()


def test_colour_rows(tmp_path):
    images = IMAGES.reshape(-1)[: 10 * 75].reshape(10, 3, 5, 5)
    planes, mixed = images.reshape(10, -1), images.transpose(0, 2, 3, 1).reshape(10, -1)
    with pytest.raises(fn.InputError, match=r"--row-shape 3x5x5 .* --row-shape 5x5x3"):
        read(tmp_path, planes)
    for rows, choices in (
        (planes, {"row_shape": "3x5x5"}),
        (np.column_stack([LABELS[:10], mixed]), {"row_shape": "5x5x3"}),
        ([[f"{colour}{n}" for n in range(25) for colour in "rgb"], *mixed], {}),
        ([[f"pixel_{colour}_{n}" for colour in "RGB" for n in range(25)], *planes], {}),
    ):
        np.testing.assert_array_equal(read(tmp_path, rows, **choices).images, images)


def test_rows_keep_their_ids(tmp_path):
    part = read(tmp_path, [["ImageId", *HEADER[1:]], *([own, *ROWS[0][1:]] for own in ("5", "007", "x"))])
    assert (part.ids.tolist(), part.labels) == (["5", "007", "x"], None)
