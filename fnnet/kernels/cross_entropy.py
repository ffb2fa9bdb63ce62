"""Softmax cross-entropy.

With one label for each sample, the target is zero almost everywhere, so the label picks its entry by an index. That
takes half as many NumPy calls, during which the other shards must wait.

With a label for each pixel, the kernels have stored the few classes of a pixel side by side, and NumPy sums over so
short a run very slowly. In C order each class is a whole map, so the definition runs on long runs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fnnet.core import Functions, Grads, Params


def _are_labels(target: Any, logits: Any) -> bool:
    is_shaped = type(logits) is type(target) is np.ndarray and logits.ndim == 2 and target.shape == logits.shape[:1]
    return is_shaped and target.dtype.kind in "iu" and int(target.astype(np.uint64).max()) < logits.shape[1]


def _forward(definition: Callable, is_simple: bool, params: Params, x: tuple[Any, Any]) -> tuple[Any, Any]:
    logits, target = np.ascontiguousarray(x[0]), x[1]
    if not (is_simple and _are_labels(target, logits)):
        return definition(params, (logits, target))
    shifted, picked = logits - np.maximum.reduce(logits, 1, keepdims=True), (np.arange(len(target)), target)
    excess = np.exp(shifted)
    totals = np.add.reduce(excess, 1)
    excess /= totals[:, None]
    excess[picked] -= 1
    return np.add.reduce(np.log(totals) - shifted[picked]) / len(target), excess


def _backward(definition: Callable, cache: Any, dout: float) -> Grads:
    return Grads(cache * (dout / len(cache))) if isinstance(cache, np.ndarray) else definition(cache, dout)


def functions(forward: Callable, backward: Callable, is_simple: bool) -> Functions:
    """The substitute for this definition. A simple loss has neither label smoothing nor class weights."""
    return Functions(partial(_forward, forward, is_simple), partial(_backward, backward))
