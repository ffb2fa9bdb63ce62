"""Selectors, (path, shape) -> bool, which say where a piece of an optimizer acts."""

from functools import partial

from fnnet.core.shapes import Shape
from fnnet.optim.core import Selector


def everything(path: str, shape: Shape) -> bool:
    """Every leaf."""
    return True


def weights(path: str, shape: Shape) -> bool:
    """Matrices and filters, but no biases or batch-norm gains: the usual mask for weight decay."""
    return len(shape) > 1


def _in_layers(names: tuple[str, ...], path: str, shape: Shape) -> bool:
    return any(f"{path}.".startswith(f"{name}.") for name in names)


def layers(*names: str) -> Selector:
    """The leaves of these layers, named as in "conv1" or "block1.body"."""
    return partial(_in_layers, names)


def _rejected(selector: Selector, path: str, shape: Shape) -> bool:
    return not selector(path, shape)


def other_than(selector: Selector) -> Selector:
    """The leaves that `selector` leaves out."""
    return partial(_rejected, selector)
