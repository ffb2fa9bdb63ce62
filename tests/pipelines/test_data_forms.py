"""Archives, parquet, MATLAB, CIFAR's batches, deep pictures, pixel scales and downloads."""

import gzip
import hashlib
import io
import json
import sys
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from PIL import Image

import fnnet as fn
import pipelines
from pipelines import load_data
from pipelines.data import formats, named, sources
from pipelines.data import pictures as picture_files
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

COLOUR = np.random.default_rng(1).integers(256, size=(30, 3, 32, 32), dtype=np.uint8)
PARTS = pictures("./set/train/{y}/{i}.png", TRAIN) | pictures("./set/test/{y}/{i}.png", TEST)


def only_part(path, **choices):
    (part,) = formats.read(path, **choices).parts.values()
    return part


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
    rows = table([LABELS[i], *IMAGES[i].ravel()] for i in range(30))
    holds_the_images(load_data(write(tmp_path / "a.zip", {"small.csv": rows, "big.csv": rows * 99}), split="small"))


def as_parquet(columns, names=None):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    features = {"huggingface": json.dumps({"info": {"features": {"label": {"names": names}}}})} if names else None
    pq.write_table(pa.table(columns, metadata=features), content := io.BytesIO(), row_group_size=5)
    return content.getvalue()


def as_mat(**arrays):
    import scipy.io

    scipy.io.savemat(content := io.BytesIO(), arrays, do_compression=True)
    return content.getvalue()


def batch(rows, *labels):
    return np.column_stack([*labels, COLOUR[rows].reshape(len(rows), -1)]).astype(np.uint8).tobytes()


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


def test_heic(tmp_path):
    pytest.importorskip("pillow_heif").register_heif_opener()
    files = {f"{n}/a.HEIC": picture(np.full((16, 16, 3), 100 * n, np.uint8), "heif") for n in range(3)}
    part = only_part(write(tmp_path, files))
    np.testing.assert_allclose(part.images.mean(axis=(1, 2, 3)), [0, 100, 200], atol=3)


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


SMALL = COLOUR[:, :, :6, :6]
MEANS = np.array([0.49, 0.48, 0.44])[:, None, None]


@pytest.mark.parametrize(
    "stored",
    [
        SMALL / 127.5 - 1,
        SMALL / 255 - 0.5,
        np.int8(SMALL - 128.0),
        np.float32((SMALL / 255 - 0.13) / 0.3),
        (SMALL / 255 - MEANS) / MEANS,
        SMALL * np.uint16(257),
        SMALL / 255**2,
    ],
)
def test_bytes_on_another_scale_come_back(tmp_path, stored):
    np.savez(tmp_path / "a.npz", x_train=stored[:29], x_test=stored[29:])
    assert (np.concatenate([part.images for part in formats.read(tmp_path).parts.values()]) == SMALL).all()


FINE = np.linspace(0, 1, 30 * 36).reshape(30, 6, 6)


@pytest.mark.parametrize(
    "stored",
    [
        (FINE * 4095).round().astype(np.uint16),
        np.float32(FINE * 1.02),
        np.float32(FINE * 256),
        np.float32(FINE * 2 - 1),
    ],
)
def test_deep_pixels_get_one_scale_and_keep_their_levels(tmp_path, stored):
    np.savez(tmp_path / "a.npz", x=stored)
    for path in (tmp_path / "a.npz", write(tmp_path / "folder", pictures("{i:02}.tif", images=stored, format="tiff"))):
        np.testing.assert_allclose(only_part(path).images[:, 0], FINE, atol=2e-4)


def test_a_small_range_is_a_question(tmp_path):
    np.savez(tmp_path / "a.npz", x=(FINE * 16).round())
    with pytest.raises(fn.InputError, match="--pixel-range=0:16"):
        formats.read(tmp_path)
    np.testing.assert_allclose(
        only_part(tmp_path, pixel_range="0:16").images[:, 0], (FINE * 16).round() / 16, atol=1e-6
    )
    for wrong, cause in (("0:8", "far outside"), ("16", "LOW:HIGH"), ("9:1", "LOW:HIGH")):
        with pytest.raises(fn.InputError, match=cause):
            formats.read(tmp_path, pixel_range=wrong)


def test_parts_that_were_standardised_each_by_itself(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=(SMALL[:15] - 99.1) / 30, x_test=(SMALL[15:] - 103.7) / 31)
    assert (np.concatenate([part.images for part in formats.read(tmp_path).parts.values()]) == SMALL).all()


