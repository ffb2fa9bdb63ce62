"""Picture files, and folders of them with a folder for each class."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile

import numpy as np
from PIL import Image, ImageOps

from fnnet import InputError
from fnnet.core.shapes import Array, Pair, Shape
from fnnet.execution.threads import parallel_map
from pipelines.data.arrays import Samples
from pipelines.data.sources import PARTS, Entry, within_limit

LARGEST_SIDE = 256  # of a data set's images, unless the user asks for more
GREY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16B", "I;16L")


def is_picture(entry: Entry) -> bool:
    """Whether Pillow opens files with this name's extension."""
    return Image.registered_extensions().get(entry.suffix, "HDF5") in Image.OPEN.keys() - {"HDF5", "MPEG"}


@contextmanager
def _opened(entry: Entry) -> Iterator[Image.Image]:
    with entry.open() as stream:
        try:
            with Image.open(stream) as image:
                yield image
        except Image.UnidentifiedImageError:
            raise InputError("it is not a picture that Pillow can open") from None
        except (Image.DecompressionBombError, SyntaxError) as error:
            raise InputError(str(error)) from None


def read(entry: Entry, least: int) -> Image.Image:
    """The picture upright, as L, RGB or RGBA. A large JPEG is decoded at a smaller size, but not below `least`."""
    with _opened(entry) as stored:
        stored.draft(None, (least, least))
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith(("I", "F")):  # Pillow would clip these to 255
            values = np.asarray(image, np.float32)
            top = 1 if values.max() <= 1 else 255 if values.max() <= 255 and image.mode in "IF" else 65535
            return Image.fromarray((values / top * 255).clip(0, 255).round().astype(np.uint8))
        return image.convert("RGBA" if image.has_transparency_data else "L" if image.mode in GREY_MODES else "RGB")


def on_paper(image: Image.Image, paper: str = "white") -> Image.Image:
    """The picture without transparency."""
    return Image.alpha_composite(Image.new("RGBA", image.size, paper), image) if image.mode == "RGBA" else image


def load(entry: Entry, shape: Shape) -> Array:
    """(C, H, W) bytes: the picture scaled until it covers the shape, and cut to it around the centre."""
    channels, height, width = shape
    image = on_paper(read(entry, 2 * max(shape))).convert({1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}[channels])
    image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def _survey(entry: Entry) -> tuple[Pair, bool]:
    """The upright (height, width), and whether it has colour, from the header."""
    with _opened(entry) as image:
        is_turned = "exif" in image.info and image.getexif().get(0x0112, 1) in (5, 6, 7, 8)
        return image.size if is_turned else image.size[::-1], image.mode not in GREY_MODES


def _common_shape(files: list[Entry], side: int | None) -> Shape:
    sizes, colours = zip(*map(_survey, files), strict=True)
    size, count = Counter(sizes).most_common(1)[0]
    if side or 2 * count <= len(files):
        size = (side or min(LARGEST_SIDE, int(np.median(np.min(sizes, axis=1)))),) * 2
    shrink = 1 if side else min(1, LARGEST_SIDE / max(size))
    return (3 if any(colours) else 1, max(1, round(size[0] * shrink)), max(1, round(size[1] * shrink)))


def _sorted_into_parts(files: list[Entry]) -> dict[str, list[tuple[Entry, str | None]]]:
    """Each file's part and class, from the folders above it."""
    folders = [entry.name.parts[:-1] for entry in files]
    nested = [folder for folder in folders if folder]
    shared = takewhile(lambda names: len(set(names)) == 1, zip(*nested, strict=False))
    wrappers = min(len(list(shared)), max(map(len, nested), default=1) - 1)  # folders around all the others
    folders = [folder[wrappers:] for folder in folders]
    has_parts = any(len(folder) > 1 and PARTS.get(folder[0].lower()) == "train" for folder in folders)
    parts: dict[str, list[tuple[Entry, str | None]]] = {}
    for entry, folder in zip(files, folders, strict=True):
        if nested and not folder:
            continue  # a preview beside the class folders
        if has_parts and folder[0].lower() not in PARTS:
            raise InputError(f"the folder {folder[0]} stands beside train, but is neither validation nor test")
        part, rest = (PARTS[folder[0].lower()], folder[1:]) if has_parts else ("all", folder)
        parts.setdefault(part, []).append((entry, rest[0] if rest else None))
    return parts


def read_folder(
    files: list[Entry],
    side: int | None = None,
    shape: Shape | None = None,
    prepare: Callable[[Image.Image], Array] | None = None,
) -> dict[str, Samples]:
    """All pictures at one shape: the given one, or a square of this side, or the size that most have."""
    parts = _sorted_into_parts(files)
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        common = shape or _common_shape([entry for members in parts.values() for entry, _ in members], side)
        within_limit(len(files) * int(np.prod(common)))
        return {part: _read_part(members, common, prepare) for part, members in parts.items()}


def _read_part(
    members: list[tuple[Entry, str | None]], shape: Shape, prepare: Callable[[Image.Image], Array] | None
) -> Samples:
    images, names = np.empty((len(members), *shape), np.uint8), [name for _, name in members]
    if None in names and any(names):
        raise InputError(f"{members[names.index(None)][0].label}: it lies beside the class folders, so it has no class")

    ids = np.array([entry.name.name for entry, _ in members])
    if prepare:
        return Samples(
            np.stack([prepare(read(entry, 1024)) for entry, _ in members]),
            None if None in names else np.array(names),
            ids,
        )

    def fill(index: int) -> None:
        images[index] = load(members[index][0], shape)

    parallel_map(fill, range(len(members)), None if max(shape) > 64 else 1)
    return Samples(images, None if None in names else np.array(names), ids)
