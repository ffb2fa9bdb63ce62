"""The `Op` record: an op's functions as its author wrote them, and its description."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fnnet.core import contract
from fnnet.core.checks import checked
from fnnet.core.contract import Params
from fnnet.core.shapes import Shapes
from fnnet.core.statistics import measurements, tracked
from fnnet.keys import Key
from fnnet.trees import EMPTY, FrozenDict, freeze


class Functions(NamedTuple):
    """The two directions of an op, and optionally a backward that leaves out the gradient by x.

    `replayable` is for kernels whose NumPy calls depend on the shapes alone; see `execution/replays`.
    """

    forward: Callable
    backward: Callable
    param_grads: Callable | None = None
    replayable: bool = False


@dataclass(frozen=True, eq=False, repr=False, init=False, slots=True, weakref_slot=True)
class Op:
    """A differentiable function, as a pair of pure functions. Its methods call them through the checks in `contract`.

    forward:      (params, x) -> (out, cache). It may also take `key`, which is None at inference.
    backward:     (cache, dout) -> Grads(dx, dparams)
    init:         (key, shape, dtype) -> (params, out_shape), without the batch axis. An op without params needs none.
    param_grads:  optional, (cache, dout) -> dparams, for when nobody needs dx.
    track:        optional, (params, cache) -> params, to fold `cache.moments` into running statistics.
    expects:      optional, (params, x), which raises a `LayerError` for an input that the op cannot take.
    is_mean:      for a loss, whether it is the mean of one term for each sample. Shards then need not wait for it.
    divisor:      for a loss that is a weighted mean, optional, (prediction, target) -> the sum of its weights, which it
                  divides by unless that is 0. `evaluate` then need not hold all outputs at once.
    fast:         optional `Functions` that give the same results sooner. They are used in place of the definition.

    >>> from fnnet import Grads
    >>> square = Op(lambda params, x: (x * x, x), lambda x, dout: Grads(2 * x * dout), kind="square")
    >>> out, cache = square.forward({}, np.array([[3.0]]))
    >>> square.backward(cache, np.ones_like(out)).x
    array([[6.]])
    """

    definition: Functions
    fast: Functions | None
    functions: Functions  # those that run: the fast ones, unless there are none or `plain` has set them aside
    initializer: Callable | None
    tracker: Callable | None
    expects: Callable | None
    kind: str
    takes_key: bool
    takes_tuples: bool
    is_frozen: bool
    is_mean: bool
    divisor: Callable | None
    settings: FrozenDict  # the arguments of its constructor
    constructor: Callable | None
    children: FrozenDict  # a combinator's ops, and how values pass through them
    route: Any

    @checked
    def __init__(
        self,
        forward: Callable,
        backward: Callable,
        init: Callable | None = None,
        param_grads: Callable | None = None,
        track: Callable | None = None,
        kind: str = "custom",
        settings: Mapping = EMPTY,
        children: Mapping = EMPTY,
        *,
        expects: Callable | None = None,
        is_mean: bool = False,
        divisor: Callable | None = None,
        fast: Functions | None = None,
    ) -> None:
        definition = Functions(forward, backward, param_grads)
        self._set(definition=definition, fast=fast, functions=fast or definition)
        self._set(initializer=init, tracker=track, expects=expects)
        self._set(kind=kind, settings=settings, children=children, constructor=None, route=None)
        self._set(takes_tuples=True, is_frozen=False, is_mean=is_mean, divisor=divisor)

    def _set(self, **fields: Any) -> None:
        if "functions" in fields:
            fields["takes_key"] = "key" in inspect.signature(fields["functions"].forward).parameters
        for name, value in fields.items():
            object.__setattr__(self, name, freeze(value) if isinstance(value, Mapping) else value)

    forward = contract.forward
    backward = contract.backward
    param_grads = contract.param_grads

    @checked
    def init(self, key: Key, shape: Shapes, dtype: DTypeLike = np.float32) -> tuple[FrozenDict, Any]:
        """The first params and the shape of the output, for inputs of `shape`. Shapes leave the batch axis out."""
        return contract.init(self, key, shape, np.dtype(dtype))

    def track(self, params: Params, cache: contract.Cache) -> Params:
        """The params, with their running statistics moved towards those of the batch that `cache` comes from."""
        return tracked(params, measurements(cache))

    def but(self, **fields: Any) -> "Op":
        """The same op with other values in these fields."""
        changed = copy(self)
        changed._set(**fields)
        return changed

    def __getitem__(self, place: str | int | np.integer | slice) -> "Op":
        """A layer by its position or dotted name, or a slice of a chain. A slice takes the whole model's params.

        >>> import fnnet as fn
        >>> model = fn.chain(flat=fn.flatten(), hidden=fn.affine(30), act=fn.relu(), out=fn.affine(10))
        >>> model["hidden"], model[-1]
        (affine(features=30), affine(features=10))
        >>> model[:"act"]
        chain(
            flat=flatten(),
            hidden=affine(features=30),
        )
        """
        return _parts().part(self, place)

    def __contains__(self, name: object) -> bool:
        with suppress(KeyError):
            return bool(self.children and self[name]) if isinstance(name, str) else name in self.children.values()
        return False

    def __len__(self) -> int:
        return len(self.children)

    def __bool__(self) -> bool:
        """A single layer has the length 0, and is still something."""
        return True

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        """NumPy takes an op as one object, and not as a sequence of its layers."""
        return np.fromiter([self], dtype or object).reshape(())

    def __repr__(self) -> str:
        return _parts().as_text(self)

    def _repr_html_(self) -> str:
        return _parts().as_table(self).html()


def _parts() -> Any:
    """That module builds on this one."""
    from fnnet.core import parts

    return parts
