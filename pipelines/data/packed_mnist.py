"""Unpacks the embedded MNIST. This needs no NumPy, so it can run while the libraries are still loading."""

import zlib
from collections.abc import Callable
from pathlib import Path

MNIST = Path(__file__).parent / "mnist"
_begun: dict[str, Callable[[], bytes]] = {}


def begin(name: str = "train-images-idx3") -> None:
    """Starts to unpack a file in another thread. The next `content(name)` takes the result."""
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(1)
    _begun[name] = pool.submit(_unpacked, name).result
    pool.shutdown(wait=False)


def content(name: str) -> bytes:
    """The bytes of one IDX file."""
    wait = _begun.pop(name, None)
    return wait() if wait else _unpacked(name)


def _unpacked(name: str) -> bytes:
    packed = (MNIST / f"{name}-ubyte.gz").read_bytes()
    return zlib.decompress(packed, 31, int.from_bytes(packed[-4:], "little"))  # gzip ends with its size
