"""Recognises how a run's training images look, so that pictures can be made to look the same."""

from typing import NamedTuple

import numpy as np

from fnnet.core.shapes import Array
from fnnet.data import to_float


class Style(NamedTuple):
    """Grey images of something on a plain ground, which has the grey level `ground`.

    `box` is the usual longer side of what they show. In data made like MNIST, each image has one sign of that size,
    and its centre of mass (or else that of its box) lies on the pixel `centre`. Other data has no `centre`.
    """

    box: int
    by_mass: bool
    centre: float | None
    ground: int = 0


def corner_levels(images: Array) -> Array:
    """(..., H, W) -> (..., 2, 2): the median of a small patch in each corner."""
    side = max(1, min(images.shape[-2:]) // 14)
    ends = (slice(side), slice(-side, None))
    levels = [[np.median(images[..., rows, columns], axis=(-2, -1)) for columns in ends] for rows in ends]
    return np.moveaxis(np.array(levels), (0, 1), (-2, -1))


def _measure(images: Array) -> tuple[Array, Array, Array]:
    """For (N, side, side) images: the longer side of each sign's box, its centre of mass, and the box's centre."""
    pixels, places = to_float(images), np.arange(images.shape[-1])
    profiles = np.stack([pixels.sum(axis=2), pixels.sum(axis=1)], axis=1)
    inked = np.stack([pixels.max(axis=2), pixels.max(axis=1)], axis=1) > 0.1
    first, last = inked.argmax(axis=2), places[-1] - inked[..., ::-1].argmax(axis=2)
    mass = (profiles * places).sum(axis=2) / np.maximum(profiles.sum(axis=2), 1e-9)
    return (last - first + 1).max(axis=1), mass, (first + last) / 2


def conforms(images: Array, style: Style) -> Array:
    """Which of (N, side, side) images have the style, as light signs on black."""
    assert style.centre is not None
    box, mass, middle = _measure(images)
    is_centred = np.abs((mass if style.by_mass else middle) - style.centre).max(axis=1) <= 1
    return is_centred & (np.abs(box - style.box) <= 2) & ((images == 0).mean(axis=(1, 2)) > 0.4)


def on_ground_of(style: Style | None, images: Array) -> Array:
    """The images, inverted if their plain ground is the opposite of this style's."""
    own = style_of(images) if style else None
    if style and own and abs(own.ground - style.ground) >= 128:
        return (255 if images.dtype == np.uint8 else 1) - images
    return images


def style_of(images: Array) -> Style | None:
    """The style that nine in ten of these (N, C, H, W) images have, if there is one."""
    if images.ndim != 4 or images.shape[1] not in (1, 3):
        return None
    sample = (to_float(images[:: max(1, len(images) // 300)]) * 255).round()
    grounds = np.median(corner_levels(sample[:, 0]), axis=(1, 2))
    ground, side = int(np.median(grounds)), images.shape[2]
    if np.ptp(sample, axis=1).any() or 64 < ground < 192 or (np.abs(grounds - ground) <= 8).mean() < 0.9:
        return None
    marks = np.abs(sample[:, 0] - ground).astype(np.uint8)
    if side != images.shape[3]:
        return Style(max(marks.shape[1:]), False, None, ground)
    boxes, mass, middle = _measure(marks)
    box = int(np.median(boxes))
    for by_mass, at in ((True, mass), (False, middle)):
        style = Style(box, by_mass, round(float(at.mean()), 1), ground)
        if 0.5 <= box / side <= 0.93 and conforms(marks, style).mean() >= 0.9:
            return style
    return Style(box, False, None, ground)
