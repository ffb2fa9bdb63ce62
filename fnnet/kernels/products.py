"""Matrix products, laid out as BLAS does them best.

With AVX-512, OpenBLAS multiplies small matrices in place, but copies larger ones into buffers and clears the result
first. For a long, thin product those copies cost more than the arithmetic. So such a product is presented as a stack
of small ones, which is still one call to NumPy. Without the in-place code, parts that fit the cache are best.
"""

import numpy as np

from fnnet.kernels.recording import Recorder
from fnnet.layout import Array, Shape
from fnnet.threads import blas_kernel
from fnnet.trees import read_only

IN_PLACE_KERNELS = ("SkylakeX", "Cooperlake", "SapphireRapids")
IN_PLACE = 1_000_000  # the most multiply-adds in a product that those kernels do in place
IN_CACHE = 4_000_000
STAGGER = 16  # values between the rows of a temporary. Rows a power of two apart compete for one set of the cache
REREAD = 160_000  # a matrix of this size stays in the cache, so even four rows at a time may go through it
THIN = 32  # the fewest rows or columns that are worth a product of their own


def _parts(length: int, cost: int) -> int:
    """Into how many equal parts to cut an axis, each of whose items costs `cost` multiply-adds."""
    in_place = blas_kernel() in IN_PLACE_KERNELS
    fewest = max(1, -(-length * cost // (IN_PLACE if in_place else IN_CACHE)))
    most = min(8 * fewest, length // (THIN if in_place else 8 * THIN))
    return next((parts for parts in range(fewest, most + 1) if length % parts == 0), 1)


def _cut(a: Array, parts: int) -> Array:
    return a.reshape(*a.shape[:-2], parts, a.shape[-2] // parts, a.shape[-1])


def _matmul(r: Recorder, a: Array, b: Array, out: Array) -> None:
    """Stacks of one matrix lose that axis, since NumPy spends time on each."""
    single = [axis - out.ndim for axis, size in enumerate(out.shape[:-2]) if size == 1]
    r.call(np.matmul, *(x.squeeze(tuple(axis for axis in single if axis >= -x.ndim)) for x in (a, b, out)))


def tall(r: Recorder, a: Array, b: Array, out: Array) -> None:
    """out = a @ b, where `a` has many rows."""
    rows, size = a.shape[-2], b.shape[-2] * b.shape[-1]
    parts = _parts(rows, size)
    if parts == 1 and blas_kernel() in IN_PLACE_KERNELS and size <= REREAD and rows * size > IN_PLACE and a.strides[-1] == a.itemsize:
        parts = rows // next((n for n in range(THIN, 0, -4) if rows % n == 0 and n * size <= IN_PLACE), rows)
    _matmul(r, _cut(a, parts), b[..., None, :, :], _cut(out, parts))


def wide(r: Recorder, matrix: Array, b: Array, out: Array, adds: bool = False) -> None:
    """out = matrix @ b, or out += that, where `b` has many columns."""
    parts, product = _parts(b.shape[-1], matrix.size), r.blank(out.shape) if adds else out
    _matmul(r, matrix, _cut(b.mT, parts).mT, _cut(product.mT, parts).mT)
    if adds:
        r.call(np.add, out, product, out)


def inner(r: Recorder, a: Array, b: Array, out: Array) -> None:
    """out = aᵀ @ b, where both have many rows. If they have a first axis that `out` lacks, it is summed over."""
    a, b = (a, b) if a.ndim > out.ndim else (a[None], b[None])
    (rows, left), right = a.shape[-2:], b.shape[-1]
    parts = _parts(rows, left * right)
    parts = parts if rows // parts >= 4 * min(left, right) else 1  # few partial results to add up
    if len(a) * parts == 1:
        return tall(r, a[0].mT, b[0], out)
    partial = r.blank((*a.shape[:-2], parts, left, right))
    _matmul(r, _cut(a, parts).mT, _cut(b, parts), partial)
    r.call(np.add.reduce, partial, (0, -3), None, out)


def column_sums(r: Recorder, a: Array, out: Array, adds: bool = False) -> None:
    """out = the sum of the rows of `a`, or out += that. As a product, it is much faster than NumPy's sum."""
    wide(r, read_only(np.ones((1, len(a)), r.dtype)), a, out[None], adds)


def staggered(r: Recorder, shape: Shape) -> Array:
    """A temporary with a gap after each item."""
    size = int(np.prod(shape[1:]))
    return r.blank((shape[0], size + STAGGER))[:, :size].reshape(shape)


def by_group(a: Array, groups: int) -> Array:
    """(..., rows, groups * n) -> a view as (..., groups, rows, n)."""
    return a.reshape(*a.shape[:-1], groups, -1).swapaxes(-2, -3)


def by_tap(filters: Array) -> Array:
    """(kh, kw, in, out) -> a view as (kh * kw, in, out)."""
    return filters.reshape(-1, *filters.shape[2:])


def flat(a: Array) -> Array:
    """A view with one row for each item."""
    return a.reshape(len(a), -1)
