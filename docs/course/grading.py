"""Grades an answer to an exercise, and says in a few lines how it went."""

import re
import traceback
from collections.abc import Callable

from exercises import EXERCISES

import fnnet as fn

GENERAL_HINTS = {
    "changed|read-only": "`x[...] = ...` and `x += ...` change the array that you were given. Work on a copy.",
    "must return the pair": "End forward with `return out, cache`.",
    "must return Grads": "End backward with `return fn.Grads(dx)`, or `return fn.Grads(dx, {name: gradient})`.",
}
LAST_HINTS = {"ValueError|IndexError": "Print the shape of each array in that line, and compare with the equation."}
_passed: dict[str, tuple[Callable, ...]] = {}


def verdict(name: str, *functions: Callable) -> str:
    """Begins with "Passed", "Not solved yet" or "Not right yet"."""
    check, hints = EXERCISES[name]
    try:
        check(*functions)
    except NotImplementedError as error:
        unwritten = traceback.extract_tb(error.__traceback__)[-1].name
        praise = "Your forward is right so far. " * (unwritten != functions[0].__name__)
        return f"Not solved yet. {praise}Write `{unwritten}`, and run this cell again. The lesson also runs without it."
    except Exception as error:
        kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
        problem = "\n".join([f"{kind}{error}", *getattr(error, "__notes__", ())])
        ordered = *GENERAL_HINTS.items(), *hints.items(), *LAST_HINTS.items()
        matching = [f"Hint: {hint}" for pattern, hint in ordered if re.search(pattern, problem)]
        return "\n".join(["Not right yet.", problem, *_places(error, functions)[-1:], *matching[:1]])
    return f"Passed. Your answer to the exercise {name!r} is right."


def _places(error: Exception, functions: tuple[Callable, ...]) -> list[str]:
    """The student's own lines that led to the error."""
    files = {function.__code__.co_filename for function in functions}
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename in files]
    return [f"That was in {frame.name}, at: {frame.line}" for frame in own]


def grade(name: str, *functions: Callable) -> None:
    """Prints the verdict. It raises nothing, so that "Run all" goes on."""
    text = verdict(name, *functions)
    _passed[name] = functions if text.startswith("Passed") else ()
    print(text)


def yours(name: str, otherwise: fn.Op) -> fn.Op:
    """Your op, if your last answer to this exercise passed, and else fnnet's. It says which."""
    print(f"{name}: {'your own' if _passed.get(name) else 'built in, until yours has passed'}")
    return fn.Op(*_passed[name], otherwise.initializer, kind=f"your {name}") if _passed.get(name) else otherwise
