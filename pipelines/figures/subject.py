"""What a figure is of: a run or a bare model, and the images that it is shown on."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Array, arrays, map_arrays, rows_of
from fnnet.trees import Tree, dtype_of
from pipelines.data.load import Data, load_data
from pipelines.inference.held_out import held_out
from pipelines.runs.folder import as_run
from pipelines.runs.run import Run
from pipelines.runs.sources import Source

Trained = Run | str | PathLike | tuple[fn.Op, Mapping]
Images = Source | np.ndarray | tuple


class Subject(NamedTuple):
    """A model with its params, and the run that they are of, if there is one."""

    model: fn.Op
    params: Tree
    run: Run | None = None

    def labelled(self, data: Images, classes: Sequence[str] = ()) -> tuple[fn.Dataset, Sequence[str]]:
        """The test images, and the names of the classes if they are known. A run's are those that `evaluate` takes."""
        require(not isinstance(data, np.ndarray | tuple), "this figure needs labels; pass fn.Dataset(images, labels)")
        source: Any = data
        if self.run:
            return held_out([self.run], source).data, classes or self.run.classes
        require(source is not None, "a model has no images of its own; pass some as data=")
        if isinstance(source, fn.Dataset):
            return source, classes
        loaded = source if isinstance(source, Data) else load_data(source)
        return loaded.test, classes or loaded.classes

    def inputs(self, data: Images, count: int, classes: Sequence[str] = ()) -> tuple[Any, Sequence[str]]:
        """A batch of up to `count` floats, and the names of the classes. Of a test set, each class comes in turn."""
        if isinstance(data, np.ndarray | tuple | fn.Dataset):
            images = data.images if isinstance(data, fn.Dataset) else data
            images = images[None] if isinstance(images, np.ndarray) and images.ndim == 3 else images
            classes = classes or (self.run.classes if self.run else ())
        else:
            test, classes = self.labelled(data, classes)
            images = varied(test, count).images
        x = fn.data.to_float(rows_of(map_arrays(np.asarray, images), slice(count)), dtype_of(self.params))
        require(first_images(x) is not None, "expected an image of shape (C, H, W), or a batch of shape (N, C, H, W)")
        return x, classes


def subject_of(run: Any) -> Subject:
    """`run` is a `Run`, the folder of one, or the pair (model, params)."""
    if isinstance(run, Run | str | PathLike):
        saved = as_run(run)
        return Subject(saved.model, saved.params, saved)
    is_pair = isinstance(run, tuple) and len(run) == 2 and isinstance(run[0], fn.Op) and isinstance(run[1], Mapping)
    require(is_pair, f"expected a run, its folder, or the pair (model, params) in brackets, got {type(run).__name__}")
    return Subject(*run)


def varied(test: fn.Dataset, count: int) -> fn.Dataset:
    """The first `count` samples, if the classes take turns."""
    labels = arrays(test.labels)[0]
    if labels.size != len(test) or labels.dtype.kind not in "iu":
        return test[:count]
    order = np.argsort(labels.ravel(), kind="stable")
    turn = np.arange(len(test)) - np.searchsorted(labels.ravel()[order], labels.ravel()[order])
    return test[order[np.lexsort((order, turn))][:count]]


def first_images(x: Any) -> Array | None:
    """Of a model's inputs, the first that is a batch of images."""
    return next((array for array in arrays(x) if array.ndim == 4 and array.size), None)
