"""Brings stored numbers to one scale for the whole data set: bytes if they fit into bytes, and else floats in 0-1."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from fnnet import InputError
from fnnet.core.checks import require
from fnnet.core.shapes import Array
from pipelines.data.account import Account

Range = tuple[float, float]  # the values of black and of white
ROUNDING = 0.07  # of a level; bytes are this far off after four decimals or float16


def parsed(text: str) -> Range:
    """The value of `--pixel-range`."""
    number = r"\s*(-?\d*\.?\d+(?:e[-+]?\d+)?)\s*"
    found = re.fullmatch(f"{number}(?::|,|-|\\.\\.){number}", text)
    if not found or not float(found[1]) < float(found[2]) < math.inf:
        raise InputError(f"--pixel-range must be LOW:HIGH with LOW below HIGH, as in 0:16, but it is {text}")
    return float(found[1]), float(found[2])


def usual_range(low: float, high: float, are_whole: bool) -> Range | None:
    """The customary range that values from `low` to `high` fill. Resampling may have pushed them a little past it."""
    if are_whole and low >= 0 and 256 < high < 1 << 16:
        return 0, next(2**bits - 1 for bits in (10, 12, 14, 16) if high < 2**bits)
    for black, white in ((0, 1), (-1, 1), (0, 255), (-128, 127), (0, 65535)):
        slack, least = (white - black) / 5, black + (white - black) * (0.75 if black else 0.25)
        if black - slack <= low <= (0.75 * black if black else white) and least < high <= white + slack:
            return min(low, black), max(high, white)
    return None


def unclear(low: float, high: float) -> str:
    """The question for a scale that the values do not settle."""
    return (
        f"pixels run from {low:g} to {high:g}, so their scale is ambiguous; say which values are black and white, "
        f"as in --pixel-range={min(low, 0):g}:{high:g}"
        + (" or --pixel-range=0:255" if low >= 0 and 1 < high < 255 else "")
    )


def on_one_scale(parts: Sequence[Array], account: Account) -> list[Array]:
    """The (N, C, H, W) images of each part. A part in 0-1 may stand beside one in 0-255."""
    spans = [(float(images.min()), float(images.max())) for images in parts]
    require(math.isfinite(sum(map(sum, spans))), "some pixels are NaN or infinite")
    low, high = min(low for low, _ in spans), max(high for _, high in spans)
    if account.reading.pixel_range:
        black, white = parsed(account.reading.pixel_range)
        refuse_outside(parts, (black, white))
        return [scaled(images, black, white) for images in parts]
    if low < -1 and all(x.dtype == np.int8 and np.isin(x[:200], (0, -1)).mean() > 0.25 for x in parts):
        account.doubt(
            "its pixels are signed bytes on a ground of 0, so 128-255 may have wrapped round to below 0; "
            "save them as uint8, or pass --pixel-range=-128:127 if 0 is grey"
        )
    if low >= 0 and (1.2 < high <= 64 or high in (100, 127)):  # as scikit-learn's digits, or percentages
        account.doubt(unclear(low, high))
    if all(_is_plain(images, *span) for images, span in zip(parts, spans, strict=True)):
        plain = [scaled(x, 0, 1 if top <= 1.001 else 255, False) for x, (_, top) in zip(parts, spans, strict=True)]
        return _if_alike(plain, spans, account)
    widths = [top - bottom for bottom, top in spans]
    require(max(widths) <= 8 * min(widths), _unlike(spans))
    if shared := _byte_range(parts) or usual_range(low, high, _are_whole(parts)):
        ranges = [shared] * len(parts)
    else:  # each part may have been standardised by its own mean
        ranges = [own for images in parts if (own := _byte_range([images]))]
    require(len(ranges) == len(parts), unclear(low, high))
    for blacks, whites in ranges:
        account.note(f"pixels are read with {_shown(blacks)} as black and {_shown(whites)} as white")
    return _if_alike([scaled(images, *own) for images, own in zip(parts, ranges, strict=True)], spans, account)


def _unlike(spans: Sequence[Range]) -> str:
    shown = " and ".join(f"{low:g} to {high:g}" for low, high in spans)
    return f"the pixels of its parts run from {shown}; store them on one scale, or give that with --pixel-range"


def _if_alike(parts: list[Array], spans: Sequence[Range], account: Account) -> list[Array]:
    """Stops if a part has come out with much less contrast than another. `spans` are those of the stored values."""
    contrasts = [np.ptp(x) / (255 if x.dtype == np.uint8 else 1) for x in parts if len(x) >= 5 and len(parts) > 1]
    if contrasts and min(contrasts) < 0.55 * max(contrasts):
        account.doubt(_unlike(spans))
    return parts


def refuse_outside(parts: Sequence[Array], limits: Range) -> None:
    """A few pixels may lie outside `--pixel-range`, and are clipped. More mean that it is wrong."""
    slack = (limits[1] - limits[0]) / 1000
    outside = sum(np.count_nonzero((rows < limits[0] - slack) | (rows > limits[1] + slack)) for rows in _blocks(parts))
    if outside > sum(images.size for images in parts) / 100:
        low, high = min(images.min() for images in parts), max(images.max() for images in parts)
        raise InputError(f"pixels run from {low:g} to {high:g}, far outside --pixel-range={limits[0]:g}:{limits[1]:g}")


def _is_plain(images: Array, low: float, high: float) -> bool:
    """Whether these are pixels in 0-1 or 0-255."""
    top = high * (255 if high <= 1.001 else 1)
    if low < -0.001 or top > 255.3:
        return False
    return top > 16 or high == 0 or (top > 1.5 and _are_bytes([images], 0, 1 if high <= 1.001 else 255))


def _are_whole(parts: Sequence[Array]) -> bool:
    return all((rows == rows.round()).all() for rows in _blocks(parts))


def _byte_range(parts: Sequence[Array]) -> tuple[float | Array, float | Array] | None:
    """Bytes that were shifted and scaled, in all channels alike or in each, still lie on 256 even steps."""
    lows = np.min([images.min(axis=(0, 2, 3)) for images in parts], axis=0).astype(float)[:, None, None]
    highs = np.max([images.max(axis=(0, 2, 3)) for images in parts], axis=0).astype(float)[:, None, None]
    overall = float(lows.min()), float(highs.max())
    guesses = (usual_range(*overall, _are_whole(parts)), overall, (lows, highs))
    return next((own for own in guesses if own and np.all(own[1] > own[0]) and _are_bytes(parts, *own)), None)


def _shown(values: float | Array) -> str:
    return "/".join(f"{value:.5g}" for value in np.ravel(values))


def _blocks(parts: Sequence[Array]) -> Iterator[Array]:
    for images in parts:
        rows = max(1, (1 << 20) // images[0].size)
        yield from (images[first : first + rows] for first in range(0, len(images), rows))


def _levels(images: Array, black: float | Array, white: float | Array) -> Array:
    """Black becomes 0 and white 255."""
    shifted = np.subtract(images, black, dtype=np.float64) if np.any(black) else images
    return np.multiply(shifted, 255 / (white - black), dtype=np.float32)


def _are_bytes(parts: Sequence[Array], black: float | Array, white: float | Array) -> bool:
    levels = (_levels(rows, black, white) for rows in _blocks(parts))
    return all(np.abs(block - block.round()).max() < ROUNDING for block in levels)


def scaled(images: Array, black: float | Array, white: float | Array, clip: bool = True) -> Array:
    """Bytes, if that loses no level, and else float32 in 0-1."""
    if images.dtype == np.uint8 and np.all(black == 0) and np.all(white == 255):
        return np.ascontiguousarray(images)
    are_bytes, first = _are_bytes([images], black, white), 0
    out = np.empty(images.shape, np.uint8 if are_bytes else np.float32)
    for rows in _blocks([images]):
        levels = _levels(rows, black, white)
        levels = levels.clip(0, 255) if clip or are_bytes else levels
        out[first : (first := first + len(rows))] = levels + 0.5 if are_bytes else levels / 255
    return out
