"""A data set's own parts are found, and drawn parts keep copies together and stay as they were saved."""

import json

import numpy as np
import pytest

import fnnet as fn
from pipelines import load_data
from pipelines.data.load import Origin
from tests.pipelines.layouts import FLAT, beside_pictures, both, labels, npz, pixel_rows
from tests.pipelines.samples import IMAGES, LABELS, TEST, TRAIN, has_own_test_part, picture, pictures, table, write

WITH_PARTS = {
    "named parts": both("training_set/{y}", "test_set/{y}"),
    "camel case": both("greekTrain/{y}", "greekTest/{y}"),
    "joined words": both("trainset/{y}", "testset/{y}"),
    "doubled": both("seg_train/seg_train/{y}", "seg_test/seg_test/{y}"),
    "doubled once": both("data/train/train/{y}", "data/test/{y}"),
    "class and part in one name": both("{y}_train", "{y}_test"),
    "parts inside classes": both("{y}/train", "{y}/test"),
    "padded numbers": both("train/{y}", "test/0000{y}"),
    "a table for each part": both("train", "test") | {"train.csv": labels(TRAIN), "test.csv": labels(TEST)},
    "one folder, two tables": FLAT
    | {"train.txt": labels(TRAIN, header=None, separator=" "), "test.tsv": labels(TEST, "{i}", ("id", "kind"), "\t")},
    "same names in both parts": pictures("train/{i}.png", TRAIN)
    | {f"test/{i - 24}.png": picture(IMAGES[i]) for i in TEST}
    | {"trainLabels.csv": labels(TRAIN, "{i}"), "test/labels.csv": table((f"{i - 24}.png", LABELS[i]) for i in TEST)},
    "split column": FLAT
    | {
        "meta.csv": table(
            [
                ("", "path", "width", "class", "set"),
                *((i, f"C:\\my\\images\\{i}.png", 6, LABELS[i], "Train" if i < 24 else "Test") for i in range(30)),
            ],
            ";",
        )
    },
    "lists beside class folders": pictures("{y}/{i}.png")
    | {f"{n}.txt": table([f"{LABELS[i]}/{i}"] for i in own) for n, own in (("train", TRAIN), ("test", TEST))},
    "boxes for a flat test part": both("train/{y}/images", "test/images")
    | {"test/notes.txt": table(((f"{i}.png", LABELS[i], 9, i) for i in TEST), "\t")},
    "json lines": both("train", "test")
    | {
        f"{n}/metadata.jsonl": table([json.dumps({"file_name": f"{i}.png", "label": i % 3})] for i in own)
        for n, own in (("train", TRAIN), ("test", TEST))
    },
    "sized names": {"mnist_train_24.csv": pixel_rows(TRAIN), "mnist_test_6.csv": pixel_rows(TEST)},
    "loose names": {"digitsTrain.csv": pixel_rows(TRAIN), "digits test set 1k.csv": pixel_rows(TEST)},
    "labels in files of their own": {
        f"{role}_{n}.csv": table(rows[own].reshape(len(own), -1))
        for n, own in (("train", TRAIN), ("test", TEST))
        for role, rows in (("x", IMAGES), ("y", LABELS))
    },
    "arrays in folders": {
        f"{n}/data.npz": npz(x=IMAGES[own], y=LABELS[own]) for n, own in (("train", TRAIN), ("test", TEST))
    },
    "evaluation": both("training/{y}", "evaluation/{y}"),
    "trainval": both("trainval/{y}", "test/{y}"),
    "holdout with a table": both("train", "holdout") | {"l.csv": labels(range(30))},
    "holdout in a column": FLAT
    | {
        "l.csv": table([("file", "y", "set"), *((f"{i}.png", i % 3, ["train", "holdout"][i >= 24]) for i in range(30))])
    },
    "split array": {"a.npz": npz(x=IMAGES, y=LABELS, split=np.array(["train"] * 24 + ["test"] * 6))},
}


@pytest.mark.parametrize("layout", WITH_PARTS)
def test_own_parts_are_found(tmp_path, layout):
    has_own_test_part(data := load_data(write(tmp_path, WITH_PARTS[layout])))
    assert data.classes == ("0", "1", "2")


@pytest.mark.parametrize(
    "files",
    [
        both("{y}", "test/{y}"),
        both("{y}", "{y}/Testing"),
        beside_pictures("label", "is_training_img", cells=lambda i: (i % 3, int(i < 24))),
    ],
)
def test_a_test_part_needs_no_folder_for_training(tmp_path, files):
    has_own_test_part(load_data(write(tmp_path, files)))


def test_a_train_is_a_class_inside_the_parts(tmp_path):
    files = both("train/train", "test/train") | pictures("train/car/{i}.png", images=~IMAGES)
    assert load_data(write(tmp_path, files)).classes == ("car", "train")


def test_copies_stay_in_one_part(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.tile(IMAGES, (3, 1, 1)), y=np.tile(LABELS, 3))
    for seed in range(10):
        parts = [set(map(bytes, part.images)) for part in load_data(tmp_path / "a.npz", seed=seed).parts.values()]
        assert sum(map(len, parts)) == 30


def test_the_split_is_that_of_format_1(tmp_path):
    """Without copies it is so for every run, and with copies for a run that was saved in that format."""
    for times, rule in ((1, {"rule": 2}), (3, {})):
        whole = fn.Dataset(np.tile(IMAGES, (times, 1, 1)), np.tile(LABELS, times))
        np.savez(tmp_path / "a.npz", x=whole.images, y=whole.labels)
        rest, test = fn.data.split(whole, len(whole) // 7, seed=5, name="test")
        expected = (*fn.data.split(rest, len(rest) // 6, seed=5), test)
        data = Origin.from_record(
            {"path": str(tmp_path / "a.npz"), "seed": 5, "split": None, "image_size": None} | rule
        ).load()
        assert [part.images.tobytes() for part in data.parts.values()] == [part.images.tobytes() for part in expected]


@pytest.mark.parametrize(("layout", "count"), [("sized names", 24), ("parts inside classes", 30), ("split array", 30)])
def test_a_run_of_format_1_keeps_the_parts_that_were_drawn_for_it(tmp_path, layout, count):
    data = Origin.from_record({"path": str(write(tmp_path, WITH_PARTS[layout])), "seed": 0}).load()
    assert (sum(map(len, data.parts.values())), len(data.test)) == (count, count // 7)
