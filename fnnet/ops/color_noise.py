"""PCA colour noise: in training, each image gains sum over i of a[i] * eigenvalue[i] * eigenvector[i].

The eigenvectors are those of the covariance between the training pixels' channels, and each a[i] is normal.
"""

from functools import partial

import numpy as np

from fnnet.core import Array, Grads, LayerError, Op, Params, constructor
from fnnet.core.checks import at_least, image_shape, require
from fnnet.keys import Key


def forward(axes: Array, params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, None]:
    """(N, C, H, W) -> the same. A key means training."""
    if image_shape(x.shape[1:])[0] != len(axes):
        raise LayerError(f"expected {len(axes)} channels like its covariance, got {x.shape[1]}")
    if key is None:
        return x, None
    tints = key.generator().standard_normal(x.shape[:2]) @ axes.T
    return x + tints.astype(x.dtype)[:, :, None, None], None


def backward(cache: None, dout: Array) -> Grads:
    """Adding a constant leaves the gradient as it is."""
    return Grads(dout)


@constructor
def color_noise(covariance: tuple[tuple[float, ...], ...], deviation: float = 0.1) -> Op:
    """AlexNet's change of lighting, sized for pixels in 0-1. `fnnet.data.pixel_statistics` gives the covariance."""
    at_least(0, deviation=deviation)
    require({len(row) for row in covariance} == {len(covariance)}, "covariance must be a square matrix")
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    return Op(partial(forward, eigenvectors * eigenvalues * deviation), backward)
