"""Which files are read as what: folders, tables of labels, and several data sets in one place."""

import gzip
import io
import json
import os
import sys
import tarfile

import numpy as np
import pytest
from PIL import Image

import fnnet as fn
from pipelines import load_data
from pipelines.data import formats
from pipelines.data.classes import class_indices
from pipelines.data.load import Origin
from pipelines.data.plan import plan
from pipelines.data.reading import Reading
from pipelines.data.sources import Entry
from tests.helpers import idx_bytes
from tests.pipelines.samples import (
    IMAGES,
    LABELS,
    TEST,
    TRAIN,
    has_own_test_part,
    holds_the_images,
    picture,
    pictures,
    table,
    write,
)


def both(train, test):
    return pictures(train + "/{i}.png", TRAIN) | pictures(test + "/{i}.png", TEST)


def labels(rows, name="{i}.png", header=("filename", "label"), separator=","):
    return table([*([header] if header else []), *((name.format(i=i), LABELS[i]) for i in rows)], separator)


def pixel_rows(rows):
    return table([LABELS[i], *IMAGES[i].ravel()] for i in rows)


def npz(**arrays):
    np.savez(content := io.BytesIO(), **arrays)
    return content.getvalue()


FLAT = pictures("images/{i}.png")
IDX = {"train-images-idx3-ubyte": idx_bytes(IMAGES), "train-labels-idx1-ubyte": idx_bytes(LABELS)}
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


RUN = {"runs/a/run.json": b"{}", "runs/a/model.safetensors": b"", "runs/a/classes.csv": pixel_rows(TEST)}
STUDY = {"studies/b/trials/0123456789abcdef.json": b"{}"}
WHOLE = {
    "table": FLAT | {"labels.csv": labels(range(30)), "classes.csv": table([(0, "a"), (1, "b"), (2, "c")])},
    "ids without zeros": pictures("{i:04}.png")
    | {"labels.csv": b"My photos\n\n" + labels(range(30), "{i}", ("image", "sort"))},
    "one-hot table": FLAT
    | {"l.csv": table([("image", "0", "1", "2"), *((f"{i}.png", *np.eye(3)[i % 3]) for i in range(30))])},
    "a table that agrees": pictures("{y}/{i}.png") | {"all.csv": table((f"{i}.png", "abc"[i % 3]) for i in range(30))},
    "own runs": pictures("{y}/{i}.png") | RUN | STUDY | pictures("runs/a/{i}.png") | pictures("studies/b/{i}.png"),
    "own runs beside a table": {"train.csv": pixel_rows(range(30))} | RUN | pictures("runs/a/{i}.png"),
    "companions": pictures("{y}/{i}.png")
    | {f"{i % 3}/{i}.{end}": b"0 1 2" for i in range(30) for end in ("MOV", "txt")},
    "inner folders": pictures("{y}/of {y} by {writer}/{i}.png") | pictures("preview.png", [0]),
    "unlabelled test": pictures("train/{y}/{i}.png") | pictures("test/unknown/{i}.png"),
    "flat test": pictures("train/{i}.png")
    | pictures("test/{i}.png")
    | {"train.csv": labels(range(30)), "sample_submission.csv": labels(TEST)},
    "flat holdout": pictures("train/{i}.png") | pictures("eval/x{i}.png") | {"train.csv": labels(range(30))},
    "test labels of -1": {"a.npz": npz(x_train=IMAGES, y_train=LABELS, x_test=IMAGES, y_test=LABELS * 0 - 1)},
    "json": FLAT | {"labels.json": json.dumps({f"{i}.png": i % 3 for i in range(30)}).encode()},
    "json records": FLAT
    | {"labels.json": json.dumps([{"id": i, "kind": i % 3} for i in range(30)], indent=1).encode()},
    "ids that are pickled": {"a.npz": npz(x=IMAGES, y=LABELS, filenames=LABELS.astype(object), ids=LABELS)},
    "features and labels": {"features.npz": npz(a=IMAGES), "labels.npz": npz(a=LABELS)},
}


@pytest.mark.parametrize("layout", WHOLE)
def test_everything_is_used_once(tmp_path, layout):
    holds_the_images(data := load_data(write(tmp_path, WHOLE[layout])))
    assert data.classes == ("0", "1", "2")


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


