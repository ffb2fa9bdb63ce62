"""Bundles narrow groups into wide ones.

BLAS works on 16 channels as fast as on one. So neighbouring groups of a few channels each become
one group, whose filters hold theirs on the diagonal, with zeros around them.
"""

import numpy as np

from fnnet.core import Array, Shape
from fnnet.kernels.layout import in_c_order, zeros
from fnnet.kernels.products import LANES
from fnnet.kernels.sizes import Sizes


def bundle_size(groups: int, depth: int) -> int:
    """How many groups of `depth` input channels go into a bundle."""
    return max(size for size in range(1, LANES + 1) if groups % size == 0 and size * depth <= max(LANES, depth))


def _diagonal(sizes: Sizes, filters: Array, bundle: int) -> Array:
    """A view of each group's own filters: (bundles, groups of a bundle, outputs, inputs * taps)."""
    blocks = filters.reshape(sizes.groups, bundle, sizes.channels // sizes.groups // bundle, bundle, -1)
    return np.einsum("bgogc->bgoc", blocks)


def bundled(sizes: Sizes, weight: Array) -> Array:
    """(O, C / groups, kh, kw) weights -> contiguous filters of `sizes.filters_shape`."""
    if sizes.depth == weight.shape[1]:
        return in_c_order(weight).reshape(sizes.filters_shape)
    filters = zeros(sizes.filters_shape, weight.dtype)
    diagonal = _diagonal(sizes, filters, sizes.depth // weight.shape[1])
    diagonal[...] = weight.reshape(diagonal.shape)
    return filters


def unbundled(sizes: Sizes, filters: Array, shape: Shape) -> Array:
    """The transpose of `bundled`, for weights of this shape."""
    return (filters if sizes.depth == shape[1] else _diagonal(sizes, filters, sizes.depth // shape[1])).reshape(shape)
