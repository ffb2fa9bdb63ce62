"""Doubtful data is refused with its cause, or with the flag that settles the doubt."""

import json

import numpy as np
import pytest
from PIL import Image

import fnnet as fn
from pipelines import load_data
from pipelines.data.load import Origin
from tests.helpers import idx_bytes
from tests.pipelines.layouts import (
    BACKWARDS,
    FLAT,
    PIXELS,
    RUN,
    WITH_IDS,
    beside_pictures,
    both,
    labels,
    npz,
    pixel_rows,
    rows_with,
)
from tests.pipelines.samples import IMAGES, LABELS, TEST, TRAIN, holds_the_images, picture, pictures, table, write

IDX = {"train-images-idx3-ubyte": idx_bytes(IMAGES), "train-labels-idx1-ubyte": idx_bytes(LABELS)}
QUESTIONS = {
    "writers": (pictures("{writer}/{y}/{i}.png"), "label_level=2 for 0, 1, 2", {"label_level": 2}),
    "writers in parts": (both("train/{writer}/{y}", "test/{y}"), "label_level=1 for A, B", {"label_level": 2}),
    "loose": (pictures("{y}/{i}.png") | pictures("{i}.png"), '30 of 60 .* skip="unlabelled"', {"skip": "unlabelled"}),
    "beside the parts": (
        both("a_train/{y}", "a_test/{y}") | pictures("pred/{i}.png"),
        'skip="pred"',
        {"skip": "pred"},
    ),
    "table and examples": (
        {"train.csv": pixel_rows(range(30))} | pictures("some/{y}/{i}.png", TRAIN),
        "from: csv, pictures",
        {"split": "csv"},
    ),
    "npz beside IDX": (IDX | {"more.npz": npz(x=IMAGES[:9], y=LABELS[:9])}, "from: idx, more", {"split": "idx"}),
    "IDX beside npz": (
        {n: c[:-1] for n, c in IDX.items()} | {"more.npz": npz(x=IMAGES, y=LABELS)},
        "split=",
        {"split": "npz"},
    ),
    "another test file": (
        {"train.csv": pixel_rows(range(30)), "other_test.csv": pixel_rows([1])},
        "split=",
        {"split": "csv"},
    ),
    "a test file that is not read": (
        {"train.csv": pixel_rows(range(30)), "test.h5": b""},
        'HDF5.*skip="test.h5"',
        {"skip": "test.h5"},
    ),
    "unknown files": (
        pictures("{y}/{i}.png") | pictures("3/{i}.dcm", TRAIN),
        r'24 files .*"\*.dcm"',
        {"skip": "*.dcm"},
    ),
    "folders or table": (
        pictures("part_{writer}/{i}.png") | {"l.csv": labels(range(30))},
        "label_column=.*label",
        {"label_column": "label"},
    ),
    "two columns": (
        FLAT | {"l.csv": table([("file", "sex", "dx"), *((f"{i}.png", i % 2, i % 3) for i in range(30))])},
        "from: sex, dx",
        {"label_column": "DX"},
    ),
    "missing pictures": (
        FLAT | {"l.csv": labels(range(30)) + table((f"x{i}.png", 1) for i in range(9))},
        "9 rows .*x0.png",
        {"skip": "missing"},
    ),
    "missing rows": (
        FLAT | pictures("images/x{i}.png", TEST) | {"l.csv": labels(range(30))},
        "6 of 36",
        {"skip": "unlabelled"},
    ),
    "class only in test": (
        both("train/{y}", "test/{y}") | pictures("test/new/{i}.png", TEST),
        r"no training image \(new\)",
        {"skip": "test/new"},
    ),
    "folders that a column repeats": (
        pictures("{writer}/{i}.png")
        | {"l.csv": table([("file", "batch", "label"), *((f"{i}.png", "AB"[i % 2], i % 3) for i in range(30))])},
        "label_column=.*label",
        {"label_column": "label"},
    ),
    "a table for one folder": (
        pictures("known/{i}.png") | pictures("later/x{i}.png", TEST) | {"l.csv": labels(range(30))},
        "label_column=.*label",
        {"label_column": "label", "skip": "later"},
    ),
    "placeholders": (
        pictures("train/{y}/{i}.png")
        | pictures("test/x{i}.png")
        | {"answers.csv": table((f"x{i}.png", 0) for i in range(30))},
        "all 30 test images have the label 0",
        {"skip": "answers.csv"},
    ),
    "a class of copies": (pictures("{y}/{i}.png") | pictures("all/{i}.png"), "images of all, ", {"skip": "all"}),
    "indices of parts": (
        {"a.npz": npz(x=IMAGES, y=LABELS, train_idx=TRAIN, test_idx=TEST)},
        'skip="train_idx,test_idx"',
        {"skip": "train_idx,test_idx"},
    ),
    "axes without names": (
        {"a.csv": table([["label", *(f"p_{x}_{y}" for y in range(6) for x in range(6))]]) + pixel_rows(range(30))},
        'p_1_0.*row_shape="6x6-by-columns"',
        {"row_shape": "6x6-by-columns"},
    ),
    "padded twins": (both("{y}", "0{y}"), 'class_case="merge"', {"class_case": "merge"}),
    "broken": (
        pictures("{y}/{i}.png") | {f"{n}/x.jpg": picture(IMAGES[n], "jpeg")[:-20] for n in range(3)},
        '3 pictures .*"0/x.jpg,1/x.jpg,2/x.jpg"',
        {"skip": "0/x.jpg,1/x.jpg,2/x.jpg"},
    ),
}


