"""The size of each layer's signal and gradient. They show why a network does not learn."""

from typing import Any

import numpy as np
from toolz import merge_with

import fnnet as fn
from fnnet.core import arrays
from fnnet.execution.threads import steady
from fnnet.trees import Tree, leaves
from pipelines.studies.statistics import Runs

SIZES = {
    "signal": "how much a layer's output differs from image to image (the standard deviation)",
    "gradient": "the root mean square of the gradient by the layer's parameters",
}


def layer_sizes(model: fn.Op, loss: fn.Op, params: Tree, batch: fn.Dataset) -> dict[str, dict[str, float | None]]:
    """The `SIZES` of each layer that has params. A size that is not finite is None."""
    x = fn.data.to_float(batch.images, fn.trees.dtype_of(params))
    with steady(), np.errstate(all="ignore"):
        grads = leaves(fn.loss_and_grads(model, loss, params, (x, batch.labels), key=fn.key(0))[1])
        return {
            name: {"signal": _size([a - a.mean(axis=0, dtype=float) for a in arrays(out)]), "gradient": _size(own)}
            for name, out in fn.activations(model, params, x).items()
            if (own := [grad for path, grad in grads.items() if path.startswith(f"{name}.")])
        }


def typical(runs: Runs, moment: str, size: str) -> dict[str, float]:
    """Each layer's median over the runs, at the "start" or the "end". A run that diverged has no end."""
    known = [run["layers"][moment] for run in runs if moment in run["layers"]]
    by_layer = merge_with(lambda seeds: [sizes[size] for sizes in seeds if sizes[size] is not None], known)
    return {name: float(np.median(values)) for name, values in by_layer.items() if values}


def _size(parts: list[Any]) -> float | None:
    size = float(np.sqrt(np.mean(np.square(np.concatenate([np.ravel(part) for part in parts]), dtype=float))))
    return size if np.isfinite(size) else None
