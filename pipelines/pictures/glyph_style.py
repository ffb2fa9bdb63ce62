"""Recognises data made like MNIST: one light sign on black, of a fixed size, in a fixed place."""

from typing import NamedTuple

import numpy as np

from fnnet.core.shapes import Array
from fnnet.data import to_float


class Style(NamedTuple):
    """The sign's longer side, and the pixel on which its centre of mass (or else that of its box) lies."""

    box: int
    by_mass: bool
    centre: float


def _measure(images: Array) -> tuple[Array, Array, Array]:
    """For (N, side, side) images: the longer side of each sign's box, its centre of mass, and the box's centre."""
    pixels, places = to_float(images), np.arange(images.shape[-1])
    profiles = np.stack([pixels.sum(axis=2), pixels.sum(axis=1)], axis=1)
    inked = np.stack([pixels.max(axis=2), pixels.max(axis=1)], axis=1) > 0.1
    first, last = inked.argmax(axis=2), places[-1] - inked[..., ::-1].argmax(axis=2)
    mass = (profiles * places).sum(axis=2) / np.maximum(profiles.sum(axis=2), 1e-9)
    return (last - first + 1).max(axis=1), mass, (first + last) / 2


def conforms(images: Array, style: Style) -> Array:
    """Which of (N, side, side) images have the style."""
    box, mass, middle = _measure(images)
    is_centred = np.abs((mass if style.by_mass else middle) - style.centre).max(axis=1) <= 1
    return is_centred & (np.abs(box - style.box) <= 2) & ((images == 0).mean(axis=(1, 2)) > 0.4)


def style_of(images: Array) -> Style | None:
    """The style that nine in ten of these (N, C, H, W) images have, if there is one."""
    if images.ndim != 4 or images.shape[1] != 1 or images.shape[2] != images.shape[3]:
        return None
    sample = images[:: max(1, len(images) // 300), 0]
    boxes, mass, middle = _measure(sample)
    box = int(np.median(boxes))
    styles = (Style(box, by_mass, round(float(at.mean()), 1)) for by_mass, at in ((True, mass), (False, middle)))
    fits = 0.5 <= box / images.shape[2] <= 0.93
    return next((style for style in styles if fits and conforms(sample, style).mean() >= 0.9), None)
