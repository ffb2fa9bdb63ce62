"""Matrix products, cut to the size that BLAS does best.

On processors with AVX-512, OpenBLAS multiplies small matrices in place, but copies larger ones into buffers and clears
the result first. For a long, thin product those copies cost more than the arithmetic. So such a product is presented
as a stack of small ones, which is still one call to NumPy.
"""

from functools import lru_cache

import numpy as np

from fnnet.layout import Array

SMALL = 1_000_000  # the most multiply-adds in a product that OpenBLAS treats as small
THIN = 32  # the fewest rows or columns that are worth a product of their own


@lru_cache(maxsize=1024)
def _parts(length: int, cost: int) -> int:
    """Into how many equal parts to cut an axis, each of whose items costs `cost` multiply-adds."""
    fewest = -(-length * cost // SMALL)
    return next((n for n in range(max(1, fewest), min(8 * fewest, length // THIN) + 1) if length % n == 0), 1)


def _cut_rows(a: Array, parts: int) -> Array:
    return a.reshape(*a.shape[:-2], parts, a.shape[-2] // parts, a.shape[-1])


def tall(a: Array, b: Array, out: Array) -> None:
    """out = a @ b, where `a` has many rows."""
    parts = _parts(a.shape[-2], b.shape[-2] * b.shape[-1])
    if parts == 1:
        np.matmul(a, b, out=out)
    else:
        np.matmul(_cut_rows(a, parts), b[..., None, :, :], out=_cut_rows(out, parts))


def wide(matrix: Array, b: Array, out: Array) -> None:
    """out = matrix @ b, where `b` has many columns."""
    parts = _parts(b.shape[-1], matrix.size)
    if parts == 1:
        np.matmul(matrix, b, out=out)
    else:
        np.matmul(matrix, _cut_rows(b.mT, parts).mT, out=_cut_rows(out.mT, parts).mT)


def inner(a: Array, b: Array) -> Array:
    """aᵀ @ b, where both have many rows."""
    (rows, left), right = a.shape[-2:], b.shape[-1]
    parts = _parts(rows, left * right)
    if parts > 1 and rows // parts >= 8 * min(left, right):  # few partial results to add up
        return (_cut_rows(a, parts).mT @ _cut_rows(b, parts)).sum(axis=-3)
    out = np.empty((*a.shape[:-2], left, right), a.dtype)
    tall(a.mT, b, out)
    return out


def by_group(a: Array, groups: int) -> Array:
    """(..., rows, groups * n) -> a view as (..., groups, rows, n)."""
    return a.reshape(*a.shape[:-1], groups, -1).swapaxes(-2, -3)
