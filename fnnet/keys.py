"""Keys: randomness as an immutable value."""

import hashlib
from typing import Any, NamedTuple

import numpy as np

from fnnet.core.checks import checked, require


class _Digest(np.random.bit_generator.ISeedSequence):
    """A hash as a generator's starting state. It is mixed already, and `SeedSequence` takes five times as long."""

    def __init__(self, digest: bytes) -> None:
        self.digest = digest

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return np.frombuffer(self.digest, dtype, n_words)


class Key(NamedTuple):
    """Names one stream of random numbers: a seed, and the path of names and numbers that leads from it."""

    seed: int
    path: tuple[str | int | np.integer, ...] = ()

    def derive(self, *names: str | int | np.integer) -> "Key":
        """An independent key for each name or number.

        >>> key(0).derive("dropout", 7)
        Key(seed=0, path=('dropout', 7))
        """
        return Key(self.seed, self.path + names)

    def generator(self) -> np.random.Generator:
        """A new generator at the start of this key's stream."""
        path = tuple([name if isinstance(name, str) else int(name) for name in self.path])
        state: Any = _Digest(hashlib.sha256(repr((self.seed, path)).encode()).digest())
        return np.random.Generator(np.random.PCG64(state))


@checked
def key(seed: int) -> Key:
    """The root key of a seed."""
    require(seed >= 0, f"seed must be 0 or more, got {seed}")
    return Key(seed)
