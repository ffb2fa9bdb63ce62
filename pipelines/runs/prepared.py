"""Reads labelled pictures as `predict` would show them to a run. Scoring and training on from a run share this."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Array
from pipelines.data import formats
from pipelines.data.arrays import Contents, Samples
from pipelines.data.load import Data, Origin, assemble
from pipelines.data.names import counted, listed
from pipelines.data.sources import blame
from pipelines.files import PathLike
from pipelines.pictures.preparing import signs_of
from pipelines.runs import seen
from pipelines.runs.run import Run
from pipelines.settings.photos import are_signs

UNREADABLE = 127  # no prepared picture is all of this grey, so one that is can stand in for an unreadable one
Prepare = Callable[[Image.Image], Array]


def read_both_ways(
    run: Run, path: Path, choices: dict[str, Any], prepare: Prepare | None
) -> tuple[Contents, Contents | None, set[tuple[int, int]]]:
    """The data as training reads it; and if it is pictures, also as `prepare` makes them, and their sizes."""
    read, sizes = partial(formats.read, path, shape=run.input_shape, **choices), set[tuple[int, int]]()
    if prepare is None:
        return read(), None, sizes

    def attempt(image: Image.Image) -> Array:
        sizes.add(image.size[::-1])
        try:
            return prepare(image)
        except fn.InputError:
            return np.full(run.input_shape, UNREADABLE, np.uint8)

    contents = read(prepare=attempt)
    return (read(), contents, sizes) if sizes else (contents, None, sizes)


def unless_seen(plain: Array, ready: Array, hashes: list[Array | None]) -> Array:
    """The prepared pictures. One that was trained on stays as it was then, so that it is recognised."""
    is_seen = seen.among(plain, hashes)[:, None, None, None]
    return np.where(is_seen, plain, ready if ready.dtype == plain.dtype else fn.data.to_float(ready))


def are_unreadable(images: Array) -> Array:
    """Which of these prepared pictures showed no sign, or several."""
    return (images == (UNREADABLE if images.dtype == np.uint8 else np.float32(UNREADABLE) / 255)).all(axis=(1, 2, 3))


def _labelled_sign(run: Run, image: Image.Image) -> Array:
    """Its label says that a picture shows one sign. So, unlike `predict`, this does not ask the weights if it does."""
    first, *others = (sign for line in signs_of(run, image) for sign in line)
    require(not others, "it shows several signs, not one")
    return first.pixels


def load_prepared(run: Run, origin: Origin, source: PathLike | None) -> Data | None:
    """Pictures in the style of the run's images. None is for other data, and for pictures that are of another kind.

    They are of another kind if most show no single sign. With other classes, they are so too if they have the run's
    size already, or unless their names or nearly all of the pictures show that they are signs.
    """
    path = Path(source or origin.path or "").expanduser().absolute()
    plain, ready, sizes = read_both_ways(run, path, asdict(origin.reading), partial(_labelled_sign, run))
    if ready is None:
        return None
    parts, lost = {}, list[str]()
    for name, part in plain.parts.items():
        images = unless_seen(part.images, ready.parts[name].images, [run.seen])
        is_kept = ~are_unreadable(images)
        parts[name] = Samples(images[is_kept], None if part.labels is None else part.labels[is_kept])
        lost += list(map(str, np.flatnonzero(~is_kept) + 1 if part.ids is None else part.ids[~is_kept]))
    kept = sum(len(part.images) for part in parts.values())
    if len(lost) > kept:
        return None
    notes = [*ready.notes, "the pictures are prepared as fnnet predict prepares them"]
    notes += [f"left out {counted(len(lost), 'picture')} with no sign or several: {listed(lost, 5)}"] * bool(lost)
    with blame(str(path)):
        data = assemble(plain._replace(parts=parts, notes=tuple(notes)), origin._replace(path=str(path)))
    if {*data.classes} <= {*run.classes}:
        return data
    show_signs = run.glyph_style and run.glyph_style.centre is not None and len(lost) <= kept / 9
    return data if sizes != {run.input_shape[1:]} and (are_signs(data.classes) or show_signs) else None
