"""Chooses the images on which runs are scored, and leaves out every one that they trained on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Array, Shape
from pipelines.data.arrays import Contents
from pipelines.data.load import Data, assemble, class_indices, fingerprint, size
from pipelines.files import PathLike
from pipelines.runs import seen
from pipelines.runs.jobs import data_of, origin_of, training_part
from pipelines.runs.run import Run
from pipelines.settings.group import flag

UNREADABLE = 127  # no prepared picture is all of this grey, so one that is can stand in for an unreadable one
Source = Data | fn.Dataset | PathLike | None
Noted = tuple[fn.Dataset, tuple[str, ...]]  # images, and the notes on how they were read


class HeldOut(NamedTuple):
    """Images with the runs' numbering of the classes, and how many others were left out. None is for not known.

    `unreadable` counts the pictures that were left out because they show no sign, or several. `notes` say how a
    path was read.
    """

    data: fn.Dataset
    left_out: int | None
    unreadable: int = 0
    notes: tuple[str, ...] = ()


def held_out(runs: Sequence[Run], source: Source, **choices: Any) -> HeldOut:
    """The source's test part, or all of it if it has none. Of a run's own data, that is the run's own test part.

    `choices` are the fields of `Reading`, for a source that is a path.
    """
    choices = {name: value for name, value in choices.items() if value is not None}
    is_path = not isinstance(source, Data | fn.Dataset | None)
    require(is_path or not choices, f"{', '.join(map(flag, choices))} only applies to a path that --data names")
    test, notes = _labelled(runs, source, choices)
    require(len(test), "the data set is empty")
    expect_shape(runs[0], test.images.shape[1:])
    is_unreadable = (test.images == UNREADABLE).all(axis=(1, 2, 3)) & bool(is_path and runs[0].glyph_style)
    require(not is_unreadable.all(), f"{source}: no picture in it shows exactly one sign; fnnet predict says why")
    test = test[~is_unreadable] if is_unreadable.any() else test
    kept = without_seen(test, [_seen_by(run, source) for run in runs])
    require(
        len(kept.data),
        f"all {len(test):,} images were trained on, so a score on them would say nothing about new ones; "
        "choose other --data",
    )
    return kept._replace(unreadable=int(is_unreadable.sum()), notes=notes)


def without_seen(test: fn.Dataset, hashes: Sequence[Array | None]) -> HeldOut:
    """`hashes` are those of each run's training images, where they are known."""
    known = [own for own in hashes if own is not None]
    is_seen = np.isin(seen.hashes(test.images), np.concatenate([np.empty(0, np.uint64), *known]))
    return HeldOut(test[~is_seen] if is_seen.any() else test, int(is_seen.sum()) if len(known) == len(hashes) else None)


def expect_shape(run: Run, shape: Shape) -> None:
    """A run refuses images of a shape that it was not trained on."""
    require(
        shape == run.input_shape, f"its images are {size(shape)}, but {run.path} was trained on {size(run.input_shape)}"
    )


def _labelled(runs: Sequence[Run], source: Source, choices: dict[str, Any]) -> Noted:
    run = runs[0]
    others = [other for other in runs if other.fingerprint["test"] != run.fingerprint["test"]]
    if isinstance(source, fn.Dataset):
        return source, ()
    if isinstance(source, Data):
        return fn.Dataset(source.test.images, class_indices(source.test.labels, source.classes, run.classes)), ()
    if source is not None:
        return _read(runs, Path(source).expanduser(), choices, may_be_own=not others)
    for other in others:
        raise fn.InputError(f"{run.path} and {other.path} have different test sets; choose one with --data")
    data = data_of(run)
    require(
        fingerprint(data.test) == run.fingerprint["test"],
        f"the data has changed since {run.path} was trained; name it with --data to score the images that are new",
    )
    return _labelled(runs, data, choices)


def _read(runs: Sequence[Run], path: Path, choices: dict[str, Any], may_be_own: bool) -> Noted:
    from pipelines.data.sources import blame

    run, origin = runs[0], origin_of(runs[0])
    if origin.path and Path(origin.path).resolve() == path.resolve():
        if may_be_own and not choices and (same := _own_data(run)):
            return same.test, same.notes
        choices = asdict(origin.reading) | choices
    contents, prepared = _read_both_ways(run, path, choices)
    with blame(str(path)):
        labelled = {name: part for name, part in contents.parts.items() if part.labels is not None}
        require(labelled, "it has no labels, so it can be predicted, but not scored")
        if may_be_own and ("test" not in labelled or len(contents.parts) == 1):
            with suppress(fn.InputError):
                own = assemble(contents, origin)
                if own.fingerprint() == run.fingerprint:
                    return own.test, contents.notes
        name = next(name for name in ("test", "validation", *labelled) if name in labelled)
        images, labels = labelled[name].images, labelled[name].labels
        expect_shape(run, images.shape[1:])
        if prepared:  # a picture that was trained on stays as it was then, so that it is recognised
            known = [hashes for each in runs if (hashes := _seen_by(each, path)) is not None]
            is_seen = np.isin(seen.hashes(images), np.concatenate([np.empty(0, np.uint64), *known]))
            ready = prepared.parts[name].images
            images = np.where(
                is_seen[:, None, None, None], images, ready if ready.dtype == images.dtype else fn.data.to_float(ready)
            )
        assert labels is not None
        return fn.Dataset(images, class_indices(labels, contents.classes, run.classes)), contents.notes


def _own_data(run: Run) -> Data | None:
    """The run's data, if it is still where and as it was."""
    with suppress(fn.InputError):
        data = data_of(run)
        return data if data.fingerprint() == run.fingerprint else None
    return None


def _read_both_ways(run: Run, path: Path, choices: dict[str, Any]) -> tuple[Contents, Contents | None]:
    """The data as training reads it; and if it is pictures that `predict` would prepare, also as that sees them."""
    from pipelines.data import formats  # training on the embedded MNIST needs neither the readers nor Pillow
    from pipelines.pictures.preparing import preparer

    formats.doubt_order(path, run.settings.reading, choices)
    read, prepare, sizes = partial(formats.read, path, shape=run.input_shape, **choices), preparer(run), []
    if prepare is None:
        return read(), None

    def attempt(image: Any) -> Array:
        sizes.append(image.size)
        try:
            return prepare(image)
        except fn.InputError:
            return np.full(run.input_shape, UNREADABLE, np.uint8)

    contents = read(prepare=attempt)
    return (read(), contents) if sizes else (contents, None)


def _seen_by(run: Run, source: Source) -> Array | None:
    """A run of format 1 did not record its images, so they are looked for: in the source, and where they were."""
    if run.seen is not None:
        return run.seen
    places = [] if isinstance(source, fn.Dataset | None) else [source]
    if isinstance(source, Data) and source.origin and source.origin.path:
        places.append(source.origin.path)
    for place in (*places, None):
        with suppress(fn.InputError, OSError):
            data = data_of(run, place)
            if fingerprint(data.train) == run.fingerprint["train"]:
                return seen.hashes(training_part(run.settings, data).images)
    return None
