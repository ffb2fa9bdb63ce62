"""Nearest upsampling of maps that are stored as (H, W, N, C), where a pixel of all samples is one long run."""

from functools import partial

from fnnet.core import Array, Functions, Grads, Pair, Params
from fnnet.kernels.layout import to_hwnc, to_nchw


def _forward(factor: Pair, params: Params, x: Array) -> tuple[Array, None]:
    return to_nchw(to_hwnc(x).repeat(factor[1], axis=1).repeat(factor[0], axis=0)), None


def _backward(factor: Pair, cache: None, dout: Array) -> Grads:
    samples, channels, height, width = dout.shape
    copies = to_hwnc(dout).reshape(height // factor[0], factor[0], width // factor[1], factor[1], samples, channels)
    return Grads(to_nchw(copies.sum(axis=(1, 3))))


def nearest(factor: Pair) -> Functions:
    """The substitute for `fnnet.ops.upsample`."""
    return Functions(partial(_forward, factor), partial(_backward, factor))
