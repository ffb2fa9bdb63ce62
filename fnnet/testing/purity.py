"""The purity check: an op changes nothing that it is given, and gives the same result each time."""

from collections.abc import Callable, Mapping
from typing import Any

from fnnet.core import Op, Params, map_arrays
from fnnet.core.checks import checked
from fnnet.keys import Key
from fnnet.keys import key as root_key
from fnnet.testing.inputs import copied, example, graded, is_loss, modes, named_arrays, random_like


@checked
def check_purity(op: Op, x: Any, params: Mapping | None = None, *, key: Key | None = None) -> None:
    """Checks `forward` and `backward` for writes to their arguments, for hidden state, and for keeping the dtype.

    >>> import numpy as np, fnnet as fn
    >>> check_purity(fn.relu(), np.array([[-1.0, 2.0]]))
    >>> in_place = fn.Op(lambda params, x: (np.negative(x, out=x), None), lambda _, dout: fn.Grads(-dout))
    >>> check_purity(in_place, np.array([[-1.0, 2.0]]))
    Traceback (most recent call last):
    AssertionError: custom: forward changed x
    """
    for mode, note in modes(op, key):
        with graded(note):
            _check(op, *example(op, x, params), mode)


def _check(op: Op, params: Params, x: Any, key: Key | None) -> None:
    def fail(problem: str) -> AssertionError:
        return AssertionError(f"{op.kind}: {problem}")

    def watched(action: str, call: Callable[[], Any], **arguments: Any) -> Any:
        before = _snapshot(arguments)
        try:
            result = call()
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            raise fail(f"{action} writes into an array that is not its own ({error})") from error
        if changed := _differences(before, _snapshot(arguments)):
            raise fail(f"{action} changed {changed}")
        return result

    out, cache = watched("forward", lambda: op.forward(params, x, key=key), params=params, x=x)
    dout = random_like(out, root_key(0).generator())
    held = {"params": params, "x": x, "out": out, "cache": cache.saved}
    grads = watched("backward", lambda: op.backward(cache, dout), dout=dout, **held)
    first = _snapshot({"out": out, "grads": grads})

    moved = map_arrays(lambda a: a + 1 if a.dtype.kind == "f" else a, x)
    other = (moved[0], x[1]) if is_loss(op, x) else moved, map_arrays(lambda a: 2 * a, dout)  # targets have a range
    watched(
        "a later call", lambda: op.backward(op.forward(params, other[0], key=key)[1], other[1]), grads=grads, **held
    )
    later = op.backward(cache, dout)
    again = op.forward(copied(params), copied(x), key=key)[0]
    if changed := _differences(first, _snapshot({"out": again, "grads": later})):
        raise fail(f"the same arguments gave another {changed}; is there hidden state, or randomness without the key?")


def _snapshot(values: dict[str, Any]) -> dict[str, Any]:
    found = {path: array for name, value in values.items() for path, array in named_arrays(value, name).items()}
    return {path: (array.shape, array.dtype, array.flags.writeable, array.tobytes()) for path, array in found.items()}


def _differences(before: dict[str, Any], after: dict[str, Any]) -> str:
    return ", ".join(path for path in before | after if before.get(path) != after.get(path))
