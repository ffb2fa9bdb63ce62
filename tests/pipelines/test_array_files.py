"""Parquet, MATLAB, CIFAR and QMNIST files are read as they are published."""

import sys

import numpy as np
import pytest

import fnnet as fn
from pipelines import load_data
from pipelines.data import formats
from pipelines.data import pictures as picture_files
from tests.helpers import idx_bytes
from tests.pipelines.layouts import COLOUR, as_mat, as_parquet, batch
from tests.pipelines.samples import (
    IMAGES,
    LABELS,
    TEST,
    TRAIN,
    has_own_test_part,
    holds_the_images,
    only_part,
    picture,
    write,
)


def test_hugging_face(tmp_path):
    def shard(rows, labels):
        stored = [{"bytes": picture(IMAGES[i]), "path": f"{i}.png"} for i in rows]
        return as_parquet({"image": stored, "label": labels}, ["z", "y", "x"])

    files = {f"mnist/train-0000{n}-of-00002.parquet": shard(TRAIN[n::2], LABELS[TRAIN[n::2]]) for n in (0, 1)}
    data = load_data(write(tmp_path, files | {"mnist/test-00000-of-00001.parquet": shard(TEST, LABELS[TEST])}))
    has_own_test_part(data)
    assert data.classes == ("z", "y", "x")
    holds_none = formats.read(write(tmp_path, {"mnist/test-00000-of-00001.parquet": shard(TEST, [-1] * 6)})).parts[
        "test"
    ]
    assert holds_none.labels is None and holds_none.ids[0] == "24.png"
    with pytest.raises(fn.InputError, match="damaged or cut off"):
        load_data(write(tmp_path, {"mnist/test-00000-of-00001.parquet": shard(TEST, LABELS[TEST])[:-9]}))


@pytest.mark.parametrize(
    "pixels", [{"image": IMAGES.tolist()}, {f"p{n}": column for n, column in enumerate(IMAGES.reshape(30, 36).T)}]
)
def test_parquet_of_numbers(tmp_path, pixels):
    content = as_parquet(pixels | {"fine": LABELS, "coarse": LABELS // 2, "split": ["train"] * 24 + ["test"] * 6})
    with pytest.raises(fn.InputError, match="label_column= from: fine, coarse"):
        load_data(write(tmp_path, {"a.parquet": content}))
    has_own_test_part(load_data(tmp_path, label_column="fine"))


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("a.parquet", "pyarrow", "parquet"), ("0/a.HEIC", "pillow_heif", "heic")]
)
def test_a_missing_extra_gives_its_command(tmp_path, monkeypatch, name, module, extra):
    picture_files.allow_heic.cache_clear()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(fn.InputError, match=rf"pip install .*\[{extra}\]"):
        load_data(write(tmp_path, {name: b"x"}))


def test_cifar(tmp_path):
    files = {f"bin/data_batch_{n + 1}.bin": batch(TRAIN[12 * n :][:12], LABELS[:12]) for n in (0, 1)}
    files |= {"bin/test_batch.bin": batch(TEST, LABELS[TEST]), "bin/batches.meta.txt": b"plane\ncar\nbird\n\n"}
    contents = formats.read(write(tmp_path / "ten.tar.gz", files))
    assert (contents.parts["train"].images == COLOUR[:24]).all() and (
        contents.parts["test"].labels == LABELS[24:]
    ).all()
    assert (
        contents.classes
        == formats.read(write(tmp_path / "ten", files) / "bin/test_batch.bin").classes
        == ("plane", "car", "bird")
    )
    write(tmp_path / "hundred", {"train.bin": batch(range(30), LABELS, LABELS + 90)})
    assert (only_part(tmp_path / "hundred").labels == LABELS + 90).all()
    assert (only_part(tmp_path / "hundred", label_column="coarse").labels == LABELS).all()


def test_svhn(tmp_path):
    content = as_mat(X=COLOUR.transpose(2, 3, 1, 0), y=np.where(LABELS, LABELS, 10)[:, None])
    part = only_part(write(tmp_path, {"train_32x32.mat": content}))
    assert (part.images == COLOUR).all() and (part.labels == LABELS).all()
    with pytest.raises(fn.InputError, match="cut off"):
        load_data(write(tmp_path, {"train_32x32.mat": content[:-999]}))


def test_matlabs_rows(tmp_path):
    write(tmp_path, {"a.mat": as_mat(data=IMAGES.mT.reshape(30, 36).T, label=LABELS)})
    with pytest.raises(fn.InputError, match='row_shape="6x6-by-columns"'):
        load_data(tmp_path)
    holds_the_images(load_data(tmp_path, row_shape="6x6-by-columns"))


def test_qmnist(tmp_path):
    eight = np.column_stack([LABELS, *[np.arange(30) + 300] * 7])
    files = {
        "qmnist-train-images-idx3-ubyte": idx_bytes(IMAGES),
        "qmnist-train-labels-idx2-int": idx_bytes(eight, 0x0C),
    }
    holds_the_images(load_data(write(tmp_path, files | {"qmnist-train-labels-idx1-ubyte": idx_bytes(LABELS)})))
