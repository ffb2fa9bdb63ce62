"""Matrix products, laid out as BLAS does them best.

With AVX-512, OpenBLAS multiplies small matrices in place, but copies larger ones into buffers and clears the result
first. For a long, thin product those copies cost more than the arithmetic. So such a product is presented as a stack
of small ones, which is still one call to NumPy. Without the in-place code, parts that fit the cache are best.
"""

import ctypes
import math
from functools import lru_cache

import numpy as np

from fnnet.layout import Array, Shape
from fnnet.threads import blas_kernel

IN_PLACE_KERNELS = ("SkylakeX", "Cooperlake", "SapphireRapids")
IN_PLACE = 1_000_000  # the most multiply-adds in a product that those kernels do in place
IN_CACHE = 4_000_000
THIN = 32  # the fewest rows or columns that are worth a product of their own
LINE = 64  # bytes in a cache line


def empty(shape: Shape, dtype: np.dtype) -> Array:
    """`np.empty` that starts on a cache line, so that no vector straddles two. That saves a fifth of a product."""
    raw = np.empty(math.prod(shape) * dtype.itemsize + LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw)) % LINE)  # type: ignore[arg-type]


def aligned(a: Array) -> Array:
    """A contiguous copy that starts on a cache line."""
    out = empty(a.shape, a.dtype)
    out[...] = a
    return out


def staggered(rows: int, columns: int, dtype: np.dtype) -> Array:
    """An empty matrix with a gap after each row. Rows a power of two apart would compete for one set of the cache."""
    return empty((rows, columns + LINE // 4), dtype)[:, :columns]


@lru_cache(maxsize=1024)
def _parts(length: int, cost: int) -> int:
    """Into how many equal parts to cut an axis, each of whose items costs `cost` multiply-adds."""
    in_place = blas_kernel() in IN_PLACE_KERNELS
    fewest = max(1, -(-length * cost // (IN_PLACE if in_place else IN_CACHE)))
    most = min(8 * fewest, length // (THIN if in_place else 8 * THIN))
    return next((parts for parts in range(fewest, most + 1) if length % parts == 0), 1)


def _cut_rows(a: Array, parts: int) -> Array:
    return a.reshape((*a.shape[:-2], parts, -1, a.shape[-1]))


def cut_columns(b: Array, matrix: Array) -> Array:
    """A view of `b`, which has many columns, as a stack of parts that are small enough to multiply by `matrix`."""
    parts = _parts(b.shape[-1], matrix.size)
    return b.reshape((*b.shape[:-1], parts, b.shape[-1] // parts)).swapaxes(-2, -3)


def tall(a: Array, b: Array, out: Array) -> Array:
    """Fills `out` with a @ b, where `a` has many rows."""
    parts = _parts(a.shape[-2], b.shape[-2] * b.shape[-1])
    if parts == 1:
        np.matmul(a, b, out)
    else:
        np.matmul(_cut_rows(a, parts), b[..., None, :, :], _cut_rows(out, parts))
    return out


def wide(matrix: Array, b: Array) -> Array:
    """matrix @ b, where `b` has many columns."""
    out = staggered(len(matrix), b.shape[1], b.dtype)
    np.matmul(matrix, cut_columns(b, matrix), cut_columns(out, matrix))
    return out


def inner(a: Array, b: Array, out: Array) -> Array:
    """Fills `out` with aᵀ @ b, where both have many rows."""
    (rows, left), right = a.shape[-2:], b.shape[-1]
    parts = _parts(rows, left * right)
    if parts > 1 and rows // parts >= 4 * min(left, right):  # few partial results to add up
        return np.add.reduce(_cut_rows(a, parts).mT @ _cut_rows(b, parts), axis=-3, out=out)
    return tall(a.mT, b, out)


def by_group(a: Array, groups: int) -> Array:
    """(..., rows, groups * n) -> a view as (..., groups, rows, n)."""
    return a[..., None, :, :] if groups == 1 else a.reshape(*a.shape[:-1], groups, -1).swapaxes(-2, -3)
