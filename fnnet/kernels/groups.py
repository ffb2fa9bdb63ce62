"""Bundles narrow groups, such as those of a depthwise convolution, into wide ones.

BLAS works on 16 channels as fast as on one. So neighbouring groups become one, whose filters hold theirs on the
diagonal, with zeros around them.
"""

import numpy as np

from fnnet.core.shapes import Array
from fnnet.kernels.products import LANES


def bundle_size(groups: int, depth: int) -> int:
    """How many groups of `depth` input channels go into a bundle."""
    return max(size for size in range(1, LANES + 1) if groups % size == 0 and size * depth <= max(LANES, depth))


def _diagonal(bundled: Array, bundles: int, size: int) -> Array:
    """A view of each group's own filters: (kh, kw, depth, bundles, size, outputs)."""
    blocks = bundled.reshape(*bundled.shape[:2], size, bundled.shape[2] // size, bundles, size, -1)
    return np.einsum("hwgcbgo->hwcbgo", blocks)


def bundled(filters: Array, bundles: int, size: int) -> Array:
    """(kh, kw, depth, O) -> contiguous (kh, kw, size * depth, O)."""
    if size == 1:
        return np.ascontiguousarray(filters)
    out = np.zeros((*filters.shape[:2], size * filters.shape[2], filters.shape[3]), filters.dtype)
    _diagonal(out, bundles, size)[...] = filters.reshape(*filters.shape[:3], bundles, size, -1)
    return out


def unbundled(filters: Array, bundles: int, size: int) -> Array:
    """The transpose of `bundled`."""
    if size == 1:
        return filters
    return np.ascontiguousarray(_diagonal(filters, bundles, size)).reshape(*filters.shape[:2], -1, filters.shape[3])
