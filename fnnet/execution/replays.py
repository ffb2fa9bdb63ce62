"""Replays whole passes through a model, once their shapes have come a few times.

The checks, the routes and the kernels' planning give the same answers for all inputs of one shape, and while they run,
the other threads wait for the interpreter. So one pass is noted on a `tape`, and the later ones make only its NumPy
calls. That holds for the ops and combinators that say they are `replayable`. Any other op is called as always.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

from toolz import valmap

from fnnet.core import Functions, LayerError, Op, Params
from fnnet.core.combinator import with_children
from fnnet.execution.stages import Stages, stages
from fnnet.execution.tape import Tape, Unrepeatable, WatchedKey, layout, map_parts, parts_of, running
from fnnet.keys import Key
from fnnet.trees import leaves

WAIT = 8  # passes of one shape that run as they are. Making the stages takes about as long as so many replays save


def _unwatched(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: running.tape.outside(method, *arguments)


def _forward(op: Op, params: Params, x: Any, key: Key | None = None) -> Any:
    return running.tape.outside(lambda params, x, key: op.forward(params, x, key=key), params, x, key)


def _with_watched_key(forward: Callable[..., Any], params: Params, x: Any, key: Key | None = None) -> Any:
    return forward(params, x, key=key and WatchedKey(key))


class _Loss(NamedTuple):
    """Stands in for a loss."""

    forward: Callable[..., Any]
    backward: Callable[..., Any]


def _has_tracker(op: Op) -> bool:
    return bool(op.tracker) or any(map(_has_tracker, op.children.values()))


def _for_tape(op: Op) -> Op:
    """The same model, in which each op that is not replayable is called from outside the tape."""
    if op.route and op.route.fixed:
        return with_children(op, valmap(_for_tape, op.children))
    if op.functions.replayable:
        watching = op.functions._replace(forward=partial(_with_watched_key, op.functions.forward))
        return op.but(functions=watching) if op.takes_key else op
    if _has_tracker(op):
        raise Unrepeatable("its statistics lie in a cache that the tape cannot see into")
    functions = Functions(partial(_forward, op), _unwatched(op.backward), _unwatched(op.param_grads))
    return op.but(functions=functions, expects=None, route=None)


@dataclass
class _Known:
    """How often a pass has run, and then its stages."""

    passes: int = 0
    is_taped: bool = False
    stages: Stages | None = None


@lru_cache(maxsize=32)
def _known(*signature: Any) -> _Known:
    return _Known()


def _taped(function: Callable[..., Any], ops: tuple[Op, ...], inputs: tuple, key: Key | None) -> tuple[Any, Stages]:
    model, *losses = _for_tape(ops[0]), *(_Loss(_unwatched(op.forward), _unwatched(op.backward)) for op in ops[1:])
    running.tape = tape = Tape()
    try:
        result = function(model, *losses, *map_parts(tape.taken, inputs), *[key] * bool(key))
    finally:
        running.tape = None
    return tape.unwatched(result), stages(tape.events, tape.sizes, map_parts(tape.located, result), key)


def replayed(
    function: Callable[..., Any], ops: tuple[Op, ...], params: Params, *data: Any, key: Key | None = None
) -> Any:
    """`function(*ops, params, *data)`, with the key last if there is one. The ops are a model, and perhaps a loss."""
    flat = leaves(params)
    known = _known(function, ops, *flat, *map(layout, flat.values()), map_parts(layout, data))
    known.passes += 1
    try:
        if ready := known.stages:
            return ready.run([*flat.values(), *parts_of(data)], key)
        if known.passes > WAIT and not known.is_taped:
            known.is_taped = True
            result, known.stages = _taped(function, ops, (params, *data), key)
            return result
    except (Unrepeatable, LayerError) as e:  # the plain pass below knows which layer to blame
        known.stages = None
        print("UNREPEATABLE", repr(e))
    return function(*ops, params, *data, *[key] * bool(key))
