"""How large each layer's gradient is, which shows where learning stalls or explodes."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from fnnet.core import Op
from fnnet.core.checks import checked
from fnnet.trees import FrozenDict, Tree, leaves, map_leaves


def _by_layer(op: Op, tree: Tree, name: str) -> Iterator[tuple[str, Tree]]:
    if not op.route:
        yield name, tree
        return
    for child_name, child in op.children.items():
        path = f"{name}.{child_name}".lstrip(".") if op.route.nests else name
        yield from _by_layer(child, op.route.params_of(child_name, tree), path)


@checked
def grad_norms(model: Op, grads: Mapping, *more: Mapping) -> FrozenDict:
    """For each layer that learns, by its dotted name, sqrt(sum of its squared gradients). Several trees are added up.

    >>> import fnnet as fn
    >>> grads = {"fc": {"weight": np.array([[3.0]]), "bias": np.array([4.0])}}
    >>> dict(grad_norms(fn.chain(fc=fn.affine(1), act=fn.relu()), grads))
    {'fc': 5.0}
    """
    # In float64, the squares of vanishing gradients do not round to zero.
    norms = map_leaves(lambda *terms: np.linalg.norm(sum(map(np.asarray, terms), np.float64(0))), grads, *more)
    return FrozenDict({name: math.hypot(*leaves(own).values()) for name, own in _by_layer(model, norms, "") if own})