def test_parts_on_unlike_scales_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=IMAGES, x_test=IMAGES / 127.5 - 1)
    with pytest.raises(fn.InputError, match="one scale"):
        formats.read(tmp_path)


def test_a_turned_photo_with_a_bad_exif_tag(tmp_path):
    tags = b"\x12\x01\3\0\1\0\0\0\6\0\0\0" + b"\x1a\x01\2\0\3\0\0\0" + b"72\0\0"  # turned; XResolution as text
    stored = np.repeat(np.uint8([0, 255]), 64).reshape(8, 16)
    content = picture(stored, "jpeg", exif=b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4), quality=100)
    part = only_part(write(tmp_path, {"a.jpg": content, "b.jpg": content}))
    np.testing.assert_allclose(part.images[:, 0], [np.rot90(stored, -1)] * 2, atol=2)


def test_jpegs_are_decoded_as_pillow_does_it(tmp_path):
    """One picture in colour, which the sample misses, makes the whole set colour."""
    files = {
        f"{n:03}.jpg": picture(COLOUR[n % 30, 0], "jpeg", optimize=n % 2, progressive=n % 7 == 0) for n in range(120)
    }
    files |= {f"001{end}.jpg": picture(COLOUR[n].T, "jpeg") for n, end in enumerate("ab")}
    del files["001.jpg"]
    expected = [
        np.asarray(Image.open(io.BytesIO(files[name])).convert("RGB")).transpose(2, 0, 1) for name in sorted(files)
    ]
    np.testing.assert_array_equal(only_part(write(tmp_path, files)).images, expected)
    with pytest.raises(fn.InputError, match=r"118\.jpg: .*truncated"):
        formats.read(write(tmp_path, {"118.jpg": files["118.jpg"][:-200]}))


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A server on this machine, with a small stand-in for kmnist."""
    contents = [idx_bytes(array[rows]) for rows in (TRAIN, TEST) for array in (IMAGES, LABELS)]
    files = dict(zip(named.SETS["kmnist"].files, contents, strict=True))
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    checksums = {name: hashlib.md5(content).hexdigest() for name, content in files.items()}
    monkeypatch.setitem(named.SETS, "kmnist", named.SETS["kmnist"]._replace(files=checksums))
    monkeypatch.setenv("FNNET_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("FNNET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    yield write(tmp_path / "served/kmnist", files), server
    server.shutdown()
    server.server_close()


def test_a_named_set_is_downloaded_once(tmp_path, mirror):
    has_own_test_part(data := load_data("kmnist"))
    assert (data.origin.path, data.classes[:2]) == ("kmnist", ("o", "ki"))
    for path in mirror[0].iterdir():
        path.unlink()
    write(tmp_path / "kmnist", pictures("{y}/{i}.png"))
    assert data.origin.load().fingerprint() == data.fingerprint()
    assert load_data("kmnist").classes == ("0", "1", "2")


def test_a_bad_download_is_never_kept(tmp_path, mirror):
    folder, server = mirror
    name, cache = "train-images-idx3-ubyte.gz", tmp_path / "cache/kmnist"
    write(folder, {name: (folder / name).read_bytes()[:-1]})
    with pytest.raises(fn.InputError, match="wrong checksum"):
        load_data("kmnist")
    server.shutdown()
    server.server_close()
    with pytest.raises(fn.InputError, match=f"no connection.*{name}.*put them into") as caught:
        load_data("kmnist")
    assert str(caught.value).endswith(str(cache)) and not list(cache.iterdir())


def test_a_dark_picture_is_predicted_on_the_scale_of_its_run(tmp_path):
    deep = IMAGES * np.uint16(16)
    run = pipelines.train(
        data=write(tmp_path / "in", pictures("{y}/{i}.png", images=deep)),
        model="mlp",
        epochs=1,
        out=tmp_path / "run",
        report=False,
        quiet=True,
    )
    dark = write(tmp_path / "dark.tar.gz", {"a.png": picture(deep[0] // 8), "README": b""})
    (row,) = pipelines.predict(run.path, dark, save_inputs=tmp_path / "seen")
    (seen,) = (tmp_path / "seen").iterdir()
    np.testing.assert_allclose(np.asarray(Image.open(seen)), IMAGES[0] / 8, atol=1, err_msg=str(row))
