"""Loads a run's data: for a new run, and again, in just the same way, for a saved one."""

from contextlib import suppress
from dataclasses import asdict

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Array, map_arrays
from pipelines.data import splitting
from pipelines.data.load import Data, Origin, fingerprint, load_data
from pipelines.files import PathLike
from pipelines.runs import seen
from pipelines.runs.run import Run
from pipelines.settings.group import flag
from pipelines.settings.whole import Settings

Source = Data | fn.Dataset | PathLike | None


def load(source: Source, settings: Settings) -> Data:
    """The data of a new run. A `Dataset` is split as a file would be."""
    seed, reading = settings.course.split_seed, asdict(settings.reading)
    if not isinstance(source, Data | fn.Dataset):
        return load_data(source, seed=seed, **reading)
    data = source if isinstance(source, Data) else _split(source, seed)
    origin = data.origin or Origin(seed=0 if data is source else seed)
    loaded_with = asdict(origin.reading) | {"split_seed": origin.seed}
    for name, value in (reading | {"split_seed": seed}).items():
        is_met = not value or value == loaded_with[name] or name == "image_size"  # a layer can still resize
        require(is_met, f"{flag(name)} does not apply to data that is loaded already; give it to load_data")
    return data


def _split(whole: fn.Dataset, seed: int) -> Data:
    require(len(whole), "the data set is empty")
    groups, parts = seen.hashes(whole.images), {}
    for name, share, spare in (("test", 7, 2), ("validation", 6, 1)):
        is_held = splitting.held_out(groups, share, seed, name, spare)
        parts[name], whole, groups = whole[is_held], whole[~is_held], groups[~is_held]
    return Data(whole, parts["validation"], parts["test"], notes=("the test and validation parts are drawn from it",))


def data_of(run: Run, source: Source = None) -> Data:
    """The run's data, read as it was then: from `source`, or else from where it was."""
    if isinstance(source, fn.Dataset):
        return _split(source, run.settings.course.split_seed)
    if isinstance(source, Data):
        return source
    require(source or run.origin, f"{run.path}: its data came from a script; pass it again as data")
    if run.start and run.start.is_prepared:
        from pipelines.runs.prepared import load_prepared  # it needs Pillow

        if data := load_prepared(run, origin_of(run), source):
            return data
    return origin_of(run).load(source, shape=run.input_shape if run.start else None)


def origin_of(run: Run) -> Origin:
    """How the run's data was read, or would have been if it came from a script."""
    origin = Origin(None, run.settings.course.split_seed, run.settings.reading)
    return run.origin or (origin._replace(rule=1) if run.started_in_format == 1 else origin)


def training_part(settings: Settings, data: Data) -> fn.Dataset:
    """The images that a run with these settings trains on."""
    if not settings.course.all_data:
        return data.train
    parts = ((part.images, part.labels) for part in (data.train, data.validation))
    return fn.Dataset(*map_arrays(lambda *both: np.concatenate(both), *parts))


def seen_by(run: Run, source: Source = None) -> list[Array | None]:
    """The hashes of the images that a run has trained on, and None for any that are not known."""
    if run.seen is None:
        return [_found_again(run, source)]
    return [run.seen] if not run.start or run.start.knows_seen else [run.seen, None]


def _found_again(run: Run, source: Source) -> Array | None:
    """A run of format 1 did not record its images, so they are looked for: in the source, and where they were."""
    places = [] if isinstance(source, fn.Dataset | None) else [source]
    if isinstance(source, Data) and source.origin and source.origin.path:
        places.append(source.origin.path)
    for place in (*places, None):
        with suppress(fn.InputError, OSError):
            data = data_of(run, place)
            if fingerprint(data.train) == run.fingerprint["train"]:
                return seen.hashes(training_part(run.settings, data).images)
    return None
