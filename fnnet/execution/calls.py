"""A recorded NumPy call: what it reads and writes, about how long it takes, and how it can be cut into pieces.

A cut never changes a result. A stack of matrix products is cut only between its products, and an elementwise function
anywhere. Other calls stay whole.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fnnet.core.shapes import Shape

COPIES = (np.copyto, np.ndarray.__setitem__)
WRITE_FIRST = (*COPIES, np.ndarray.fill)  # all others write to their last operand
MULTIPLY_ADDS, BYTES = 90e3, 70e3  # in a microsecond
SHORT_RUN = 32  # the most values in a run that is copied as one wide value
SHORTEST = 16  # the innermost axis is cut into multiples of this, which fill whole vectors


def maximum(a: Any, b: Any, out: Any) -> None:
    """`np.maximum`, which takes its `out` only by name."""
    np.maximum(a, b, out=out)


def with_out_last(function: Any) -> Callable[..., Any]:
    """A function of NumPy's, as one that takes its `out` as the last operand."""
    if isinstance(function, np.ufunc) and function is not np.minimum:
        return maximum if function is np.maximum else function
    return lambda *operands: function(*operands[:-1], out=operands[-1])


def take(places: Any, rows: Any, out: Any) -> None:
    """The rows at these places."""
    rows.take(places, 0, out, "wrap")


def column_dots(a: Any, b: Any, out: Any) -> None:
    """The dot product of each column of `a` with the same column of `b`."""
    np.einsum("pc,pc->c", a, b, out=out)


def sum_over_pairs(a: Any, b: Any, out: Any) -> None:
    """The sum of a * b over the first two of five axes."""
    np.einsum("ijhwk,ijhwk->hwk", a, b, out=out)


ELEMENTWISE = (*WRITE_FIRST, maximum, column_dots, sum_over_pairs)  # as far as the axes of the output go


class View(NamedTuple):
    """Where a view lies: in the array with this number."""

    home: int
    shape: Shape
    offset: int
    strides: Shape
    dtype: np.dtype

    def part(self, axis: int, start: int, stop: int) -> "View":
        """The view of a span of one axis."""
        shape = list(self.shape)
        shape[axis] = stop - start
        return self._replace(shape=tuple(shape), offset=self.offset + start * self.strides[axis])


class _Address:
    """Describes a view to NumPy as if its home began at some address. Nothing may read such an array."""

    def __init__(self, view: View) -> None:
        place = {"data": (4096 + view.offset, True), "shape": view.shape, "strides": view.strides}
        self.__array_interface__ = place | {"typestr": view.dtype.str, "version": 3}


@lru_cache(maxsize=1024)
def outline(view: View) -> np.ndarray:
    """An array that lies like the view, for `np.shares_memory` to compare with the outlines of other views."""
    return np.asarray(_Address(view))


class Call(NamedTuple):
    """`function(*operands)`, whose operands are views and constants. `parts` holds (index, count) of its loops."""

    function: Callable[..., Any]
    operands: tuple[Any, ...]
    parts: tuple[tuple[int, int], ...] = ()

    @property
    def views(self) -> list[View]:
        return [operand for operand in self.operands if type(operand) is View]

    @property
    def out(self) -> View:
        return self.operands[0 if self.function in WRITE_FIRST else -1]

    @property
    def microseconds(self) -> float:
        """An estimate from the shapes alone."""
        moved = sum(math.prod(view.shape) * view.dtype.itemsize for view in self.views) / BYTES
        terms = self.operands[0].shape[-1] if self.function is np.matmul else 0
        return moved + math.prod(self.out.shape) * terms / MULTIPLY_ADDS

    def with_views(self, function: Callable[[View], View]) -> "Call":
        """The same call, with `function` applied to each of its views."""
        operands = [function(operand) if type(operand) is View else operand for operand in self.operands]
        return Call(self.function, tuple(operands), self.parts)

    def in_runs(self) -> "Call":
        """The same call. If it copies short runs, each run becomes one wide value, which NumPy moves faster."""
        if self.function not in COPIES or len(views := self.views) < 2 or views[0].dtype != views[1].dtype:
            return self
        size = self.out.dtype.itemsize
        for axis in range(-min(len(view.shape) for view in views), 0):
            run = self.out.shape[axis]
            if 1 < run <= SHORT_RUN and all((view.shape[axis], view.strides[axis]) == (run, size) for view in views):
                out, source = (view.part(axis, 0, 1)._replace(dtype=np.dtype(f"V{run * size}")) for view in views)
                return Call(np.ndarray.__setitem__, (out, ..., source))
        return self

    def axes(self) -> list[int]:
        """The axes of the output that can be cut, counted from its end. The outermost in memory comes first."""
        out = self.out
        if self.function is np.matmul:
            axes = range(-len(out.shape), -2)
        elif isinstance(self.function, np.ufunc) or self.function in ELEMENTWISE:
            axes = range(-len(out.shape), 0)
        else:
            return []
        return sorted((axis for axis in axes if self._units(axis)[0] > 1), key=lambda axis: -out.strides[axis])

    def _units(self, axis: int) -> tuple[int, int]:
        """How many of the smallest pieces the axis holds, and their size."""
        size = SHORTEST if self.out.strides[axis] == self.out.dtype.itemsize else 1
        return self.out.shape[axis] // size, size

    def cut(self, axis: int, pieces: int) -> list["Call"]:
        """Up to so many calls that together do the same. An operand that is broadcast along the axis goes to each."""
        units, size = self._units(axis)
        pieces = min(pieces, units)

        def part(operand: Any, start: int, stop: int) -> Any:
            shape = getattr(operand, "shape", ())
            if len(shape) < -axis or shape[axis] == 1:
                return operand
            if type(operand) is View:
                return operand.part(axis, start, stop)
            return operand[(..., slice(start, stop), *[slice(None)] * (-axis - 1))]

        spans = pairwise([*(units * piece // pieces * size for piece in range(pieces)), self.out.shape[axis]])
        return [Call(self.function, tuple(part(operand, *span) for operand in self.operands)) for span in spans]
