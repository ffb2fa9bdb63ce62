"""Selectors, (path, shape) -> bool, which say where a piece of an optimizer acts."""

from collections.abc import Callable
from dataclasses import dataclass

from fnnet.core import Shape
from fnnet.core.checks import checked

Selector = Callable[[str, Shape], bool]


def everything(path: str, shape: Shape) -> bool:
    """Every leaf."""
    return True


def weights(path: str, shape: Shape) -> bool:
    """Matrices and filters, but no biases or batch-norm gains: the usual mask for weight decay."""
    return len(shape) > 1


@dataclass(frozen=True)
class _Layers:
    names: tuple[str, ...]

    def __call__(self, path: str, shape: Shape) -> bool:
        return any(f"{path}.".startswith(f"{name}.") for name in self.names)


@dataclass(frozen=True)
class _NotAll:
    selectors: tuple[Selector, ...]

    def __call__(self, path: str, shape: Shape) -> bool:
        return not all(selector(path, shape) for selector in self.selectors)


@checked
def layers(*names: str) -> Selector:
    """The leaves of these layers, named as in "conv1" or "block1.body"."""
    return _Layers(names)


@checked
def other_than(*selectors: Selector) -> Selector:
    """The leaves that a selector leaves out. With several selectors, those that any of them leaves out."""
    return _NotAll(selectors)


def named_layers(selector: Selector) -> list[str]:
    """The names of layers that a selector mentions, so that a typing mistake can be found."""
    if isinstance(selector, _NotAll):
        return [name for inner in selector.selectors for name in named_layers(inner)]
    return list(selector.names) if isinstance(selector, _Layers) else []
