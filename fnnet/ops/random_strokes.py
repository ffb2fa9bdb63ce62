"""Random pen strokes: in training, some digits get a stroke that many Europeans write and MNIST's writers rarely did.

A 1 gets an upstroke or a foot, and a 9 a curled tail. An op sees no labels, so it goes by the outline.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from fnnet.core import Array, Grads, Op, Params, constructor
from fnnet.core.checks import image_shape, require
from fnnet.keys import Key


def _has_loop(ink: Array) -> bool:
    """Euler's formula: corners - edges + faces = pieces - holes, with the pixels as the corners."""
    across, down = ink[:, 1:] & ink[:, :-1], ink[1:] & ink[:-1]
    return bool(ink.sum() - across.sum() - down.sum() + (across[1:] & across[:-1]).sum() < 1)


def _curves(ink: Array, between: Callable[[float, float], float]) -> list[Array]:
    """The strokes for one (H, W) mask. Each is the control points of a Bézier curve, as complex numbers x + iy.

    Multiplying by exp(i * angle) turns a stroke. `between` draws a random number.
    """
    rows = np.flatnonzero(ink.any(axis=1))
    if (size := len(rows)) < 8:
        return []
    left, right = ink[rows].argmax(axis=1), ink.shape[1] - 1 - ink[rows, ::-1].argmax(axis=1)
    spine, is_narrow = (left + right) / 2 + 1j * rows, right - left < 0.3 * size
    top, bottom = spine[1], spine[-2]
    foot = bottom + size * np.array([-between(0.15, 0.4), between(0.15, 0.4)]) * np.exp(1j * between(-0.2, 0.1))
    if is_narrow.all():  # a 1
        up = (bottom - top) * np.exp(1j * between(0.45, 1.05)) * between(0.3, 0.8)
        upstroke = top + up * np.array([0, 0.5 * np.exp(-1j * between(0, 0.3)), 1])
        if up.imag < -0.45 * up.real:  # so flat a stroke would make it a 7
            return []
        return [upstroke, foot] if between(0, 1) < 0.4 else [upstroke]
    has_stem, has_round_top = is_narrow[-size // 3 :].all(), ink[rows[1]].sum() > 0.2 * size
    if has_stem and has_round_top and _has_loop(ink[: rows[size * 2 // 3]]):  # a 9
        reach = between(0.25, 0.6)
        return [bottom + size * np.array([0, -0.1 + 0.08j, -0.7 * reach + 0.1j, -reach - 1j * between(0, 0.2)])]
    return []


def _drawn(points: Array, radius: float, height: int, width: int) -> Array:
    """The curve as an image. De Casteljau's rule finds points along it, by interpolating again and again."""
    along = np.linspace(0, 1, 16)[:, None]
    while points.shape[-1] > 1:
        points = (1 - along) * points[..., :-1] + along * points[..., 1:]
    pixels = np.arange(width) + 1j * np.arange(height)[:, None]
    return (radius + 0.5 - np.abs(pixels - points[..., None]).min(axis=0)).clip(0, 1)


def forward(share: float, params: Params, x: Array, *, key: Key | None = None) -> tuple[Array, Array]:
    """(N, C, H, W) -> the same: out = max(x, strokes). A key means training."""
    _, height, width = image_shape(x.shape[1:])
    if key is None:
        return x, np.ones((), bool)
    generator, strokes = key.generator(), np.full_like(x, -np.inf)
    for index in np.flatnonzero(generator.random(len(x)) < share):
        ink = x[index, 0] > 0.5
        for curve in _curves(ink, generator.uniform):
            radius = 0.42 * float(np.median(ink.sum(axis=1)[ink.any(axis=1)][-6:]))  # as wide as the stem
            strokes[index] = np.maximum(strokes[index], _drawn(curve, radius, height, width))
    return np.maximum(x, strokes), x >= strokes


def backward(is_kept: Array, dout: Array) -> Grads:
    """A pixel that was drawn over has no effect on the output."""
    return Grads(dout * is_kept)


@constructor
def random_strokes(share: float = 0.25) -> Op:
    """For light digits on black, with pixels from 0 to 1. Only this `share` of the images may get a stroke."""
    require(0 <= share <= 1, f"share must be from 0 to 1, got {share}")
    return Op(partial(forward, share), backward)
