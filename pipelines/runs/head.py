"""Gives a new head good first weights: those of a ridge regression from the features before it to the classes.

A head of random weights sends large, meaningless gradients into the trained layers, and spoils them before it has
learned anything. This one starts about as good as the features allow.
"""

import numpy as np

import fnnet as fn
from fnnet.core.shapes import Array
from fnnet.core.walk import trace
from fnnet.execution.threads import steady
from fnnet.trees import Tree, from_leaves, leaves
from pipelines.data.load import Data
from pipelines.inference.scoring import answers_of
from pipelines.runs.layers import changed
from pipelines.runs.run import Run

MOST_IMAGES = 2000
SHARPNESS = 8.0  # the regression gives about 0 or 1 for each class, and logits must lie further apart


def _some(train: fn.Dataset, count: int) -> fn.Dataset:
    return train if len(train) <= count else fn.data.split(train, count, seed=0, name="head")[1]


def has_same_classes(before: Run, data: Data, workers: int | None) -> bool:
    """Classes that are only numbered may be anything. They are other ones if the run is little better than chance."""
    if before.classes != data.classes:
        return False
    are_numbered = data.classes and all(map(str.isdigit, data.classes))
    if not are_numbered or before.input_shape != data.shape or before.fingerprint == data.fingerprint():
        return True
    is_right = answers_of([before], _some(data.train, 500), ten_crop=False, workers=workers).rank == 0
    chance = 1 / len(data.classes)
    return bool(is_right.mean() > chance + (1 - chance) / 4)


def ridge(features: Array, targets: Array) -> tuple[Array, Array]:
    """The weight and the bias. The penalty is the features' total variance, so their scale does not matter."""
    mean = features.mean(axis=0, dtype=np.float64)
    centred = features - mean
    with steady():
        products = centred @ centred.T
        penalty = max(products.diagonal().mean(), 1e-12) * np.eye(len(products))
        weight = centred.T @ np.linalg.solve(products + penalty, targets - targets.mean(axis=0))
        return weight, -mean @ weight


def with_fitted_head(model: fn.Op, params: Tree, new: tuple[str, ...], train: fn.Dataset, workers: int | None) -> Tree:
    """The params with the last layer fitted to the training images, if it is affine and the only new one."""
    last, flat = trace(model, params, fn.data.to_float(train[:1].images))[-1][0], leaves(params)
    if new != (last.name,) or last.op.kind != "affine" or len(last.params.get("bias", ())) < 2:
        return params
    some = _some(train, MOST_IMAGES)
    features = fn.predict(changed(model, last.name, lambda _: fn.identity()), params, some.images, workers=workers)
    one_hot = some.labels.reshape(-1, 1) == np.arange(len(last.params["bias"]))
    for name, value in zip(("weight", "bias"), ridge(features, SHARPNESS * one_hot), strict=True):
        flat[f"{last.name}.{name}"] = np.ascontiguousarray(value, last.params[name].dtype)
    return from_leaves(flat)
