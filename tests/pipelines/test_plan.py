"""Each file is used once or is accounted for, and the data command shows what was read."""

import io
import json

import numpy as np
import pytest

from pipelines import load_data
from pipelines.data.plan import plan
from pipelines.data.reading import Reading
from pipelines.data.sources import Entry
from tests.pipelines.layouts import FLAT, RUN, labels, npz, pixel_rows
from tests.pipelines.samples import IMAGES, LABELS, TEST, holds_the_images, picture, pictures, table, write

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


def test_a_plan_opens_no_file_and_accounts_for_each():
    def listed(*names):
        return [Entry(tuple(name.split("/")), name, 1, lambda: pytest.fail("opened")) for name in names]

    shown = listed(
        "cover.png", *(f"{kind}_{part}/{n}.png" for kind in "ab" for part in ("train", "test") for n in range(3))
    )
    made = plan({"pictures": shown, "document": listed("README.md")}, {}, Reading())
    assert {(item.part, item.label) for item in made.items} == {(p, k) for k in "ab" for p in ("train", "test")}
    assert made.notes == ("left out 1 file (in no part): cover.png", "left out 1 file (not data): README.md")


def test_a_missing_shard_is_named():
    shard = Entry(("train-00000-of-00003.parquet",), "shard", 1, io.BytesIO)
    assert plan({"parquet": [shard]}, {}, Reading()).notes == ("train has only 1 of its 3 files",)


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
