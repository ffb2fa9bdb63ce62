"""IDX files, NumPy files and class folders, as people bring them."""

import gzip
import hashlib
import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fnnet as fn
from pipelines import load_data
from pipelines.data import formats, idx, packed_mnist, sources
from pipelines.data.load import MNIST
from tests.helpers import idx_bytes
from tests.pipelines.samples import IMAGES, LABELS, holds_the_images, picture, write

FILES = {
    "train-images-idx3-ubyte": idx_bytes(IMAGES[:24]),
    "train-labels-idx1-ubyte": idx_bytes(LABELS[:24]),
    "t10k-images-idx3-ubyte": idx_bytes(IMAGES[24:]),
    "t10k-labels-idx1-ubyte": idx_bytes(LABELS[24:]),
}


def test_the_embedded_mnist(mnist):
    sums = [hashlib.md5(gzip.decompress(path.read_bytes())).hexdigest()[:12] for path in sorted(MNIST.glob("*.gz"))]
    assert sums == ["2646ac647ad5", "27ae3e4e0951", "6bbc9ace898e", "a25bea736e30"]
    assert str(mnist).splitlines() == [
        "MNIST: 50,000 train, 10,000 validation, 10,000 test images of 1×28×28 in 10 classes",
        "  classes: 0, 1, 2, 3, 4, 5, 6, 7, 8, 9",
    ]
    assert mnist.train.images.dtype == np.uint8


@pytest.mark.parametrize("root", ["folder", "archive.zip"])
@pytest.mark.parametrize(
    "files",
    [
        FILES,
        {name.replace("-idx", ".idx"): c for name, c in FILES.items()}
        | {f"{name}/{name}": c for name, c in FILES.items()},
        {
            f"MNIST/raw/{n}{end}": pack(c)
            for n, c in FILES.items()
            for end, pack in (("", bytes), (".gz", gzip.compress))
        },
        {f"{name.upper()}.GZ": content for name, content in FILES.items()}
        | {"__MACOSX/._train-images-idx3-ubyte": b"x"},
        FILES
        | {
            "train-images-idx3-ubyte": idx_bytes(IMAGES[:24], 0x0B),
            "t10k-labels-idx1-ubyte": idx_bytes(LABELS[24:], 0x0C),
        },
        FILES
        | {
            "train-images-idx3-ubyte": idx_bytes(IMAGES[:24] / 255, 0x0D),
            "t10k-images-idx3-ubyte": idx_bytes(IMAGES[24:], 0x0E),
        },
    ],
    ids=["plain", "kaggle", "torchvision", "unpacked", "integers", "floats"],
)
def test_idx_layouts(tmp_path, root, files):
    data = load_data(write(tmp_path / root, files))
    holds_the_images(data)
    assert (len(data.train), len(data.validation)) == (20, 4)
    assert (data.test.images[:, 0] == IMAGES[24:]).all()


