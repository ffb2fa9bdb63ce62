"""Archives are read like folders, and both are held to the limits on size and on files."""

import gzip
import tarfile

import numpy as np
import pytest

import fnnet as fn
from pipelines import load_data
from pipelines.data import sources
from tests.pipelines.layouts import as_mat, as_parquet, batch, both, pixel_rows
from tests.pipelines.samples import (
    IMAGES,
    LABELS,
    TEST,
    TRAIN,
    has_own_test_part,
    holds_the_images,
    only_part,
    picture,
    pictures,
    write,
)

PARTS = both("./set/train/{y}", "./set/test/{y}")


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.tar.bz2", "a.tar.xz", "a.zip"])
def test_archives(tmp_path, name):
    has_own_test_part(load_data(archive := write(tmp_path / name, PARTS)))
    has_own_test_part(load_data(write(tmp_path, {"README.md": b""})))
    content = archive.read_bytes()
    for length in (len(content) // 2 // 1024 * 1024, len(content) // 3, 0):
        archive.write_bytes(content[:length])
        with pytest.raises(fn.InputError, match=f"{name}: .*cut off"):
            load_data(archive)


def test_an_archive_for_each_part(tmp_path):
    write(tmp_path / "train.zip", pictures("train/{y}/{i}.png", TRAIN))
    write(tmp_path / "test.tar.gz", pictures("{y}/{i}.png", TEST))
    has_own_test_part(load_data(tmp_path))


def test_a_link_in_a_tar_never_leads_outside(tmp_path):
    write(tmp_path, {"outside.png": picture(IMAGES[0])})
    for target, count in (("../0/0.png", 31), (str(tmp_path / "outside.png"), None)):
        with tarfile.open(write(tmp_path / "a.tar", pictures("{y}/{i}.png")), "a") as archive:
            link = tarfile.TarInfo("1/link.png")
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
        if count:
            assert len(only_part(tmp_path / "a.tar").images) == count
        else:
            with pytest.raises(fn.InputError, match="link to a file that the archive does not hold"):
                load_data(tmp_path / "a.tar")


def test_only_what_is_read_of_a_zip_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "LIMIT", 100_000)
    rows = pixel_rows(range(30))
    holds_the_images(load_data(write(tmp_path / "a.zip", {"small.csv": rows, "big.csv": rows * 99}), split="small"))


def test_a_tar_that_announces_too_much_is_not_unpacked(tmp_path):
    (info := tarfile.TarInfo("zeros.csv")).size = 8 << 30
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(info.tobuf() + bytes(1 << 20)))
    with pytest.raises(fn.InputError, match=r"would unpack to 8\.0 GiB"):
        load_data(tmp_path / "a.tar.gz")


BIG = np.zeros((300, 20, 20), np.uint8)


@pytest.mark.parametrize(
    "files",
    [
        lambda: {"a.mat": as_mat(x=BIG, y=np.zeros(300))},
        lambda: {"a.parquet": as_parquet({"image": BIG.reshape(300, -1).tolist(), "label": [0] * 300})},
        lambda: {"a.parquet": as_parquet({"image": [picture(BIG[0])] * 300, "label": [0] * 300})},
        lambda: {f"data_batch_{n}.bin": batch(TRAIN, LABELS[TRAIN]) for n in (1, 2)},
        lambda: {"a.npy.gz": gzip.compress(bytes(200_000))},
        lambda: {f"{n % 2}/{n}.png": picture(BIG[0]) for n in range(300)},
    ],
)
@pytest.mark.parametrize("root", ["folder", "a.tar.gz"])
def test_the_limit_holds_for_each_format(tmp_path, monkeypatch, files, root):
    monkeypatch.setattr(sources, "LIMIT", 100_000)
    with pytest.raises(fn.InputError, match="the limit"):
        load_data(write(tmp_path / root, files()))


@pytest.mark.parametrize("name", ["a.tar", "a.zip", "folder"])
def test_the_limit_on_files(tmp_path, monkeypatch, name):
    monkeypatch.setattr(sources, "MOST_FILES", 29)
    with pytest.raises(fn.InputError, match="limit of 29 files"):
        load_data(write(tmp_path / name, PARTS))
