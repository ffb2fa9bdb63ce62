"""Replays whole passes through a model, once their shapes have come a few times.

The checks, the routes and the kernels' planning give the same answers for all inputs of one shape, and while they run,
the other threads wait for the interpreter. So one pass is noted on a `tape`, and later ones make only its NumPy calls.
That goes for `replayable` kernels inside `fixed` combinators. Any other op is called in every pass, with all checks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from toolz import valmap

from fnnet.core import Functions, LayerError, Op, Params
from fnnet.core.combinator import with_children
from fnnet.execution.nests import layout, map_parts, parts_of
from fnnet.execution.stages import Stages, stages
from fnnet.execution.tape import Tape, unwatched
from fnnet.execution.watched import Unrepeatable, WatchedKey, running
from fnnet.keys import Key
from fnnet.trees import flat_tree, leaves

WAIT = 8  # passes of one shape that run as they are. Making the stages takes about as long as so many replays save
SHAPES = 16  # the most that are remembered for a model


def _outside(function: Callable[..., Any], *arguments: Any) -> Any:
    return running.tape.outside(function, *arguments)


def _forward_outside(op: Op, params: Params, x: Any, key: Key | None = None) -> Any:
    return _outside(lambda params, x, key: op.forward(params, x, key=key), params, x, key)


def _with_watched_key(forward: Callable[..., Any], params: Params, x: Any, key: Key | None = None) -> Any:
    return forward(params, x, key=key and WatchedKey(*key))


def _has_tracker(op: Op) -> bool:
    return bool(op.tracker) or any(map(_has_tracker, op.children.values()))


def _can_be_taped(op: Op) -> bool:
    return op.route.fixed if op.route else op.functions.replayable


def _for_tape(op: Op) -> Op:
    """The same model, in which each op that is not replayable is called from outside the tape."""
    if op.route and op.route.fixed:
        return with_children(op, valmap(_for_tape, op.children))
    if op.functions.replayable:
        watching = op.functions._replace(forward=partial(_with_watched_key, op.functions.forward))
        return op.but(functions=watching) if op.takes_key else op
    if _has_tracker(op):
        raise Unrepeatable("its statistics lie in a cache that the tape cannot see into")
    forward, backward = partial(_forward_outside, op), partial(_outside, op.backward)
    return op.but(functions=Functions(forward, backward, partial(_outside, op.param_grads)), expects=None, route=None)


class _Loss(NamedTuple):
    """Stands in for a loss, which is always called from outside, since it checks the values of its targets."""

    op: Op

    def forward(self, params: Params, x: Any) -> Any:
        return _outside(self.op.forward, params, x)

    def backward(self, cache: Any, dout: Any) -> Any:
        return _outside(self.op.backward, cache, dout)


def _taped(
    function: Callable[..., Any], ops: tuple, params: Params, data: tuple, key: Key | None
) -> tuple[Any, Stages]:
    """The result of a pass, and the stages that repeat it."""
    flat = leaves(params)
    is_usual = all(type(leaf) is np.ndarray for leaf in flat.values())
    if not is_usual or map_parts(layout, params) != map_parts(layout, flat_tree(flat)):
        raise Unrepeatable("the params are more than arrays at dotted paths")
    try:
        running.tape = tape = Tape()
        inputs = flat_tree(valmap(tape.taken, flat)), *map_parts(tape.taken, data)
        result = function(_for_tape(ops[0]), *map(_Loss, ops[1:]), *inputs, key)
    finally:
        running.tape = None
    return unwatched(result), stages(tape.events, tape.sizes, map_parts(tape.located, result), key)


@dataclass
class _History:
    """How often a pass has run, and then its stages, if it could be taped."""

    passes: int = 0
    was_taped: bool = False
    stages: Stages | None = None


_histories: WeakKeyDictionary[Op, Callable[..., _History]] = WeakKeyDictionary()  # they end with their model


def _history(model: Op, *signature: Any) -> _History:
    if model not in _histories:
        _histories[model] = lru_cache(SHAPES)(lambda *signature: _History())
    return _histories[model](*signature)


def replayed(function: Callable[..., Any], ops: tuple[Op, ...], params: Params, data: tuple, key: Key | None) -> Any:
    """`function(*ops, params, *data, key)`. The ops are a model, and perhaps a loss."""
    if not _can_be_taped(ops[0]):
        return function(*ops, params, *data, key)
    flat = leaves(params)
    history = _history(*ops, function, *flat, *map(layout, flat.values()), map_parts(layout, data), key is None)
    history.passes += 1
    try:
        if ready := history.stages:
            return ready.run([*flat.values(), *parts_of(data)], key)
        if history.passes > WAIT and not history.was_taped:
            history.was_taped = True
            result, history.stages = _taped(function, ops, params, data, key)
            return result
    except Unrepeatable:
        history.stages = None
    except LayerError:  # the pass below fails too, and knows which layer to blame
        pass
    return function(*ops, params, *data, key)
