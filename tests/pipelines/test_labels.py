"""Each image keeps its label, and each class gets a usable name."""

import json
import os
import sys

import numpy as np
import pytest

import fnnet as fn
from pipelines import load_data
from pipelines.data.classes import class_indices
from pipelines.data.load import Origin
from tests.pipelines.layouts import BACKWARDS, FLAT, PIXELS, WITH_IDS, beside_pictures, labels, pixel_rows, rows_with
from tests.pipelines.samples import IMAGES, LABELS, TEST, TRAIN, holds_the_images, pictures, table, write


def in_one_cell(form, separator):
    cells = (form.format(separator.join(map(str, image.ravel()))) for image in IMAGES)
    return {"a.csv": table([("emotion", "pixels"), *zip(LABELS, cells, strict=True)])}


AS_PEOPLE_SAVE = {
    "labels in another order": WITH_IDS | {"y.csv": labels(BACKWARDS, "{i}", ("id", "label"))},
    "labels before their ids": WITH_IDS | {"y.csv": table((LABELS[i], i) for i in BACKWARDS)},
    "pandas' row numbers": {
        "x.csv": rows_with("", *PIXELS, before=lambda i: [i]),
        "y.csv": labels(BACKWARDS, "{i}", ("", 0)),
    },
    "a row that pandas renamed": {"a.csv": table([[0, *(f"0.{n}" for n in range(1, 37))]]) + pixel_rows(range(30))},
    "joined files": {"a.csv": b"".join(table([["label", *PIXELS]]) + pixel_rows(own) for own in (TRAIN, TEST))},
    "R's row numbers": {
        "a.csv": rows_with('""', *(f"V{n}" for n in range(1, 38)), before=lambda i: [f'"{i + 1}"', i % 3])
    },
    "a row of sums": {"a.csv": pixel_rows(range(30)) + table([["Total", *IMAGES.sum(axis=0).ravel()]])},
    "pixels in one cell": in_one_cell("{}", " "),
    "pixels as a list": in_one_cell('"[{}]"', ", "),
    "folds and remarks": beside_pictures("fold", "sort", "remarks", cells=lambda i: (i % 2, i % 3, '"two\nlines"')),
    "a missing label": pictures("images/x.png", [0]) | FLAT | {"l.csv": labels(range(30)) + b"x.png,NA\n"},
    "a label that is null": pictures("images/30.png", [0])
    | FLAT
    | {"l.jsonl": table([json.dumps({"file": f"{i}.png", "label": i % 3 if i < 30 else None})] for i in range(31))},
    "a file server's previews": pictures("{y}/{i}.png") | pictures("{y}/@eaDir/{i}.png/small.png"),
}


@pytest.mark.parametrize("layout", AS_PEOPLE_SAVE)
def test_each_image_keeps_its_label(tmp_path, layout):
    holds_the_images(data := load_data(write(tmp_path, AS_PEOPLE_SAVE[layout])))
    assert data.classes == ("0", "1", "2")


def test_a_run_of_format_1_keeps_its_labels_in_the_first_column(tmp_path):
    write(tmp_path, {"a.csv": table([i % 15, *IMAGES[i].ravel()[:-1], i % 2] for i in range(30))})
    with pytest.raises(fn.InputError, match="first or last"):
        load_data(tmp_path)
    assert len(Origin.from_record({"path": str(tmp_path), "seed": 0}).load().classes) == 15


@pytest.mark.parametrize(
    ("train", "test", "classes"),
    [
        (["cat", "caf\u00e9", "dog"], ["Cat", "cafe\u0301", "DOG "], ("caf\u00e9", "cat", "dog")),
        (["a", "A", "b"], ["a", "A", "b"], ("A", "a", "b")),
        (["a\nb", "\x1b[2J", "c"], ["a\nb", "\x1b[2J", "c"], ("\\x1b[2J", "a\\nb", "c")),
        ([b"caf\xe9", b"caf\xc3\xa9", b"x"], [b"caf\xe9", b"caf\xc3\xa9", b"x"], ("caf\u00e9", "caf\\xe9", "x")),
    ],
)
def test_class_names(tmp_path, train, test, classes):
    np.savez(tmp_path / "a.npz", x_train=IMAGES, y_train=np.array(train)[LABELS], x_test=IMAGES[:3], y_test=test)
    data = load_data(tmp_path / "a.npz")
    assert data.classes == classes
    assert sorted(data.test.labels) == [0, 1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_a_folder_name_that_is_not_utf8(tmp_path):
    data = load_data(write(tmp_path, pictures(os.fsdecode(b"\xe9{y}/{i}.png"))))
    assert data.classes[0] == "\\xe90" and "\\xe90/0.png" in str(data).encode().decode()


def test_labels_match_a_runs_classes_loosely():
    assert class_indices(np.array(["00003", "CAT", "a"]), None, ("3", "cat", "A", "a")).tolist() == [0, 1, 3]
