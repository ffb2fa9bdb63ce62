"""Decodes many pictures into one array, at one shape and on one scale.

Opening a small picture takes Pillow longer than decoding it. So each file is opened once: the shape is taken from a
sample, and checked against all pictures while they are decoded. And a JPEG whose header is the same as an earlier
one's goes straight to the decoder.
"""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from PIL import Image
from tqdm import tqdm

from fnnet import InputError
from fnnet.core.checks import require
from fnnet.core.shapes import Array, Shape
from fnnet.execution.threads import parallel_map
from pipelines.data import pictures, pixels
from pipelines.data.account import Account, some
from pipelines.data.arrays import Prepare
from pipelines.data.names import counted, listed
from pipelines.data.pictures import Header
from pipelines.data.sources import Entry, blame, within_limit

T = TypeVar("T")
Decode = Callable[[Sequence[Entry]], Array]
LARGEST_SIDE = 256  # of a data set's images, unless the user asks for more
PREPARED_SIDE = 1536  # `prepare` gets a large JPEG at a smaller size, but not below this
SMALL_FILE = 1 << 16


def decode(
    files: Sequence[Entry], account: Account, shape: Shape | None = None, prepare: Prepare | None = None
) -> Array:
    """(N, C, H, W) pixels, at `shape`, or at `--image-size`, or at the size that most of the pictures have."""
    within_limit(sum(file.size for file in files if file.is_packed))
    for file in [file for file in files if file.suffix in (".heic", ".heif", ".hif")][:1]:
        with blame(file.label):
            pictures.allow_heic()
    side = account.reading.image_size

    def form(headers: list[Header]) -> tuple[Shape, bool]:
        return shape or _common_shape(headers, side), any(map(pictures.is_deep, headers))

    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        headers = _headers(files[:: len(files) // 50 + 1])
        if not shape and len({(None if side else size, mode) for size, mode in headers}) != 1:
            headers = _headers(files) or [Header((1, 1), "L")]
        for _ in range(2):  # the second round is for a sample that misled
            guess = form(headers)
            images, headers = _decoded(files, *guess, account, prepare)
            if guess == form(headers):
                break
    if not prepare and (changed := sum(header.size != images.shape[2:] for header in headers)):
        account.note(f"scaled {counted(changed, 'picture')} to {images.shape[2]}×{images.shape[3]}, around the centre")
    if account.reading.pixel_range and not guess[1] and not prepare:
        return pixels.on_one_scale([images], account)[0]
    if images.dtype == np.uint8 and not prepare and 0 < (high := int(images.max())) <= 16:
        account.doubt(f"{pixels.unclear(0, high)}. Of colour pictures with 16 bits, only the upper 8 are read")
    return images


def _header_of(image: Image.Image) -> Header:
    is_turned = "exif" in image.info and image.getexif().get(pictures.ORIENTATION, 1) in (5, 6, 7, 8)
    return Header(image.size if is_turned else image.size[::-1], image.mode)


def _headers(files: Sequence[Entry]) -> list[Header]:
    """Broken files are passed over here, so that decoding can name them all together."""

    def header(index: int) -> Header | None:
        with suppress(InputError), pictures.opened(files[index]) as image:
            return _header_of(image)
        return None

    return list(filter(None, _each(files, header, False)))


def _common_shape(headers: list[Header], side: int | None) -> Shape:
    sizes = [header.size for header in headers]
    size, count = Counter(sizes).most_common(1)[0]
    if side or 2 * count <= len(sizes):
        size = (side or min(LARGEST_SIDE, int(np.median(np.min(sizes, axis=1)))),) * 2
    shrink = 1 if side else min(1, LARGEST_SIDE / max(size))
    channels = 1 if all(header.mode in pictures.GREY_MODES for header in headers) else 3
    return (channels, max(1, round(size[0] * shrink)), max(1, round(size[1] * shrink)))


def _each(files: Sequence[Entry], function: Callable[[int], T], in_threads: bool) -> list[T]:
    """The function's result for each file's index, with a progress bar. All files that fail are named at once."""
    faults: dict[int, InputError] = {}
    with tqdm(total=len(files), desc="reading", unit=" pictures", leave=False, disable=None, delay=0.5) as bar:

        def attempt(index: int) -> Any:
            try:
                return function(index)
            except InputError as error:
                faults[index] = error
            finally:
                bar.update()

        results = parallel_map(attempt, range(len(files))) if in_threads else list(map(attempt, range(len(files))))
    if len(faults) == 1:
        raise InputError(f"{faults.popitem()[1]}; mend it, or leave it out with --skip")
    if faults:
        broken = [files[index] for index in sorted(faults)]
        causes = {str(faults[index]).removeprefix(f"{files[index].label}: ").partition(" (")[0] for index in faults}
        raise InputError(
            f"{len(broken):,} pictures cannot be read ({listed(sorted(causes), 3)}); mend them, or leave them out with "
            f'--skip "{some(broken, 200).replace(", ", ",")}"'
        )
    return results


def _deep_range(files: Sequence[Entry], account: Account) -> pixels.Range:
    """One range for all deep pictures, from their darkest and their brightest pixel."""

    def extremes(index: int) -> tuple[float, float, bool] | None:
        with pictures.opened(files[index]) as stored:
            if not pictures.is_deep(stored):
                return None
            values = np.asarray(pictures.upright(stored, 1))
            return float(values.min()), float(values.max()), bool((values == values.round()).all())

    lows, highs, are_whole = zip(*filter(None, _each(files, extremes, False)), strict=True)
    low, high = min(lows), max(highs)
    if account.reading.pixel_range:
        black, white = pixels.parsed(account.reading.pixel_range)
        is_near = max(black - low, high - white) <= (white - black) / 5
        require(is_near, f"pixels run from {low:g} to {high:g}, far outside --pixel-range={black:g}:{white:g}")
        return black, white
    if not (limits := pictures.deep_range(low, high, all(are_whole))):
        account.doubt(pixels.unclear(low, high))
    if not (limits and account.is_strict):
        limits = 0, 1 if high <= 1 else 255 if high <= 255 else 65535
    account.note(f"pixels are read with {limits[0]:g} as black and {limits[1]:g} as white")
    return limits


def _decoded(
    files: Sequence[Entry], shape: Shape, has_deep: bool, account: Account, prepare: Prepare | None
) -> tuple[Array, list[Header]]:
    """Deep pictures that fill 0-1, 0-255 or 16 bits become bytes. Any other range is kept as floats."""
    within_limit(len(files) * math.prod(shape))
    account.deep_range = _deep_range(files, account) if has_deep else None
    limits = account.deep_range or (0, 255)
    is_fine = has_deep and bool(account.reading.pixel_range or limits not in ((0, 1), (0, 255), (0, 65535)))
    within_limit(len(files) * math.prod(shape) * (4 if is_fine else 1))
    images = np.empty((0 if prepare else len(files), *shape), np.float32 if is_fine else np.uint8)
    prepared: dict[int, Array] = {}
    least, jpegs = PREPARED_SIDE if prepare else 2 * max(shape), dict[bytes, Header]()

    def fill(index: int) -> Header:
        image, header = _picture(files[index], least, jpegs, account.is_strict)
        if pictures.is_deep(image) and (prepare or not is_fine):
            image = pictures.in_bytes(image, limits)
        if prepare:
            with blame(files[index].label):
                if account.reading.pixel_range and not has_deep:
                    image = pictures.on_range(image, pixels.parsed(account.reading.pixel_range))
                prepared[index] = prepare(image)
                within_limit(len(files) * prepared[index].nbytes)
        elif is_fine:
            black, white = limits if image.mode == "F" else (0, 255)
            images[index] = ((pictures.fitted(image, shape) - np.float32(black)) / (white - black)).clip(0, 1)
        else:
            images[index] = pictures.fitted(image, shape)
        return header

    headers = _each(files, fill, sum(file.size for file in files) > 8000 * len(files) or max(shape) > 64)
    return np.stack([prepared[index] for index in range(len(files))]) if prepare else images, headers


def _picture(file: Entry, least: int, jpegs: dict[bytes, Header], is_strict: bool) -> tuple[Image.Image, Header]:
    """`jpegs` remembers the start of each plain JPEG, up to the end of the size and channels in its frame header."""
    start = b""
    if file.size < SMALL_FILE and file.suffix in (".jpg", ".jpeg"):
        with suppress(Exception), file.raw() as stream:  # whatever fails here is reported by the general way below
            content = stream.read()
            start = content[: content.index(b"\xff\xc0") + 10]
            if header := jpegs.get(start):
                return Image.frombytes(header.mode, header.size[::-1], content, "jpeg", header.mode, ""), header
    with pictures.opened(file) as stored:
        if is_strict:
            pictures.refuse_pages(stored)
        header, segments = _header_of(stored), getattr(stored, "applist", [("none", b"")])
        is_plain = all(name == "APP0" for name, _ in segments) and header.mode in ("L", "RGB")
        if is_plain and min(header.size) < 2 * least and start[-5:-1] == np.array(header.size, ">u2").tobytes():
            jpegs[start] = header
        return pictures.upright(stored, least), header
