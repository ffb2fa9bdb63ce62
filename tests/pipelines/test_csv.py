"""CSV as programs and spreadsheets save it."""

import pytest

import fnnet as fn
from pipelines import load_data
from tests.pipelines.samples import IMAGES, LABELS, holds_the_images, write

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
