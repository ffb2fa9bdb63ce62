"""Constructors, which check their arguments and record them, so that a model can be printed, saved and rebuilt."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import numpy as np
from toolz import valmap

from fnnet.core.checks import checked
from fnnet.core.op import Op

P = ParamSpec("P")


def _own_copy(argument: object) -> object:
    """The caller may go on to change an array."""
    return argument.copy() if isinstance(argument, np.ndarray) else argument


def constructor(function: Callable[P, Op], *, takes_tuples: bool = False) -> Callable[P, Op]:
    """Describes the op that `function` makes by that function's name and arguments."""

    @checked
    @wraps(function)
    def described(*args: P.args, **kwargs: P.kwargs) -> Op:
        op, bound = function(*args, **kwargs), inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        settings = {} if op.route else valmap(_own_copy, bound.arguments)  # a combinator's arguments are its children
        return op.but(kind=function.__name__, settings=settings, constructor=described, takes_tuples=takes_tuples)

    return described


def tuple_constructor(function: Callable[P, Op]) -> Callable[P, Op]:
    """`constructor` for an op whose input may be a tuple."""
    return constructor(function, takes_tuples=True)
