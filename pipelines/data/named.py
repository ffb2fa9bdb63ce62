"""Data sets by name. Each is downloaded once into the user's cache, and checked whenever it is used."""

import hashlib
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fnnet import InputError
from fnnet.core.shapes import Array
from fnnet.execution.threads import parallel_map
from pipelines.data import packed_mnist
from pipelines.data.account import Account
from pipelines.data.arrays import Contents, Samples
from pipelines.files import PathLike

MNIST = packed_mnist.MNIST


class Download(NamedTuple):
    """`files` has the MD5 checksum that the publishers give for each file, and perhaps that of another packing."""

    address: str
    files: dict[str, str]
    classes: tuple[str, ...] | None = None
    split: str | None = None


def _idx_files(*checksums: str) -> dict[str, str]:
    names = (f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1"))
    return dict(zip(names, checksums, strict=True))


SETS = {
    "fashion-mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
        _idx_files(  # the second checksum is that of the same data in Debian's dataset-fashion-mnist
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d cf8536b0aa1a6ac5fa3f23001093305c",
            "25c81989df183df01b3e8a0aad5dffbe 10bea18fdb374794d4bb42e356e600c9",
            "bef4ecab320f06d8554ea6380940ec79 f78720b4224f21cce2f2ccf2d7a94c9a",
            "bb300cfdad3c16e7a12a480ee83cd310 0d30e22e447f3c33dab9ed536400ac01",
        ),
        ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ),
    "kmnist": Download(
        "https://codh.rois.ac.jp/kmnist/dataset/kmnist",
        _idx_files(
            "bdb82020997e1d708af4cf47b453dcf7",
            "e144d726b3acfaa3e44228e80efcd344",
            "5c965bf0a639b31b8f53240b1b52f4d7",
            "7320c461ea6c1c855c0b718fb2a4b134",
        ),
        ("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"),
    ),
    "emnist-letters": Download(
        "https://biometrics.nist.gov/cs_links/EMNIST", {"gzip.zip": "58c8d27c78d21e728a6bc7b3cc06412e"}, split="letters"
    ),
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz", {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"}
    ),
    "cifar100": Download(
        "https://www.cs.toronto.edu/~kriz", {"cifar-100-binary.tar.gz": "03b5dce01913d631647c71ecec9e9cb8"}
    ),
}


def embedded() -> Contents:
    """The MNIST that comes with fnnet. Its files are known, so they need no plan, and are unpacked side by side."""

    def read(name: str) -> Array:
        content = packed_mnist.content(name)
        if "labels" in name:
            return np.frombuffer(content, np.uint8, offset=8).astype(np.int64)
        return np.frombuffer(content, np.uint8, offset=16).reshape(-1, 1, 28, 28)

    names = [f"{part}-{kind}" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
    arrays = parallel_map(read, names)
    return Contents({"train": Samples(*arrays[:2]), "test": Samples(*arrays[2:])})


def source_of(path: PathLike) -> str:
    """The path, or the name of a data set if no file or folder is called so."""
    own = Path(path).expanduser()
    names = {name.replace("-", ""): name for name in (*SETS, "mnist")}
    name = names.get(str(own).lower().replace("-", "").replace("_", ""))
    if own.exists():
        return os.path.join(os.curdir, own) if name else str(own)  # noqa: PTH118
    if name is None and len(own.parts) == 1 and not own.suffix:
        raise InputError(f"{own}: no such file or folder, and the data sets by name are {', '.join(names.values())}")
    return name or str(own)


def located(source: str, account: Account) -> tuple[Path, Account]:
    """Where the source's files are, after any download, and the choices with which to read them."""
    if source not in SETS:
        return MNIST if source == "mnist" else Path(source), account
    import pooch

    download = SETS[source]
    folder = Path(os.environ.get("FNNET_CACHE") or pooch.os_cache("fnnet")).expanduser() / source
    address = f"{mirror.rstrip('/')}/{source}" if (mirror := os.environ.get("FNNET_MIRROR")) else download.address
    missing = [name for name, checksums in download.files.items() if not _is_right(folder / name, checksums)]
    for number, name in enumerate(missing):
        try:
            _fetch(f"{address}/{name}", folder / name, download.files[name])
        except (OSError, InputError) as error:
            raise InputError(
                f"{source}: the download failed ({_cause(error)}). Try again, or get {', '.join(missing[number:])} "
                f"from {address}/ yourself, and put {'it' if name == missing[-1] else 'them'} into {folder}"
            ) from None
    reading = replace(account.reading, split=account.reading.split or download.split)
    return folder / next(iter(download.files)) if len(download.files) == 1 else folder, replace(
        account, reading=reading
    )


def _is_right(path: Path, checksums: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() in checksums.split()


def _fetch(address: str, path: Path, checksums: str) -> None:
    """The file gets its name only when it is whole and right."""
    import pooch

    path.parent.mkdir(parents=True, exist_ok=True)
    print(f"downloading {address}", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 16, timeout=30)(address, partial, None)
        if not _is_right(partial, checksums):
            raise InputError(f"{path.name} came with a wrong checksum")
        partial.replace(path)


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    if hasattr(error, "request"):
        return "there is no connection, or it broke off"
    return getattr(error, "strerror", None) or str(error)
