"""Parts the ink from the paper, which may be unevenly lit, dark, ruled or transparent."""

import numpy as np
from PIL import Image
from scipy import ndimage

from fnnet import InputError
from fnnet.core.shapes import Array
from pipelines.data.pictures import on_paper

FAINTEST = 15  # ink must differ from the paper by this many of 255 levels
INKED = 0.3  # a pixel with more ink than this belongs to a stroke
EIGHT_WAYS = np.ones((3, 3), bool)  # pixels that touch at a corner are connected


def as_grey(image: Image.Image) -> Image.Image:
    """A transparent canvas becomes paper that contrasts with what is drawn on it."""
    if image.mode == "RGBA":
        opacity = np.asarray(image.getchannel("A"), np.float32)
        is_light = (np.asarray(image.convert("L")) * opacity).sum() > 127 * opacity.sum()
        image = on_paper(image, "black" if is_light and opacity.mean() < 127 else "white")
    return image.convert("L")


def reduced(grey: Image.Image, side: float) -> Image.Image:
    """The picture with at most as many pixels as a square of this side."""
    zoom = min(1, side / np.sqrt(grey.width * grey.height), 4 * side / max(grey.size))
    return grey.resize((max(1, round(grey.width * zoom)), max(1, round(grey.height * zoom))), Image.Resampling.BOX)


def find_ink(
    grey: Image.Image, blur: float, reach: int, is_dark: bool | None = None, *, is_tight: bool = False
) -> tuple[Array, bool]:
    """How much each pixel stands out from the paper around it, from 0 to 1, and whether the ink is dark.

    The paper is the picture with all dark marks closed over that are narrower than twice `reach`, so it follows
    gradients and shadows. On a dark board the marks are light instead: whichever kind stands out more from the
    picture's overall lighting is the ink, unless deep dark marks lie inside a light frame. What is dark right up to
    the frame counts as shade, unless the crop `is_tight`.
    """
    values = ndimage.gaussian_filter(np.asarray(grey, np.float32), blur, mode="nearest")
    outside = {"constant_values": np.percentile(values, 70 if is_dark else 30)} if is_tight else {"mode": "edge"}
    padded, inner = np.pad(values, reach, **outside), np.s_[reach:-reach, reach:-reach]
    paper = ndimage.grey_closing(padded, 2 * reach + 1, mode="nearest")[inner]
    dark, light = paper - values, values - ndimage.grey_opening(padded, 2 * reach + 1, mode="nearest")[inner]
    if is_dark is None:
        relief = values - _lighting(values)
        is_dark = 1.5 * _peak(np.minimum(dark, -relief)) + 10 >= _peak(np.minimum(light, relief))  # paper, if in doubt
        is_dark = is_dark or (_has_light_frame(values) and _peak(dark) > 0.7 * float(np.ptp(values)))
    if not _has_strokes(dark if is_dark else light):
        raise InputError("found no digit in the picture")
    ink, noise = _above_noise(dark / np.maximum(paper, 40) if is_dark else light)
    ink = _without_ruling(ink, noise)
    full = np.percentile(ink[ink >= _peak(ink) / 2], 70)
    low = min(max(2.5 * noise, 0.08 * _peak(ink)), full / 2)
    return ((ink - low) / (full - low)).clip(0, 1), is_dark


def _has_light_frame(values: Array) -> bool:
    """Whether most of the outermost pixels are light, or three of the corners."""
    is_light = values > values.min() + 0.55 * np.ptp(values)
    frame = np.concatenate([is_light[[0, -1]], is_light[:, [0, -1]]], axis=None)
    return bool(frame.mean() > 0.5 or is_light[np.ix_([0, -1], [0, -1])].sum() > 2)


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


def _above_noise(marks: Array) -> tuple[Array, float]:
    """The marks less the paper's level, and the paper's deviation: both from the low end, as ink may cover half."""
    lowest, lower = np.percentile(marks, (5, 30)).tolist()
    noise = (lower - lowest) / 1.1
    return marks - (lower + 0.5 * noise), noise


def _has_strokes(marks: Array) -> bool:
    """Strokes stand clear of the noise, and have edges. Patches of light and shade rise slowly."""
    marks, noise = _above_noise(marks)
    rise = _peak(marks.clip(0) - ndimage.minimum_filter(marks.clip(0), 3 + 2 * (max(marks.shape) // 28)))
    return _peak(marks) >= max(FAINTEST, 6 * noise) and rise >= 0.5 * _peak(marks)


def _without_ruling(ink: Array, noise: float) -> Array:
    """Takes away the lines of ruled or squared paper, which run straight from one side of the picture to the other.

    In a tight crop the sign's own strokes do that too. They are as strong as the rest of the sign, and few or thick.
    """
    peak = _peak(ink)
    is_marked = ink > max(0.15 * peak, 3 * noise)
    ruling = np.zeros_like(ink)
    for turn in (np.asarray, np.transpose):
        if min(ink.shape) < 32 or turn(is_marked).any(axis=0).mean() < 0.95:
            continue
        lines = _level_lines(turn(ink))
        strength, count = lines.max(), ndimage.label(lines > lines.max() / 2)[1]
        is_thin = (lines > strength / 2).sum() < count * 0.04 * lines.size
        has_margins = turn(ink - turn(lines) > strength / 2).any(axis=0).mean() < 0.85
        if (is_thin or count > 4) and (strength < 0.6 * peak or count > 2 or (has_margins and turn is np.asarray)):
            ruling = np.maximum(ruling, turn(lines))
    if ruling.max() < 0.15 * peak:
        return ink
    rest = np.where(ink > 1.3 * ruling, ink, 0)
    if _peak(rest) < max(0.4 * peak, 6 * noise):
        raise InputError("found no digit in the picture, only lines")
    gap = 3 + 2 * (min(ink.shape) // 60)
    return np.minimum(ink, ndimage.grey_closing(rest, gap + 2))  # mends the strokes that cross a line


def _level_lines(ink: Array) -> Array:
    """For each pixel, the ink of the best line through it that crosses the picture within 12 degrees of level."""
    height, width = ink.shape
    pieces = np.arange(width) * 12 // width  # a line is as strong as the weakest of these parts of it
    margin, columns = width // 8 + 2, np.arange(0, width, max(1, width // 60))
    starts = np.flatnonzero(np.diff(pieces[columns], prepend=-1))
    padded = np.pad(
        ndimage.maximum_filter1d(ink, 3, axis=0), ((2 * margin, 2 * margin), (0, 0)), constant_values=np.inf
    )
    rows, lines = np.arange(margin, height + 3 * margin)[:, None], np.zeros_like(padded)
    for slope in np.linspace(-0.21, 0.21, 2 * (width // 12) + 1):
        drop = np.round(slope * (np.arange(width) - width / 2)).astype(int)
        parts = np.add.reduceat(padded[rows + drop[columns], columns], starts, axis=1) / np.bincount(pieces[columns])
        weakest, fourth, median = np.sort(parts, axis=1)[:, [0, 3, 5]].T
        median = np.where(np.isfinite(median), median, fourth)  # the line leaves at the top or the bottom
        found = np.isfinite(median) & (weakest > 0.45 * median) & (weakest > 0.08 * ink.max())
        places = rows[found] + drop, np.arange(width)
        lines[places] = np.maximum(lines[places], np.minimum(median, 1.3 * weakest)[found, None])
    return lines[2 * margin : -2 * margin]