PACKED = gzip.compress(FILES["train-images-idx3-ubyte"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<!DOCTYPE html><title>404", "web page"),
        (b"", "empty"),
        (b"hello", "not an IDX file"),
        (FILES["train-images-idx3-ubyte"][:-1], "cut off"),
        (PACKED[:-30], "cut off"),
        (PACKED[:-8] + bytes(8), "damaged"),
        (FILES["train-images-idx3-ubyte"] + b"x", "more than its header"),
        (b"\0\0\x08\x03" + b"\x7f\xff\xff\xff" * 3, "the limit is 4 GiB"),
        (gzip.compress(b"\0\0\x08\x03" + b"\0\0\4\0" * 3), "cut off"),
        (idx_bytes(IMAGES[:23]), "23 images but 24 labels"),
        (idx_bytes(IMAGES[:0]), "no data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_idx(tmp_path, content, cause):
    with pytest.raises(fn.InputError, match=f"^[^\n]*train-images-idx3-ubyte[^\n]*{cause}[^\n]*$"):
        load_data(write(tmp_path, FILES | {"train-images-idx3-ubyte": content}))


def entry(content):
    return sources.Entry(("fuzz",), "fuzz", len(content), lambda: io.BytesIO(content))


@given(st.sampled_from(list(idx.TYPES)), st.lists(st.integers(1, 4), min_size=1, max_size=4), st.booleans(), st.data())
def test_idx_reads_what_was_written_and_survives_any_damage(code, shape, is_packed, data):
    array = np.random.default_rng(0).integers(100, size=shape)
    content = (gzip.compress if is_packed else bytes)(idx_bytes(array, code))
    np.testing.assert_array_equal(idx.read(entry(content)), array)
    with pytest.raises(fn.InputError, match=r"^fuzz: "):
        idx.read(entry(content[: data.draw(st.integers(0, len(content) - 1))]))
    place = data.draw(st.integers(0, min(24, len(content) - 1)))
    damaged = content[:place] + data.draw(st.binary(min_size=1, max_size=4)) + content[place + 1 :]
    try:
        read = idx.read(entry(damaged))
    except fn.InputError as error:
        assert str(error).startswith("fuzz: ")
    else:
        assert idx_bytes(read, (gzip.decompress(damaged) if is_packed else damaged)[2]) == (
            gzip.decompress(damaged) if is_packed else damaged
        )


def test_the_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "LIMIT", 100_000)
    np.savez_compressed(tmp_path / "big.npz", x=np.zeros((3000, 6, 6), np.uint8), y=np.zeros(3000))
    write(tmp_path, {"big.csv.gz": gzip.compress(b"0," * 60_000)})
    write(tmp_path / "big.zip", {"train.csv": b"0," * 60_000})
    for name in ("big.npz", "big.csv.gz", "big.zip"):
        with pytest.raises(fn.InputError, match=f"{name}: .*the limit"):
            load_data(tmp_path / name)


def test_twins_that_differ_are_ambiguous(tmp_path):
    with pytest.raises(fn.InputError, match="ambiguous which to use"):
        load_data(write(tmp_path, FILES | {"train-labels.idx1-ubyte": idx_bytes(LABELS[1:25])}))


def test_emnist(tmp_path):
    for split, first in (("letters", 1), ("digits", 0)):
        names = (f"emnist-{split}-train-{kind}-ubyte.gz" for kind in ("images-idx3", "labels-idx1"))
        write(tmp_path, dict(zip(names, (idx_bytes(IMAGES.mT), idx_bytes(LABELS + first)), strict=True)))
    with pytest.raises(fn.InputError, match="split= from: digits, letters"):
        load_data(tmp_path)
    data = load_data(tmp_path, split="letters")
    holds_the_images(data)
    assert "".join(data.classes) == "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


@pytest.mark.parametrize(
    "arrays",
    [
        {"x_train": IMAGES[:24], "y_train": LABELS[:24], "x_test": IMAGES[24:] / 255, "y_test": LABELS[24:]},
        {"images": np.float32(IMAGES[..., None] / 255), "labels": np.eye(3)[LABELS]},
        {"X": np.float16(IMAGES[:, None]), "Y": LABELS[:, None] * 1.0},
        {"arr_0": IMAGES.reshape(30, 36).astype(int), "arr_1": np.array(["ant", "bee", "cat"])[LABELS]},
        {"data": IMAGES, "target": LABELS, "target_names": np.array(["z", "y", "x"])},
    ],
)
def test_npz(tmp_path, arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    holds_the_images(load_data(tmp_path / "data.npz"))


def test_a_folder_with_an_array_in_each_file(tmp_path):
    for part, rows in (("train", slice(24)), ("test", slice(24, None))):
        np.save(tmp_path / f"x_{part}.npy", IMAGES[rows])
        np.savez(tmp_path / f"{part}-labels.npz", LABELS[rows])
    holds_the_images(load_data(tmp_path))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.sqrt(IMAGES) - 5, "y": LABELS}, "scale is ambiguous"),
        ({"x": IMAGES * np.nan, "y": LABELS}, "NaN"),
        ({"x": IMAGES.reshape(30, 3, 4, 3), "y": LABELS}, "first or last"),
        ({"x": IMAGES, "y": LABELS + 0.5}, "whole numbers"),
        ({"x": IMAGES, "y": np.ones((30, 3))}, "one-hot"),
        ({"x": IMAGES, "y": LABELS.astype(object)}, "pickled"),
        ({"x": IMAGES, "y": LABELS, "classes": np.array(["a", "b"])}, "label 2 is out of range"),
        ({"x": IMAGES}, "no labels"),
        ({"x": IMAGES[:0], "y": LABELS[:0]}, "no images"),
        ({"a": IMAGES, "b": LABELS}, "name them x and y"),
    ],
)
def test_bad_npz(tmp_path, arrays, cause):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(fn.InputError, match=f"data.npz: .*{cause}"):
        load_data(tmp_path / "data.npz")


