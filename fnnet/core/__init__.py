"""What every op rests on: the `Op` record, its checks, and the routes through a model."""

from fnnet.core.constructors import constructor, tuple_constructor
from fnnet.core.contract import Grads
from fnnet.core.errors import DivergedError, InputError, LayerError
from fnnet.core.op import Functions, Op, Params
from fnnet.core.shapes import Array, Pair, Shape, Shapes, arrays, map_arrays
from fnnet.core.statistics import Moments
from fnnet.core.windows import Window, pooling_window

__all__ = [
    "Array", "DivergedError", "Functions", "Grads", "InputError", "LayerError", "Moments", "Op", "Pair",
    "Params", "Shape", "Shapes", "Window", "arrays", "constructor", "map_arrays", "pooling_window",
    "tuple_constructor",
]  # fmt: skip
