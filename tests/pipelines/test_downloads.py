"""A named data set is downloaded once, and a bad download is never kept."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import fnnet as fn
from pipelines import load_data
from pipelines.data import named
from tests.helpers import idx_bytes
from tests.pipelines.samples import IMAGES, LABELS, TEST, TRAIN, has_own_test_part, pictures, write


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