@pytest.mark.parametrize(("values", "classes"), [([1, 2, 4], "0 1 2 3 4"), ([-1, 5, 1000], "-1 5 1000")])
def test_labels_keep_their_meaning(tmp_path, values, classes):
    labels = np.array(values)[LABELS]
    np.savez(tmp_path / "data.npz", x_train=IMAGES, y_train=labels, x_test=IMAGES[2:3], y_test=labels[2:3])
    data = load_data(tmp_path / "data.npz")
    assert (" ".join(data.classes), data.classes[data.test.labels[0]]) == (classes, str(values[2]))


@pytest.mark.parametrize("pattern", ["{name}/{i}.PNG", "wrapper/{part}/{name}/{i}.png"])
def test_class_folders(tmp_path, pattern):
    names = ["car", "ship", "train"]
    files = {
        pattern.format(name=names[label], i=i, part="training" if i < 24 else "Test"): picture(image)
        for i, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True))
    }
    data = load_data(write(tmp_path, files | {".DS_Store": b"x", "car/Thumbs.db": b"x", "README.txt": b"x"}))
    holds_the_images(data)
    assert list(data.classes) == names


def test_pictures_of_mixed_sizes_and_modes(tmp_path):
    files = {f"grey/{n}.png": picture(np.full((10 + n, 20), 100 * 257, np.uint16)) for n in range(4)}
    files |= {f"red/{n}.JPG": picture(np.full((30, 14 + n, 3), (254, 0, 0), np.uint8), "jpeg") for n in range(4)}
    images, labels, _ = formats.read(write(tmp_path, files)).parts["all"]
    assert images.shape == (8, 3, 13, 13)
    assert (images[labels == "grey"] == 100).all()
    assert (images[labels == "red"].mean(axis=(0, 2, 3)).round(-1) == (250, 0, 0)).all()
    assert load_data(tmp_path, image_size=9).shape == (3, 9, 9)
    with pytest.raises(fn.InputError, match=r"red/bad.png: it is not a picture"):
        load_data(write(tmp_path, {"red/bad.png": b"oops"}))


def test_the_embedded_mnist_is_what_its_files_hold(mnist):
    packed_mnist.begin()
    assert load_data().fingerprint() == load_data(MNIST).fingerprint() == mnist.fingerprint()


@pytest.mark.parametrize(
    ("code", "module"),
    [("import pipelines.cli; pipelines.cli.parser().format_help()", "numpy"),
     ("import pipelines; pipelines.train; pipelines.load_data()", "pipelines.data.formats")],
)  # fmt: skip
def test_starting_loads_only_what_it_needs(code, module):
    subprocess.run([sys.executable, "-c", f"import sys; {code}; assert {module!r} not in sys.modules"], check=True)