def test_a_plan_opens_no_file_and_accounts_for_each():
    def listed(*names):
        return [Entry(tuple(name.split("/")), name, 1, lambda: pytest.fail("opened")) for name in names]

    shown = listed(
        "cover.png", *(f"{kind}_{part}/{n}.png" for kind in "ab" for part in ("train", "test") for n in range(3))
    )
    made = plan({"pictures": shown, "document": listed("README.md")}, {}, Reading())
    assert {(item.part, item.label) for item in made.items} == {(p, k) for k in "ab" for p in ("train", "test")}
    assert made.notes == ("left out 1 file (in no part): cover.png", "left out 1 file (not data): README.md")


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


def test_a_flag_that_does_not_apply_is_refused(tmp_path):
    with pytest.raises(fn.InputError, match="label_level= does not apply"):
        load_data(write(tmp_path, IDX), label_level=1)


def test_ids_and_prepare(tmp_path):
    part = formats.read(write(tmp_path, pictures("{i}.png", [10, 2])), prepare=lambda p: np.asarray(p)[None, :2]).parts[
        "all"
    ]
    assert part.ids.tolist() == ["10.png", "2.png"] and (part.images[:, 0] == IMAGES[[10, 2], :2]).all()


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


@pytest.mark.parametrize(("layout", "count"), [("sized names", 24), ("parts inside classes", 30), ("split array", 30)])
def test_a_run_of_format_1_keeps_the_parts_that_were_drawn_for_it(tmp_path, layout, count):
    data = Origin.from_record({"path": str(write(tmp_path, WITH_PARTS[layout])), "seed": 0}).load()
    assert (sum(map(len, data.parts.values())), len(data.test)) == (count, count // 7)


def test_a_run_of_format_1_keeps_its_labels_in_the_first_column(tmp_path):
    write(tmp_path, {"a.csv": table([i % 15, *IMAGES[i].ravel()[:-1], i % 2] for i in range(30))})
    with pytest.raises(fn.InputError, match="first or last"):
        load_data(tmp_path)
    assert len(Origin.from_record({"path": str(tmp_path), "seed": 0}).load().classes) == 15


def test_the_data_command(tmp_path, command):
    folder, sheet = (
        write(tmp_path / "in", pictures("{writer}/${y}$/{i}.png") | {"notes.md": b""}),
        tmp_path / "sheet.png",
    )
    status, out, _ = command("data", folder, "--label-level", 2, "--sheet", sheet)
    assert status == 0 and "classes: $0$, $1$, $2$" in out and "notes.md" in out
    assert sum(int(count) for line in out.splitlines() if line.startswith("$") for count in line.split()[1:]) == 30
    assert command("data", folder, "--label-level", 1, "--sheet", sheet)[0] == 0
    own = folder / "A/$0$/0.png"
    assert "holds something else" in command("data", folder, "--sheet", own)[2] and own.read_bytes() == picture(
        IMAGES[0]
    )


PIXELS = [f"p{n}" for n in range(36)]
BACKWARDS = range(29, -1, -1)


def rows_with(*header, before=lambda i: (), after=lambda i: ()):
    return table([header, *([*before(i), *IMAGES[i].ravel(), *after(i)] for i in range(30))])


def beside_pictures(*header, cells):
    return FLAT | {"l.csv": table([("file", *header), *((f"{i}.png", *cells(i)) for i in range(30))])}


def in_one_cell(form, separator):
    cells = (form.format(separator.join(map(str, image.ravel()))) for image in IMAGES)
    return {"a.csv": table([("emotion", "pixels"), *zip(LABELS, cells, strict=True)])}


WITH_IDS = {"x.csv": rows_with("id", *PIXELS, before=lambda i: [i])}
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


def test_a_train_is_a_class_inside_the_parts(tmp_path):
    files = both("train/train", "test/train") | pictures("train/car/{i}.png", images=~IMAGES)
    assert load_data(write(tmp_path, files)).classes == ("car", "train")


def test_a_missing_shard_is_named():
    shard = Entry(("train-00000-of-00003.parquet",), "shard", 1, io.BytesIO)
    assert plan({"parquet": [shard]}, {}, Reading()).notes == ("train has only 1 of its 3 files",)


def test_white_drawings_on_a_clear_canvas_are_not_lost(tmp_path):
    white = np.stack([*np.full((3, *IMAGES.shape), 255, np.uint8), IMAGES], axis=-1)
    part = formats.read(write(tmp_path, pictures("{i:02}.png", images=white))).parts["all"]
    assert (part.images == IMAGES[:, None]).all()


def test_a_tar_that_announces_too_much_is_not_unpacked(tmp_path):
    (info := tarfile.TarInfo("zeros.csv")).size = 8 << 30
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(info.tobuf() + bytes(1 << 20)))
    with pytest.raises(fn.InputError, match=r"would unpack to 8\.0 GiB"):
        load_data(tmp_path / "a.tar.gz")
