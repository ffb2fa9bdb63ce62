"""Nearest upsampling: out[n, c, y, x] = x[n, c, y // factor, x // factor]."""

from functools import partial

from fnnet.core import Array, Grads, Op, Pair, Params, Shape, constructor
from fnnet.core.checks import Size, expect_images, pair
from fnnet.kernels import upsampling


def forward(factor: Pair, params: Params, x: Array) -> tuple[Array, Shape]:
    """(N, C, H, W) -> (N, C, H * factor, W * factor)."""
    return x.repeat(factor[0], axis=2).repeat(factor[1], axis=3), x.shape


def backward(factor: Pair, shape: Shape, dout: Array) -> Grads:
    """Each pixel gets the sum of the gradients of its copies."""
    samples, channels, height, width = shape
    return Grads(dout.reshape(samples, channels, height, factor[0], width, factor[1]).sum(axis=(3, 5)))


@constructor
def upsample(factor: Size = 2) -> Op:
    """Enlarges the maps by repeating each pixel. `resize` blends neighbouring pixels instead."""
    both = pair("factor", factor)
    return Op(partial(forward, both), partial(backward, both), expects=expect_images, fast=upsampling.nearest(both))
