"""Saliency (Simonyan, Vedaldi and Zisserman, 2013): backpropagation, carried on to the pixels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fnnet.core import Op
from fnnet.core.checks import checked, require
from fnnet.execution.threads import steady


@checked
def saliency(model: Op, params: Mapping, x: np.ndarray | tuple, labels: Any = None) -> Any:
    """d out[n, labels[n]] / d x[n] at inference: how much each input value moves the score of a class.

    `labels` is one class, or one for each sample. By default it is the class with the highest score. If the model
    gives maps, a class's score is the sum of its map.

    >>> import fnnet as fn
    >>> params = {"weight": np.array([[1.0, 2.0], [3.0, 4.0]])}
    >>> saliency(fn.affine(2, bias=False), params, np.ones((1, 2)))
    array([[2., 4.]])
    """
    with steady():
        out, cache = model.forward(params, x)
        require(not isinstance(out, tuple), "saliency needs a model with one output; add a layer that picks one")
        scores = out.reshape(len(out), out.shape[1] if out.ndim > 1 else 1, -1)
        count, classes, _ = scores.shape
        chosen = scores.sum(axis=2).argmax(axis=1) if labels is None else np.ravel(labels)
        is_valid = chosen.dtype.kind in "iu" and len(chosen) in (1, count) and np.isin(chosen, range(classes)).all()
        require(is_valid, f"expected a label from 0 to {classes - 1}, or one for each of the {count} samples")
        dout = np.zeros(scores.shape, out.dtype)
        dout[np.arange(count), chosen] = 1
        return model.backward(cache, dout.reshape(out.shape)).x
