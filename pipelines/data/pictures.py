"""One picture file: how to open it upright, and bring it to a shape."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from struct import error as StructError
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from fnnet import InputError
from fnnet.core.checks import require
from fnnet.core.shapes import Array, Pair, Shape
from pipelines.data.pixels import Range, refuse_outside, usual_range
from pipelines.data.sources import Entry
from pipelines.extras import need

GREY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16B", "I;16L")
HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
ORIENTATION = 0x0112
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT, 3: Image.Transpose.ROTATE_180, 4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE, 6: Image.Transpose.ROTATE_270, 7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}  # fmt: skip


class Header(NamedTuple):
    """The upright (height, width), and Pillow's mode."""

    size: Pair
    mode: str


@cache
def allow_heic() -> None:
    """Teaches Pillow the format in which iPhones save photos."""
    need("pillow_heif", "heic").register_heif_opener()


@contextmanager
def opened(entry: Entry) -> Iterator[Image.Image]:
    """The picture, of which only the header has been read."""
    with entry.open() as stream:
        if stream.read(12)[4:] in HEIC_BRANDS:
            allow_heic()
        stream.seek(0)
        try:
            with Image.open(stream) as image:
                yield image
        except Image.UnidentifiedImageError:
            raise InputError("it is not a picture that Pillow can open") from None
        except (Image.DecompressionBombError, SyntaxError, TypeError, IndexError, StructError) as error:
            raise InputError(str(error)) from None


def is_deep(image: Image.Image | Header) -> bool:
    """Whether a picture has more than 8 bits a pixel."""
    return image.mode.startswith(("I", "F"))


def upright(stored: Image.Image, least: int) -> Image.Image:
    """Decoded and turned, as L, RGB or RGBA, or as F with its stored values if it is deep."""
    stored.draft(None, (least, least))
    stored.load()
    turn = TURNS.get(stored.getexif().get(ORIENTATION, 1))  # ImageOps.exif_transpose fails on tags of a wrong type
    image = stored if turn is None else stored.transpose(turn)
    if is_deep(image):
        values = np.asarray(image, np.float32)
        require(np.isfinite(values).all(), "some pixels are NaN or infinite")
        return Image.fromarray(values)
    return image.convert("RGBA" if image.has_transparency_data else "L" if image.mode in GREY_MODES else "RGB")


def deep_range(low: float, high: float, are_whole: bool) -> Range | None:
    """The values of black and white, for deep pictures whose pixels run from `low` to `high`."""
    if low >= 0 and high <= 255 and not 1 < high <= 64:
        return 0, 1 if high <= 1 else 255
    return usual_range(low, high, are_whole)


def in_bytes(image: Image.Image, limits: Range) -> Image.Image:
    """The picture with 256 levels between black and white."""
    values = (np.asarray(image, np.float32) - limits[0]) / (limits[1] - limits[0])
    return Image.fromarray((values * 255).clip(0, 255).round().astype(np.uint8))


def on_range(image: Image.Image, limits: Range) -> Image.Image:
    """As bytes, with these values as black and white. A picture that lies far outside them is refused."""
    shown = image.convert("RGB") if image.mode == "RGBA" else image
    refuse_outside([np.asarray(shown)[None]], limits)
    scaled = in_bytes(shown, limits)
    if image.mode == "RGBA":
        scaled.putalpha(image.getchannel("A"))
    return scaled


def refuse_pages(stored: Image.Image) -> None:
    """A TIFF may hold many pictures. Its further pages count unless they are previews, which are much smaller."""
    if stored.format == "TIFF" and getattr(stored, "is_animated", False):
        width = stored.width
        stored.seek(1)
        require(stored.width < 0.6 * width, "it has several pages; save each as a picture of its own")
        stored.seek(0)


def read(entry: Entry, least: int, limits: Range | None = None, is_fixed: bool = False) -> Image.Image:
    """The picture upright, as L, RGB or RGBA. A large JPEG is decoded at a smaller size, but not below `least`.

    `limits` are the values of black and white. Unless they are fixed, a picture that they do not fit keeps its own.
    """
    with opened(entry) as stored:
        refuse_pages(stored)
        image = upright(stored, least)
        if limits and is_fixed:
            return on_range(image, limits)
        if not is_deep(image):
            is_dim = limits and limits[0] >= 0 and 1 < limits[1] < 255 and np.max(image.convert("RGB")) <= limits[1]  # type: ignore[call-overload]
            return on_range(image, limits) if limits and is_dim else image
        low, high = float(np.min(image)), float(np.max(image))  # type: ignore[call-overload]
        if limits and not (limits[1] - limits[0]) / 256 < high - limits[0] < 1.2 * (limits[1] - limits[0]):
            limits = None
        return in_bytes(image, limits or deep_range(low, high, stored.mode != "F") or (min(low, 0), max(high, 1)))


def on_paper(image: Image.Image, paper: str) -> Image.Image:
    """An RGBA picture without its transparency."""
    return Image.alpha_composite(Image.new("RGBA", image.size, paper), image)


def _opaque(image: Image.Image) -> Image.Image:
    """Transparency becomes white, unless all that is drawn is white too."""
    on_white = on_paper(image, "white")
    is_lost = np.asarray(on_white).min() >= 250 and np.asarray(image)[..., 3].any()
    return on_paper(image, "black") if is_lost else on_white


def fitted(image: Image.Image, shape: Shape) -> Array:
    """(C, H, W) pixels: the picture scaled until it covers the shape, and cut to it around the centre."""
    channels, height, width = shape
    mode = "F" if image.mode == "F" else {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}[channels]
    image = _opaque(image) if image.mode == "RGBA" else image
    image = image if image.mode == mode else image.convert(mode)
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