@pytest.mark.parametrize("layout", QUESTIONS)
def test_a_doubt_names_the_flag_that_settles_it(tmp_path, layout):
    files, question, answer = QUESTIONS[layout]
    with pytest.raises(fn.InputError, match=f"^[^\n]*{question}[^\n]*$"):
        load_data(write(tmp_path, files))
    holds_the_images(data := load_data(tmp_path, **answer))
    again = Origin.from_record(json.loads(json.dumps(data.origin.to_record()))).load()
    assert again.fingerprint() == data.fingerprint()


@pytest.mark.parametrize(
    ("layout", "classes", "count"),
    [
        ("writers", "AB", 30),
        ("loose", "012", 30),
        ("npz beside IDX", "012", 30),
        ("folders or table", ["part_A", "part_B"], 30),
    ],
)
def test_a_run_of_format_1_is_asked_nothing(tmp_path, layout, classes, count):
    data = Origin.from_record({"path": str(write(tmp_path, QUESTIONS[layout][0])), "seed": 0}).load()
    assert (data.classes, sum(map(len, data.parts.values()))) == (tuple(classes), count)


def test_a_flag_that_does_not_apply_is_refused(tmp_path):
    with pytest.raises(fn.InputError, match="label_level= does not apply"):
        load_data(write(tmp_path, IDX), label_level=1)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (both("train", "test"), "no labels"),
        (both("train/images", "test/images"), "no labels"),
        (both("train_images", "test_images") | pictures("masks/{i}.png"), "in none of the parts"),
        (both("train_images", "test_images") | pictures("train_masks/{i}.png"), "no labels"),
        (FLAT | {"l.csv": labels(range(30)) + b"0.png,2\n"}, "0.png has two labels, 0 and 2"),
        (FLAT | {"train.csv": labels(range(30)), "test.csv": labels(TEST)}, "is in the parts test and train"),
        (FLAT | {"labels.xlsx": b"PK"}, "no labels.*left out.*labels.xlsx"),
        (FLAT | {"l.csv": labels(range(29)) + b"29.png,none\n"}, "29.png, none: the label is 'none'"),
        (pictures("{y}/{i}.png", images=IMAGES // 16), 'pixel_range="0:15"'),
        ({"data_batch_1": b"\x80\x02}q"}, 'data_batch_1: it is a Python pickle.*data="cifar10"'),
        ({"usps.h5": b""}, "usps.h5: it is an HDF5 file.*numpy.savez"),
        ({"new.mat": b"MATLAB 7.3 MAT-file"}, "HDF5"),
        (RUN, "holds no data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(tmp_path, files, cause):
    with pytest.raises(fn.InputError, match=cause):
        load_data(write(tmp_path, files))


def two_pages():
    return picture(IMAGES[0], "tiff", save_all=True, append_images=[Image.fromarray(IMAGES[1])])


NOT_GUESSED = {
    "holds the classes again": pictures("{y}/{i}.png") | pictures("copy/{y}/{i}.png"),
    'skip="Unlabeled_images"': pictures("{y}/{i}.png") | pictures("Unlabeled_images/{i}.png"),
    'skip="test"': pictures("{y}/{i}.png") | pictures("test/{i}.png"),
    "from: x, y, animal": beside_pictures("x", "y", "animal", cells=lambda i: (i % 4, i % 2, i % 3)),
    "it has no labels": beside_pictures("fold", cells=lambda i: [i % 3]),
    "'.', among whole numbers": beside_pictures("label", cells=lambda i: [i % 3 or "?"]),
    "seem to be ids": {"a.csv": table([i, *IMAGES[i].ravel()] for i in range(30))},
    "ids are not in order": {"x.csv": rows_with(*PIXELS), "y.csv": labels(BACKWARDS, "{i}", ("id", "label"))},
    "ids do not match": WITH_IDS | {"y.csv": labels(range(30), "9{i}", ("id", "label"))},
    "wrapped round": {"a.npz": npz(x=(IMAGES * (IMAGES > 100)).view(np.int8), y=LABELS)},
    'skip="train"': both("train", "other"),
    "'red fox' and 'red_fox'": both("red fox", "red_fox"),
    "its column set holds 'spare'": beside_pictures("y", "set", cells=lambda i: (i % 3, ["train", "spare"][i % 2])),
    "0 to 255 and 0 to 15": {"a.npz": npz(x_train=IMAGES, y_train=LABELS, x_test=IMAGES // 16, y_test=LABELS)},
    "-1 to 1 and 0 to 1": {
        "a.npz": npz(x_train=IMAGES / 127.5 - 1, y_train=LABELS, x_test=IMAGES / 255, y_test=LABELS)
    },
    "several pages": pictures("{y}/{i}.png") | {"0/stack.tif": two_pages()},
    "spelled almost alike": beside_pictures("label", cells=lambda i: [["cat", "dog", "\uff43at."][i % 3]]),
}


@pytest.mark.parametrize("message", NOT_GUESSED)
def test_doubtful_data_is_not_read_in_silence(tmp_path, message):
    with pytest.raises(fn.InputError, match=message):
        load_data(write(tmp_path, NOT_GUESSED[message]))
