"""Matrix products, laid out as BLAS does them best.

With AVX-512, OpenBLAS multiplies small matrices in place, but copies larger ones into buffers and clears the result
first. For a long, thin product those copies cost more than the arithmetic. So such a product is presented as a stack
of small ones, which is still one call to NumPy. Without the in-place code, parts that fit the cache are best.
"""

import math
from typing import NamedTuple

import numpy as np

from fnnet.core import Array, Shape
from fnnet.execution.blas import blas_kernel
from fnnet.kernels.layout import STAGGER
from fnnet.kernels.recording import Recorder
from fnnet.trees import read_only

IN_PLACE_KERNELS = ("SkylakeX", "Cooperlake", "SapphireRapids")
IN_PLACE = 1_000_000  # the most multiply-adds in a product that those kernels do in place
IN_CACHE = 4_000_000
THIN = 32  # the fewest rows or columns that are worth a product of their own
REREAD = 160_000  # a matrix of up to this size stays in the cache: a few rows may meet it four at a time, uncopied
DOTS = 1200  # the most outputs of a product that is done in place although its right factor is transposed
LONGEST_SUM = 512  # BLAS may add the terms of a small product one by one, and rounding grows with their number
SHARED, PIECE = 8_000_000, 128  # a product of so many multiply-adds is cut into pieces of so many rows or columns
LANES = 16  # floats in the widest vector


