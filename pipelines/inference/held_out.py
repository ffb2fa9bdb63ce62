"""Chooses the images on which runs are scored, and leaves out every one that they trained on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Array, shape_of
from pipelines.data.account import Account
from pipelines.data.load import Data, assemble, class_indices, doubt_placeholders, fingerprint, size
from pipelines.pictures.glyph_style import on_ground_of
from pipelines.runs import seen
from pipelines.runs.run import Run
from pipelines.runs.sources import Source, data_of, origin_of, seen_by
from pipelines.settings.group import flag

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
    expect_shape(runs[0], shape_of(test.images))
    is_unreadable = np.zeros(len(test), bool)
    if is_path and runs[0].glyph_style:
        from pipelines.runs.prepared import are_unreadable

        is_unreadable = are_unreadable(test.images)
    require(not is_unreadable.all(), f"{source}: no picture in it shows exactly one sign; fnnet predict says why")
    test = test[~is_unreadable] if is_unreadable.any() else test
    kept = without_seen(test, _seen_by(runs, source))
    require(
        len(kept.data),
        f"all {len(test):,} images were trained on, so a score on them would say nothing about new ones; "
        "choose other --data",
    )
    return kept._replace(unreadable=int(is_unreadable.sum()), notes=notes)


def without_seen(test: fn.Dataset, hashes: Sequence[Array | None]) -> HeldOut:
    """`hashes` are those of each run's training images, where they are known."""
    is_seen, is_known = seen.among(test.images, hashes), all(own is not None for own in hashes)
    return HeldOut(test[~is_seen] if is_seen.any() else test, int(is_seen.sum()) if is_known else None)


def _seen_by(runs: Sequence[Run], source: Source) -> list[Array | None]:
    return [hashes for run in runs for hashes in seen_by(run, source)]


def expect_shape(run: Run, shape: tuple) -> None:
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
        return _numbered(run, source.test.images, source.test.labels, source.classes), ()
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
    from pipelines.data import formats  # training on the embedded MNIST needs neither the readers nor Pillow
    from pipelines.data.sources import blame
    from pipelines.pictures.preparing import preparer
    from pipelines.runs import prepared

    run, origin = runs[0], origin_of(runs[0])
    if origin.path and Path(origin.path).resolve() == path.resolve():
        if may_be_own and not choices and (same := _own_data(run)):
            return same.test, same.notes
        choices = asdict(origin.reading) | choices
    formats.doubt_order(path, run.settings.reading, choices)
    contents, ready, _ = prepared.read_both_ways(run, path, choices, preparer(run))
    with blame(str(path)):
        labelled = {name: part for name, part in contents.parts.items() if part.labels is not None}
        require(labelled, "it has no labels, so it can be predicted, but not scored")
        if may_be_own and ("test" not in labelled or len(contents.parts) == 1):
            with suppress(fn.InputError):
                own = assemble(contents, origin)
                if own.fingerprint() == run.fingerprint:
                    return own.test, contents.notes
        doubt_placeholders(contents, Account())
        name = next(name for name in ("test", "validation", *labelled) if name in labelled)
        notes = (ready or contents).notes + (f"its {name} part is scored",) * (len(contents.parts) > 1)
        images, labels = labelled[name].images, labelled[name].labels
        expect_shape(run, images.shape[1:])
        if ready:
            images = prepared.unless_seen(images, ready.parts[name].images, _seen_by(runs, path))
        elif (negatives := on_ground_of(run.glyph_style, images)) is not images:
            images, notes = negatives, (*notes, "the images are inverted, to have the ground of the training images")
        assert labels is not None
        return _numbered(run, images, labels, contents.classes), notes


def _numbered(run: Run, images: Any, labels: Any, names: tuple[str, ...] | None) -> fn.Dataset:
    """With the run's numbers for the classes. A run without any, such as an embedding, has those of its data."""
    are_labels = isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.dtype.kind != "f"
    if classes := run.classes or (are_labels and run.origin and data_of(run).classes):
        return fn.Dataset(images, class_indices(labels, names, classes))
    is_text = isinstance(labels, np.ndarray) and labels.dtype.kind not in "biuf"
    require(not is_text, f"{run.path} has no classes, so it takes no named labels; in a script, pass a Dataset")
    return fn.Dataset(images, labels)


def _own_data(run: Run) -> Data | None:
    """The run's data, if it is still where and as it was."""
    with suppress(fn.InputError):
        data = data_of(run)
        return data if data.fingerprint() == run.fingerprint else None
    return None
