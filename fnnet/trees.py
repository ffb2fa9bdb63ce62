"""Immutable trees: nested mappings with read-only arrays at the leaves."""

from collections.abc import Callable, ItemsView, Iterator, Mapping
from typing import Any

import numpy as np

from fnnet.core.errors import InputError
from fnnet.core.shapes import Array
from fnnet.kernels.layout import memory_order

Tree = Mapping[str, Any]


def read_only(value: Any) -> Any:
    """A read-only view of an array, which itself stays as it was. Anything else passes through."""
    if isinstance(value, np.ndarray) and value.flags.writeable:
        value = value.view()
        value.setflags(False)  # write=False, which takes twice as long by name
    return value


class FrozenDict(Mapping[str, Any]):
    """A dict that cannot change. It stays frozen, and its arrays keep their memory order, through pickling.

    >>> FrozenDict(a=1) | {"b": 2}
    FrozenDict({'a': 1, 'b': 2})
    """

    __slots__ = ("_items",)

    def __init__(self, items: Tree | None = None, /, **named: Any) -> None:
        self._items = own = {**(items or {}), **named}
        for name, value in own.items():
            if isinstance(value, np.ndarray):
                own[name] = read_only(value)
            elif type(value) is not FrozenDict and isinstance(value, BRANCHES):
                own[name] = FrozenDict(value)

    def __getitem__(self, name: str) -> Any:
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __or__(self, other: Tree) -> "FrozenDict":
        return FrozenDict({**self._items, **other})

    def __repr__(self) -> str:
        return f"FrozenDict({self._items!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        orders = {name: memory_order(value) for name, value in self.items() if isinstance(value, np.ndarray)}
        return _unpickle, (self._items | {name: self[name].transpose(order) for name, order in orders.items()}, orders)

    def get(self, name: str, default: Any = None) -> Any:
        return self._items.get(name, default)

    def items(self) -> ItemsView[str, Any]:
        return self._items.items()


def _unpickle(items: dict[str, Any], orders: dict[str, tuple[int, ...]]) -> FrozenDict:
    return FrozenDict(items | {name: items[name].transpose(np.argsort(order)) for name, order in orders.items()})


BRANCHES = (dict, FrozenDict, Mapping)  # the abstract class is slow to test for, so it comes last
EMPTY = FrozenDict()


def freeze(tree: Tree = EMPTY, /, **named: Any) -> FrozenDict:
    """An immutable dict of read-only views, at every depth."""
    return tree if type(tree) is FrozenDict and not named else FrozenDict(tree, **named)


def leaves(tree: Tree, prefix: str = "") -> dict[str, Any]:
    """The leaves, keyed by their dotted paths.

    >>> leaves({"fc": {"weight": 1, "bias": 2}})
    {'fc.weight': 1, 'fc.bias': 2}
    """
    found = {}
    for name, value in tree.items():
        if not isinstance(value, np.ndarray) and isinstance(value, BRANCHES):
            found.update(leaves(value, f"{prefix}{name}."))
        else:
            found[prefix + name] = value
    return found


def from_leaves(paths: Tree) -> FrozenDict:
    """The inverse of `leaves`."""
    tree: dict[str, Any] = {}
    for path, value in paths.items():
        *parents, name = path.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    return FrozenDict(tree)


def map_leaves(function: Callable[..., Any], tree: Tree, *others: Tree) -> FrozenDict:
    """Applies `function` to matching leaves of trees with one structure.

    >>> map_leaves(max, {"a": 1, "b": 5}, {"a": 3, "b": 2})
    FrozenDict({'a': 3, 'b': 5})
    """
    first, *rest = map(leaves, (tree, *others))
    for other in rest:
        if other.keys() != first.keys():
            raise InputError(f"the trees differ in {', '.join(sorted(other.keys() ^ first.keys()))}")
    return from_leaves({path: function(leaf, *(other[path] for other in rest)) for path, leaf in first.items()})


def count(tree: Tree) -> int:
    """How many numbers the tree holds."""
    arrays: list[Array] = list(leaves(tree).values())
    return sum(array.size for array in arrays)


def dtype_of(tree: Tree) -> np.dtype:
    """The dtype of the tree's arrays; float32 if it has none."""
    return next((leaf.dtype for leaf in leaves(tree).values()), np.dtype(np.float32))
