"""Brings the weights into the kernels' order, and bundles narrow groups into wide ones on the way.

BLAS works on 16 channels as fast as on one. So neighbouring groups, such as those of a depthwise convolution, become
one group, whose filters hold theirs on the diagonal, with zeros around them.
"""

import numpy as np

from fnnet.core.shapes import Array, Shape
from fnnet.kernels.products import LANES
from fnnet.kernels.sizes import Sizes


def bundle_size(groups: int, depth: int) -> int:
    """How many groups of `depth` input channels go into a bundle."""
    return max(size for size in range(1, LANES + 1) if groups % size == 0 and size * depth <= max(LANES, depth))


def _diagonal(sizes: Sizes, filters: Array, bundle: int) -> Array:
    """A view of each group's own filters: (taps, bundles, groups of a bundle, outputs, inputs)."""
    blocks = filters.reshape(len(filters), sizes.groups, bundle, -1, bundle, sizes.depth // bundle)
    return np.einsum("tbgogc->tbgoc", blocks)


def to_filters(sizes: Sizes, weight: Array) -> Array:
    """(O, C / groups, kh, kw) weights -> contiguous filters of `sizes.filters_shape`."""
    by_tap, bundle = weight.reshape(*weight.shape[:2], -1).transpose(2, 0, 1), sizes.depth // weight.shape[1]
    if bundle == 1:
        return np.ascontiguousarray(by_tap)
    filters = np.zeros(sizes.filters_shape, weight.dtype)
    diagonal = _diagonal(sizes, filters, bundle)
    diagonal[...] = by_tap.reshape(diagonal.shape)
    return filters


def from_filters(sizes: Sizes, filters: Array, shape: Shape) -> Array:
    """The transpose of `to_filters`, for weights of this shape."""
    own = filters if sizes.depth == shape[1] else _diagonal(sizes, filters, sizes.depth // shape[1])
    return np.ascontiguousarray(own.reshape(len(own), -1).T).reshape(shape)
