"""Prepares a photo of a handwritten sign as MNIST was prepared: light on dark, fitted to a box, centred by mass."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from fnnet import InputError
from fnnet.core.shapes import Array
from pipelines.data.pictures import on_paper
from pipelines.pictures.glyph_style import Style, conforms

WORKING_SIDE = 320  # larger pictures are reduced to this before anything else
FAINTEST = 15  # ink must differ from the paper by this many of 255 levels
STROKE = 0.115  # thinner strokes are widened to this share of the sign's size, which is typical of MNIST


class Blob(NamedTuple):
    """A connected patch of ink."""

    pixels: Array
    low: Array
    high: Array


def prepare(image: Image.Image, style: Style, side: int) -> Array:
    """(1, side, side) bytes. A picture that already has the style stays as it is."""
    grey = _grey(image)
    if grey.size == (side, side):
        for ready in (np.asarray(grey), 255 - np.asarray(grey)):
            if conforms(ready[None], style)[0]:
                return ready[None]
    sign, box = _sign(_ink(_reduced(grey)))
    zoom, size = max(grey.size) / WORKING_SIDE, max(sign.shape)
    if zoom > 1.5 and size < WORKING_SIDE / 5:  # a small sign on a large sheet: look again, closer
        around = ((box + np.array([-size, -size, size, size])) * zoom).clip(0, grey.size * 2)
        sign, _ = _sign(_ink(_reduced(grey.crop(tuple(around.round().tolist())))))
    return _placed(_widened(sign), style, side)[None]


def _reduced(grey: Image.Image) -> Image.Image:
    small = grey.copy()
    small.thumbnail((WORKING_SIDE, WORKING_SIDE), Image.Resampling.BOX)
    return small


def _grey(image: Image.Image) -> Image.Image:
    """A transparent canvas becomes paper that contrasts with what is drawn on it."""
    if image.mode == "RGBA":
        opacity = np.asarray(image.getchannel("A"), np.float32)
        is_light = (np.asarray(image.convert("L")) * opacity).sum() > 127 * opacity.sum()
        image = on_paper(image, "black" if is_light and opacity.mean() < 127 else "white")
    return image.convert("L")


def _extreme(values: Array, reach: int, function: np.ufunc) -> Array:
    """The maximum or minimum over a square that reaches this far from each pixel."""
    for _ in range(2):
        padded, covered = np.pad(values, ((reach, reach), (0, 0)), "edge"), 1
        while covered < 2 * reach + 1:
            step = min(covered, 2 * reach + 1 - covered)
            padded, covered = function(padded[step:], padded[:-step]), covered + step
        values = padded.T
    return values


def _lighting(values: Array) -> Array:
    """The quadratic surface that most pixels lie near: least squares, reweighted towards least absolute distance."""
    step = max(1, max(values.shape) // 40)
    y, x = np.indices(values.shape, np.float32) / max(values.shape)
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
    a, b = terms[::step, ::step].reshape(-1, 6), values[::step, ::step].ravel()
    weights = np.ones(len(b))
    for _ in range(10):
        slopes = np.linalg.lstsq(a * weights[:, None], b * weights)[0]
        weights = 1 / np.sqrt(1 + np.abs(a @ slopes - b))
    return terms @ slopes


def _peak(values: Array) -> float:
    """Nearly the largest value: a few stray pixels do not count."""
    return float(np.sort(values, axis=None)[-max(3, values.size // 4000) :][0])


def _ink(grey: Image.Image) -> Array:
    """How much each pixel stands out from the paper around it, from 0 to 1.

    The paper is the picture with all narrow dark marks closed over, so it follows gradients and shadows. On a dark
    board the marks are light instead: whichever kind stands out more from the picture's overall lighting is the ink.
    """
    values = np.asarray(grey.filter(ImageFilter.GaussianBlur(max(grey.size) / 400)), np.float32)
    reach = max(2, max(grey.size) // 5)
    padded = np.pad(values, reach, "edge")
    relief = values - _lighting(values)

    def contrast(sign: int) -> tuple[Array, Array]:
        paper = _extreme(_extreme(sign * padded, reach, np.maximum), reach, np.minimum)[reach:-reach, reach:-reach]
        return paper - sign * values, paper

    (dark, paper), (light, _) = contrast(1), contrast(-1)
    is_dark = 1.5 * _peak(np.minimum(dark, -relief)) + 10 >= _peak(np.minimum(light, relief))  # paper, if in doubt
    if not _has_strokes(dark if is_dark else light):
        raise InputError("found no digit in the picture")
    ink, noise = _above_noise(dark / np.maximum(paper, 40) if is_dark else light)
    low, full = max(2.5 * noise, 0.08 * _peak(ink)), np.percentile(ink[ink > _peak(ink) / 2], 70)
    return ((ink - min(low, full / 2)) / (full - min(low, full / 2))).clip(0, 1)


def _above_noise(marks: Array) -> tuple[Array, float]:
    """The marks less the paper's level, and the paper's deviation: both from the low end, as ink may cover half."""
    lowest, lower = np.percentile(marks, (5, 30))
    noise = float(lower - lowest) / 1.1
    return marks - (lower + 0.5 * noise), noise


def _has_strokes(marks: Array) -> bool:
    """Strokes stand clear of the noise, and have edges. Patches of light and shade rise slowly."""
    marks, noise = _above_noise(marks)
    reach = 1 + max(marks.shape) // 28
    rise = _peak(marks.clip(0) - _extreme(marks.clip(0), reach, np.minimum))
    return _peak(marks) >= max(FAINTEST, 6 * noise) and rise >= 0.5 * _peak(marks)


def _blobs(mask: Array) -> list[Blob]:
    """Each pixel points to the lowest pixel that it is known to touch, until nothing changes."""
    pixels = np.argwhere(mask)
    number = np.full(np.add(mask.shape, 2), -1)
    number[1:-1, 1:-1][mask] = roots = np.arange(len(pixels))
    others = np.concatenate([number[tuple((pixels + 1 + step).T)] for step in ((0, 1), (1, -1), (1, 0), (1, 1))])
    a, b = np.tile(roots, 4)[others >= 0], others[others >= 0]
    while (roots[a] != roots[b]).any():
        np.minimum.at(roots, np.maximum(roots[a], roots[b]), np.minimum(roots[a], roots[b]))
        while (roots[roots] != roots).any():
            roots = roots[roots]
    order = np.argsort(roots, kind="stable")
    groups = np.split(pixels[order], np.flatnonzero(np.diff(roots[order])) + 1)
    return [Blob(group, group.min(axis=0), group.max(axis=0) + 1) for group in groups]


def _sign(ink: Array) -> tuple[Array, Array]:
    """The main patch of ink and the strokes near it, cut out, and its box. Specks and the sheet's edges stay behind."""

    def weight(blob: Blob) -> float:
        on_border = (blob.pixels == 0) | (blob.pixels == np.subtract(ink.shape, 1))
        is_edge = on_border.sum() > 0.4 * min(ink.shape) or (
            on_border.any() and (blob.high - blob.low == ink.shape).any()
        )
        return len(blob.pixels) * (0.01 if is_edge else 1)

    main, *others = sorted(_blobs(ink > 0.3), key=weight, reverse=True)
    kept, low, high = [main], main.low, main.high
    for blob in others:
        gap = np.maximum(blob.low - high, low - blob.high).max()
        share = weight(blob) / weight(main)
        if share > 0.03 and gap < (0.6 if share > 0.2 else 0.2) * (high - low).max():
            kept, low, high = [*kept, blob], np.minimum(low, blob.low), np.maximum(high, blob.high)
    mask = np.zeros(ink.shape, bool)
    mask[tuple(np.concatenate([blob.pixels for blob in kept]).T)] = True
    if (high - low).max() < max(5, max(ink.shape) / 40):
        raise InputError("found no digit in the picture, only specks")
    kept_ink = ink * _extreme(mask, max(1, int((high - low).max()) // 20), np.maximum)
    return kept_ink[low[0] : high[0], low[1] : high[1]], np.concatenate([low[::-1], high[::-1]])


def _widened(sign: Array) -> Array:
    """A stroke's width is twice its area over its outline."""
    large = np.asarray(_scaled(sign, 100))
    outline = np.hypot(*np.gradient(np.pad(large, 2))).sum()
    reach = round(float(STROKE * 100 - 2 * large.sum() / outline) / 2)
    if reach < 2:
        return sign
    wider = _extreme(np.pad(large, reach), reach, np.maximum)
    return (wider / np.percentile(wider[wider > 0.3], 60)).clip(0, 1)


def _scaled(sign: Array, longest: int) -> Image.Image:
    height, width = (max(1, round(size * longest / max(sign.shape))) for size in sign.shape)
    method = Image.Resampling.BOX if longest < max(sign.shape) / 2 else Image.Resampling.BILINEAR
    return Image.fromarray(sign.astype(np.float32)).resize((width, height), method)


def _placed(sign: Array, style: Style, side: int) -> Array:
    small = np.asarray(_scaled(sign, style.box))
    centre = (
        (np.indices(small.shape) * small).sum(axis=(1, 2)) / small.sum()
        if style.by_mass
        else np.subtract(small.shape, 1) / 2
    )
    top, left = np.round(style.centre - centre).astype(int).clip(0, np.subtract(side, small.shape))
    out = np.zeros((side, side), np.uint8)
    out[top : top + len(small), left : left + small.shape[1]] = (small * (255 / small.max())).round()
    return out
