"""Arrays that report to a `tape` what is computed from them.

They know what the kernels do between their recorded calls: ufuncs, copies and views. Anything else ends the taping.
"""

import threading
from functools import partial
from typing import Any

import numpy as np

from fnnet.core.shapes import Array, Shape
from fnnet.execution.calls import with_out_last
from fnnet.keys import Key

BY_METHODS = (np.array_split, np.clip, np.ndim, np.shape, np.split, np.swapaxes)  # these use only what is watched


class Unrepeatable(Exception):
    """A pass did something that the tape cannot note, or something other than the tape says."""


class _Running(threading.local):
    tape: Any = None


running = _Running()


def owner(array: Array) -> Array:
    """The array whose memory this one is a view of."""
    return owner(array.base) if isinstance(array.base, np.ndarray) else array


def plain(value: Any) -> Any:
    """The same array, unwatched."""
    return value.view(np.ndarray) if isinstance(value, Watched) else value


class Watched(np.ndarray):
    """Each operation is really done, and then noted."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: tuple = (None,), **options: Any) -> Any:
        if method not in ("__call__", "reduce") or (method == "__call__" and options):
            raise Unrepeatable(f"{ufunc.__name__}.{method} with {options}")
        result = getattr(ufunc, method)(*map(plain, inputs), out=plain(out[0]), **options)
        if not isinstance(result, np.ndarray):
            raise Unrepeatable("a single number was computed")
        result = running.tape.made(result) if out[0] is None else out[0]
        function = partial(ufunc.reduce, **options) if method == "reduce" else ufunc
        running.tape.note(with_out_last(function), *inputs, result)
        return result

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in BY_METHODS:
            return super().__array_function__(function, types, arguments, options)
        if function is np.einsum and len(arguments) == 2:  # a view, or else an array without a home
            return function(*map(plain, arguments)).view(Watched)
        if function is np.concatenate:
            return _concatenated(*arguments, **options)
        if function not in (np.empty_like, np.zeros_like):
            raise Unrepeatable(function.__name__)
        result = running.tape.made(function(*map(plain, arguments), **options))
        if function is np.zeros_like:
            result.fill(0)
        return result

    def __setitem__(self, index: Any, value: Any) -> None:
        plain(self)[index] = plain(value)
        running.tape.note(np.ndarray.__setitem__, self[index], ..., value)

    def fill(self, value: Any) -> None:
        plain(self).fill(value)
        running.tape.note(np.ndarray.fill, self, value)

    def astype(self, dtype: Any, order: Any = "K") -> Any:  # type: ignore[override]
        result = np.empty_like(self, dtype, order)
        result[...] = self
        return result

    def copy(self, order: Any = "C") -> Any:
        return self.astype(self.dtype, order)

    def reshape(self, *shape: Any) -> Any:  # type: ignore[override]
        result = super().reshape(*shape)
        return result if owner(result) is owner(self) else self.copy().reshape(*shape)


def _concatenated(parts: tuple[Array, ...], axis: int) -> Array:
    result = running.tape.made(np.concatenate(list(map(plain, parts)), axis))
    starts = np.cumsum([part.shape[axis] for part in parts[:-1]], dtype=int)
    for place, part in zip(np.split(result, starts, axis), parts, strict=True):
        running.tape.note(np.copyto, place, part)
    return result


class WatchedKey(Key):
    """Stands in for a key and its generator, for an op that makes a single draw."""

    def generator(self) -> Any:
        return self

    def random(self, shape: Shape, dtype: np.dtype) -> Array:
        return running.tape.outside(lambda key: key.generator().random(shape, dtype), Key(*self))