class Stack(NamedTuple):
    """A span of an axis, in equal parts."""

    span: slice
    parts: int

    def of_rows(self, a: Array) -> Array:
        """(..., rows, columns) -> a view as (..., parts, rows of a part, columns)."""
        *stack, rows, columns = (a := a[..., self.span, :]).shape
        return a.reshape(*stack, self.parts, rows // self.parts, columns)


def multiplies_in_place() -> bool:
    """Whether BLAS has the code for small products."""
    return blas_kernel() in IN_PLACE_KERNELS


def lanes(columns: int) -> int:
    """The columns that a product pays for: never fewer than fill a vector."""
    return max(LANES, columns)


def stacks_for(length: int, cost: int, unit: int, thin: int = THIN, longest: int = IN_CACHE) -> list[Stack]:
    """Cuts an axis whose items cost `cost` multiply-adds each into multiples of `unit`, and perhaps a remainder."""
    limit, thin = (IN_PLACE, thin) if multiplies_in_place() else (IN_CACHE, max(thin, 8 * THIN))
    most = min(longest, limit // max(1, cost))
    if length <= most or (most := most // unit * unit) < thin:
        return [Stack(slice(None), 1)]
    sizes = [n for n in range(most, max(thin, most // 4) - 1, -unit) if length % n == 0]
    size = min(sizes, key=lambda n: length // n % 2, default=most)  # two threads can share an even number of parts
    parts, rest = divmod(length, size)
    return [Stack(slice(length - rest), parts), Stack(slice(length - rest, None), 1)][: 2 if rest else 1]


def _pieces(length: int) -> list[Stack]:
    """Two, four or eight equal parts of an axis, and perhaps a remainder; or none if the axis is short."""
    parts = next((parts for parts in (8, 4, 2) if length >= parts * PIECE), 0)
    rest = length % parts if parts else 0
    return [Stack(slice(length - rest), parts), Stack(slice(length - rest, None), 1)][: bool(parts) + bool(rest)]


def matmul(recorder: Recorder, a: Array, b: Array, out: Array) -> None:
    """out = a @ b. A single large product becomes a stack, along its longer side, so that threads can share it."""
    if a.shape[-1] * out.size > SHARED and math.prod(out.shape[:-2]) == 1 and (stacks := _pieces(max(out.shape[-2:]))):
        for stack in stacks:
            if out.shape[-2] >= out.shape[-1]:
                _stacked(recorder, stack.of_rows(a), b[..., None, :, :], stack.of_rows(out))
            else:
                _stacked(recorder, a[..., None, :, :], stack.of_rows(b.mT).mT, stack.of_rows(out.mT).mT)
    else:
        _stacked(recorder, a, b, out)


def _stacked(recorder: Recorder, a: Array, b: Array, out: Array) -> None:
    """Stacks of one matrix lose that axis, since NumPy spends time on each."""
    single = [axis - out.ndim for axis, size in enumerate(out.shape[:-2]) if size == 1]
    recorder.call(np.matmul, *(x.squeeze(tuple(axis for axis in single if axis >= -x.ndim)) for x in (a, b, out)))


def matmul_by_rows(recorder: Recorder, a: Array, b: Array, out: Array) -> None:
    """out = a @ b, where `a` has many rows."""
    rows, size = a.shape[-2], b.shape[-2] * b.shape[-1]
    rereads = size <= REREAD and rows <= 4 * THIN and a.strides[-1] == a.itemsize
    is_dots = rereads and b.strides[-1] != b.itemsize and multiplies_in_place()
    for stack in stacks_for(rows, size, 4, 4 if rereads else THIN, DOTS // b.shape[-1] if is_dots else IN_CACHE):
        matmul(recorder, stack.of_rows(a), b[..., None, :, :], stack.of_rows(out))


def matmul_by_columns(recorder: Recorder, matrix: Array, b: Array, out: Array, adds: bool = False) -> None:
    """out = matrix @ b, or out += that, where `b` has many columns."""
    product = recorder.blank(out.shape) if adds else out
    for stack in stacks_for(b.shape[-1], matrix.size, LANES):
        matmul(recorder, matrix, stack.of_rows(b.mT).mT, stack.of_rows(product.mT).mT)
    if adds:
        recorder.call(np.add, out, product, out)


def sum_of_products(recorder: Recorder, a: Array, b: Array, out: Array) -> None:
    """out = aᵀ @ b, where both have many rows. If they have a first axis that `out` lacks, it is summed over."""
    a, b = (a, b) if a.ndim > out.ndim else (a[None], b[None])
    (rows, left), right = a.shape[-2:], b.shape[-1]
    stacks = stacks_for(rows, left * right, 4, max(THIN, 4 * min(left, right)), LONGEST_SUM)  # few partial results
    parts = sum(stack.parts for stack in stacks)
    if len(a) * parts == 1:
        return matmul_by_rows(recorder, a[0].mT, b[0], out)
    partial = recorder.blank((*a.shape[:-2], parts, left, right))
    for stack, results in zip(stacks, np.split(partial, [stacks[0].parts], axis=-3), strict=False):
        matmul(recorder, stack.of_rows(a).mT, stack.of_rows(b), results)
    recorder.call(np.add.reduce, partial, (0, -3), None, out)


def column_sums(recorder: Recorder, a: Array, out: Array, adds: bool = False) -> None:
    """out = the sum of the rows of `a`, or out += that. As a product, it is much faster than NumPy's sum."""
    matmul_by_columns(recorder, read_only(np.ones((1, a.shape[-2]), recorder.dtype)), a, out[..., None, :], adds)


def staggered(recorder: Recorder, shape: Shape) -> Array:
    """A temporary with a gap after each item."""
    size = int(np.prod(shape[1:]))
    return recorder.blank((shape[0], size + STAGGER))[:, :size].reshape(shape)


def by_group(a: Array, groups: int) -> Array:
    """(..., rows, groups * n) -> a view as (..., groups, rows, n)."""
    return a.reshape(*a.shape[:-1], groups, -1).swapaxes(-2, -3)


def outputs_by_group(filters: Array, groups: int) -> Array:
    """(..., groups * n, inputs) -> a view as (..., groups, n, inputs)."""
    return filters.reshape(*filters.shape[:-2], groups, -1, filters.shape[-1])


def contiguous(recorder: Recorder, a: Array) -> Array:
    """`a` in C order, which may take a copy."""
    if a.flags.c_contiguous:
        return a
    recorder.call(np.copyto, copy := recorder.blank(a.shape), a)
    return copy


def flat(a: Array) -> Array:
    """A view with one row for each item."""
    return a.reshape(len(a), -1)
