"""Reads the signs off a photo, and prepares each as MNIST was prepared: fitted to a box, and centred by mass."""

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from fnnet import InputError
from fnnet.core.shapes import Array
from pipelines.pictures.glyph_style import Style
from pipelines.pictures.ink import find_ink, reduced
from pipelines.pictures.sheet import between, cut_out, find_sheet
from pipelines.pictures.signs import Patch, find_signs, in_lines, usual_sign, with_faint_signs

WORKING_SIDE = 320  # the first look is at a picture with as many pixels as a square of this side
SIGN_SIZE = 100  # the second look, at small signs, makes them this many pixels high
STROKE = 0.115  # thinner strokes are widened to this share of the sign's size, which is typical of MNIST


class Glyph(NamedTuple):
    """A sign's ink from 0 to 1, and its left, top, right and bottom as shares of the picture's width and height."""

    ink: Array
    box: Array


def find_glyphs(grey: Image.Image) -> list[list[Glyph]]:
    """The signs in a picture, line by line."""
    if min(grey.size) < 2:
        raise InputError("found no digit in the picture")
    corners = find_sheet(grey)
    sheet = grey if corners is None else cut_out(grey, corners)
    corners = np.array([(0, 0), (0, 1), (1, 1), (1, 0)]) if corners is None else corners / grey.size
    ink, signs, (origin, extent) = _look(sheet)

    def glyph(sign: Patch) -> Glyph:
        (left, top), (right, bottom) = origin + extent * (np.array([sign.low, sign.high]) / ink.shape)[:, ::-1]
        points = np.array([between(corners, x, y) for x in (left, right) for y in (top, bottom)])
        return Glyph(sign.cut_from(ink), np.concatenate([points.min(axis=0), points.max(axis=0)]))

    return [[glyph(sign) for sign in line] for line in in_lines(signs)]


def _look(sheet: Image.Image) -> tuple[Array, list[Patch], Array]:
    """The ink, its signs, and the part of the sheet that it covers: its corner and size, as shares of the sheet's."""
    small = reduced(sheet, WORKING_SIDE)
    blur, reach = min(max(small.size), 2 * min(small.size)) / 400, max(2, max(small.size) // 5)
    ink, is_dark = find_ink(small, blur, reach)
    signs = find_signs(ink := with_faint_signs(ink))
    if all(_is_band(sign, small, ink) for sign in signs):
        raise InputError("found no digit in the picture, only a shadow or a fold")
    if len(signs) == 1 and signs[0].size > 0.75 * max(small.size) and (signs[0].margins(ink.shape) < 2).sum() >= 2:
        ink, _ = find_ink(small, blur, reach, is_dark, is_tight=True)
        signs = find_signs(ink)
    size, zoom = usual_sign(signs).size, sheet.width / small.width
    if size >= WORKING_SIDE / 5 or zoom < 1.3:
        return ink, signs, np.array([(0, 0), (1, 1)])
    low, high = np.min([sign.low for sign in signs], axis=0), np.max([sign.high for sign in signs], axis=0)
    start, end = (np.array([low - size, high + size])[:, ::-1] * zoom).round().clip(0, sheet.size)
    part = sheet.crop((*start, *end))
    close = reduced(part, min(4 * WORKING_SIDE, np.sqrt(part.width * part.height) * SIGN_SIZE / (size * zoom)))
    size *= zoom * close.width / part.width
    ink = with_faint_signs(find_ink(close, max(0.5, size / 130), max(2, round(0.6 * size)), is_dark)[0])
    return ink, find_signs(ink), np.array([start, end - start]) / sheet.size


def _is_band(sign: Patch, grey: Image.Image, ink: Array) -> bool:
    """Whether a patch is a shadow or a fold: a band that runs in from a side of the picture.

    A 1 in a tight crop does that too. But it has sharp edges or rounded ends, and the picture is no wider than high.
    """
    reached = sign.margins(ink.shape) < 0.06 * sign.size
    if min(grey.size) < 64 or not reached.any() or sign.is_bent:
        return False
    values = ndimage.uniform_filter(np.asarray(grey, np.float32), 3)
    paper = np.median(values)
    contrast = abs(paper - np.median(values[ink > 0.9]))
    slope = np.percentile(np.hypot(*np.gradient(values))[tuple(sign.pixels.T)], 90)
    is_soft = 5 * slope < contrast < 0.55 * max(paper, 255 - paper)
    on_frame = np.concatenate([sign.pixels == 0, sign.pixels == np.subtract(ink.shape, 1)], axis=1).sum(axis=0)
    open_ends = (on_frame > 0.8 * min(sign.thickness, sign.breadth)).sum()
    if reached.sum() < 2:  # as the shadow of a pen or a finger
        return bool(is_soft and open_ends)
    is_lying = sign.width > sign.height or grey.width > 1.1 * grey.height
    return bool(
        int(is_soft) + (open_ends >= 2) + is_lying >= 2
        or (is_soft and (contrast > 12 * slope or sign.size > 12 * sign.breadth))
    )


def as_trained(ink: Array, style: Style, side: int) -> Array:
    """(side, side) bytes: the sign, light on black, with the size and the place that the training images have."""
    assert style.centre is not None
    small = np.asarray(_scaled(_widened(ink), style.box))
    centre = ndimage.center_of_mass(small) if style.by_mass else np.subtract(small.shape, 1) / 2
    top, left = np.round(np.subtract(style.centre, centre)).astype(int).clip(0, np.subtract(side, small.shape))
    out = np.zeros((side, side), np.uint8)
    out[top : top + len(small), left : left + small.shape[1]] = (small * (255 / small.max())).round()
    return out


def _widened(sign: Array) -> Array:
    """A stroke's width is twice its area over its outline."""
    large = np.asarray(_scaled(sign, 100))
    outline = np.hypot(*np.gradient(np.pad(large, 2))).sum()
    reach = round(float(STROKE * 100 - 2 * large.sum() / outline) / 2)
    if reach < 2:
        return sign
    wider = ndimage.maximum_filter(np.pad(large, reach), 2 * reach + 1)
    return (wider / np.percentile(wider[wider > 0.3 * wider.max()], 60)).clip(0, 1)


def _scaled(sign: Array, longest: int) -> Image.Image:
    height, width = (max(1, round(size * longest / max(sign.shape))) for size in sign.shape)
    method = Image.Resampling.BOX if longest < max(sign.shape) / 2 else Image.Resampling.BILINEAR
    return Image.fromarray(sign.astype(np.float32)).resize((width, height), method)
