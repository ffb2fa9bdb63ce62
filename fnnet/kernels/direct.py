"""Direct convolution (im2col): copy each window into a row of a matrix, and multiply by the filters.

The patch matrix is several times the input, so it is built for a band of output rows at a time, and built again in
backward instead of being kept.
"""

from functools import lru_cache

import numpy as np

from fnnet.core.shapes import Array
from fnnet.kernels.patches import arranged, arranged_shape, copied, padded, patches, windows
from fnnet.kernels.products import by_group, by_tap, column_sums, inner, lanes, tall
from fnnet.kernels.recording import Recorder, Recording, empty, replay
from fnnet.kernels.windows import Convolution, bands

__all__ = ["arranged", "backward", "cost", "forward"]

CACHED = 1 << 20  # values in a band's patch matrix, unless the filters are larger
SHORT = 256  # with no more outputs for each channel than this, the bias is added as it is
MOVE = 28  # in multiply-adds: copying a value into a patch


def cost(job: Convolution) -> float:
    """An estimate of the time, in multiply-adds."""
    rows, columns, batch, channels = job.out_shape
    return rows * columns * batch * job.groups * job.patch * (lanes(channels // job.groups) + MOVE)


def _bands(job: Convolution, values: int) -> list[slice]:
    """Bands of output rows, for this many values a window."""
    rows, columns, batch, channels = job.out_shape
    return bands(rows, max(CACHED, 4 * job.patch * channels) // (columns * batch * values))


def _matrices(job: Convolution, a: Array, *parts: int) -> Array:
    """Filters or output maps -> a view with a matrix for each group, and a column for each of its channels."""
    return by_group(a.reshape(*parts, -1, job.channels), job.groups)


@lru_cache(maxsize=256)
def _forward(job: Convolution, dtype: np.dtype) -> Recording:
    r = Recorder(dtype, arranged_shape(job), job.filters_shape, (job.channels,), job.out_shape)
    x, filters, bias, out = r.arguments
    maps, biases = padded(r, job, x), bias
    if out.size > SHORT * job.channels:  # NumPy broadcasts a long row much faster than a short one
        r.call(np.copyto, biases := r.blank(job.out_shape[1:]), bias)
    for rows in _bands(job, copied(job)):
        matrix = patches(r, job, maps, rows)
        tall(r, matrix, _matrices(job, filters), _matrices(job, out[rows], len(matrix)))
        r.call(np.add, out[rows], biases, out[rows])
    return r.finish()


@lru_cache(maxsize=256)
def _backward(job: Convolution, dtype: np.dtype, wants_dx: bool) -> Recording:
    gradients = job.window.padded_shape(job.shape), job.filters_shape, (job.channels,)
    r = Recorder(dtype, arranged_shape(job), job.filters_shape, job.out_shape, *gradients)
    x, filters, dout, dpadded, dfilters, dbias = r.arguments
    maps, sums = padded(r, job, x), r.blank(job.out_shape[2:])
    for rows in _bands(job, copied(job)):
        matrix, part = patches(r, job, maps, rows), r.blank(filters.shape) if rows.start else dfilters
        inner(r, matrix, _matrices(job, dout[rows], len(matrix)), _matrices(job, part))
        if rows.start:
            r.call(np.add, dfilters, part, dfilters)
        column_sums(r, dout[rows].reshape(-1, sums.size), sums.reshape(-1), adds=rows.start > 0)
    column_sums(r, sums, dbias)
    if wants_dx:
        _add_to_windows(r, job, by_tap(filters), dout, dpadded)
    return r.finish()


def _add_to_windows(r: Recorder, job: Convolution, taps: Array, dout: Array, dpadded: Array) -> None:
    """Windows overlap, but no two put the same tap on the same pixel: so the gradient is added a tap at a time."""
    transposed = r.blank(by_group(taps, job.groups).mT.shape)
    r.call(np.copyto, transposed, by_group(taps, job.groups).mT)
    r.call(np.ndarray.fill, dpadded, 0)
    for rows in _bands(job, job.groups * job.patch):
        dwindows = windows(job, dpadded, rows)
        shares = r.blank((len(taps), dout[rows].size // job.channels, job.shape[3]))
        tall(r, _matrices(job, dout[rows]), transposed, by_group(shares, job.groups))
        for (i, j), share in zip(np.ndindex(job.window.kernel), by_group(shares, job.groups), strict=True):
            pixels = dwindows[..., i, j, :]
            r.call(np.add, pixels, share.reshape(pixels.shape), pixels)


def forward(job: Convolution, filters: Array, bias: Array, x: Array) -> Array:
    """Contiguous (kh, kw, C / groups, O) filters on maps as `arranged` -> (H', W', N, O)."""
    out = empty(job.out_shape, x.dtype)
    replay(_forward(job, x.dtype), x, filters, bias, out)
    return out


def backward(job: Convolution, filters: Array, x: Array, dout: Array, wants_dx: bool) -> tuple[Array, Array, Array]:
    """The gradients by x (blank unless wanted), the filters and the bias."""
    dpadded = np.empty(job.window.padded_shape(job.shape), x.dtype)
    dfilters, dbias = empty(filters.shape, x.dtype), np.empty(job.channels, x.dtype)
    replay(_backward(job, x.dtype, wants_dx), x, filters, dout, dpadded, dfilters, dbias)
    return job.window.unpad(dpadded), dfilters, dbias
