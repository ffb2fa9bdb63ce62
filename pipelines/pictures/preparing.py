"""The one way from a picture to the pixels that a run's network takes. Predicting, scoring and training share it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Array, Shape
from pipelines.pictures.glyph_style import Style, conforms, corner_levels
from pipelines.runs.run import Run

WHOLE = (0.0, 0.0, 1.0, 1.0)
SAME_GROUND = 25  # a picture whose corners are within this many grey levels of the training images' stays as it is


class Sign(NamedTuple):
    """(C, H, W) bytes for the network, and where they are from: left, top, right and bottom, as shares of the picture.

    `is_several` marks signs that touch, and so cannot be read.
    """

    pixels: Array
    box: tuple[float, ...] = WHOLE
    is_several: bool = False


def preparer(run: Run) -> Callable[[Image.Image], Array] | None:
    """The function from an upright picture of one sign to its pixels. It raises `InputError` for none or several.

    A run whose images have no style has no such function: its pictures are scaled and cut as in training.
    """
    return partial(_only_sign, run) if run.glyph_style else None


def _only_sign(run: Run, image: Image.Image) -> Array:
    first, *others = (sign for line in signs_of(run, image) for sign in line)
    require(not others and not first.is_several, "it shows several signs, not one")
    return first.pixels


def signs_of(run: Run, image: Image.Image) -> list[list[Sign]]:
    """What a picture shows, line by line, made to look like the training images of a run that has a style."""
    from pipelines.pictures import glyphs, ink, touching  # they load SciPy

    style, (channels, side, _) = run.glyph_style, run.input_shape
    assert style is not None
    grey = ink.as_grey(image)

    def on_ground(marks: Array) -> Array:
        contrast = (255 if style.ground < 128 else 0) - style.ground
        return (style.ground + contrast / 255 * marks).round().astype(np.uint8)[None].repeat(channels, axis=0)

    if style.centre is None:
        pixels, marks = _whole(grey, style, run.input_shape)
        return [[Sign(pixels[None].repeat(channels, axis=0) if marks is None else on_ground(marks))]]
    if grey.size == (side, side):
        for ready in (np.asarray(grey), 255 - np.asarray(grey)):
            if conforms(ready[None], style)[0]:
                return [[Sign(on_ground(ready))]]
    are_digits = all(name in "0123456789" for name in run.classes)

    def pixels_of(sign: Array) -> Array:
        return on_ground(glyphs.as_trained(sign, style, side))

    def confidence(signs: list[Array]) -> Array:
        logits = fn.predict(run.model, run.params, np.stack([pixels_of(sign) for sign in signs]), workers=1)
        return np.exp(fn.metrics.log_softmax(logits).max(axis=1))

    def sign(glyph: glyphs.Glyph) -> Sign:
        is_several = touching.is_several(glyph.ink, confidence, are_digits)
        return Sign(pixels_of(glyph.ink), tuple(glyph.box.tolist()), is_several)

    return [[sign(glyph) for glyph in line] for line in glyphs.find_glyphs(grey)]


def _whole(grey: Image.Image, style: Style, shape: Shape) -> tuple[Array, Array | None]:
    """The picture at the run's size. If its ground is not the run's, also how far each pixel stands out from it."""
    pixels = _fitted(grey, shape)
    level = np.median(corner_levels(pixels))
    if abs(level - style.ground) <= SAME_GROUND:
        return pixels, None
    if abs(255 - level - style.ground) <= 2:  # a plain negative
        return pixels, np.abs(pixels - level)
    grey = ImageOps.contain(grey, (8 * max(shape),) * 2) if max(grey.size) > 8 * max(shape) else grey
    corners = corner_levels(np.asarray(grey)).clip(level - 40, level + 40).astype(np.float32)
    rows, columns = (np.linspace((1, 0), (0, 1), length) for length in grey.size[::-1])
    marks = np.asarray(grey) - rows @ corners @ columns.T
    marks = marks if marks.mean() > 0 else -marks
    require((peak := np.percentile(marks, 99.9)) >= 15, "found nothing in the picture but its ground")
    marks = ((marks / peak - 0.12) / 0.8).clip(0, 1)
    image = Image.fromarray((255 * marks).round().astype(np.uint8))
    left, top, right, bottom = image.point(lambda value: value > 100).getbbox() or (0, 0, *image.size)
    reach = np.array(shape[:0:-1]) * max(right - left, bottom - top) / style.box / 2
    if (2.5 * reach < image.size).all():  # it is much smaller than in training
        centre = np.array([left + right, top + bottom]) / 2
        image = image.crop((*(centre - reach), *(centre + reach)))
    return pixels, _fitted(image, shape)


def _fitted(grey: Image.Image, shape: Shape) -> Array:
    return np.asarray(ImageOps.fit(grey, (shape[2], shape[1]), Image.Resampling.BILINEAR))
