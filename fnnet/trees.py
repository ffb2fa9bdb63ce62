"""Immutable trees: nested mappings with read-only arrays at the leaves."""

from collections.abc import Callable, ItemsView, Iterator, Mapping
from typing import Any

import numpy as np
from toolz import valmap

from fnnet.core.checks import checked, require
from fnnet.core.shapes import arrays
from fnnet.display import Table, as_call, brief

Tree = Mapping[str, Any]


def read_only(value: Any) -> Any:
    """A read-only view of an array, which itself stays as it was, or a tuple of such. Anything else passes through."""
    if isinstance(value, np.ndarray):
        if value.flags.writeable:
            value = value.view()
            value.setflags(False)  # write=False, which takes twice as long by name
    elif type(value) is tuple:
        return tuple(map(read_only, value))
    return value


class FrozenDict(Mapping[str, Any]):
    """A dict that cannot change. It stays frozen through pickling, and prints its arrays as names and shapes.

    >>> FrozenDict(a=1) | {"b": 2}
    FrozenDict({'a': 1, 'b': 2})
    >>> FrozenDict(fc={"weight": np.zeros((3, 2)), "bias": np.zeros(2)})
    FrozenDict(
        fc.weight  float64 (3, 2)
        fc.bias    float64 (2,)
    )
    """

    __slots__ = ("_flat", "_nested")  # the leaves by their paths, or the items by their names, or both

    def __init__(self, items: Tree | None = None, /, **named: Any) -> None:
        self._flat: dict[str, Any] = {}
        self._nested = own = dict(items.items(), **named) if items is not None else named
        for name, value in own.items():
            if isinstance(value, np.ndarray):
                own[name] = read_only(value)
            elif type(value) is not FrozenDict and isinstance(value, BRANCHES):
                own[name] = FrozenDict(value)

    @property
    def _items(self) -> dict[str, Any]:
        if self._flat and not self._nested:
            self._nested = from_leaves(self._flat)._nested
        return self._nested

    def items(self) -> ItemsView[str, Any]:
        return self._items.items()

    def __getitem__(self, name: str) -> Any:
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, name: object) -> bool:
        return name in self._items

    def __or__(self, other: Tree) -> "FrozenDict":
        return FrozenDict({**self._items, **other})

    def __repr__(self) -> str:
        table = self._table()
        return as_call("FrozenDict", [table._replace(header=()).text()]) if table else f"FrozenDict({self._items!r})"

    def _repr_html_(self) -> str | None:
        return table.html() if (table := self._table()) else None

    def _table(self) -> Table | None:
        flat = _leaves(self, "")
        has_arrays = any(isinstance(array, np.ndarray) for leaf in flat.values() for array in arrays(leaf))
        return Table(("name", "array"), [(path, brief(leaf)) for path, leaf in flat.items()], 2) if has_arrays else None

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (self._items,)


def _unpickle(items: dict[str, Any], orders: dict[str, tuple[int, ...]]) -> FrozenDict:
    """Trees that were pickled before version 0.3 name this function, and hold their arrays transposed."""
    return FrozenDict(items | {name: items[name].transpose(np.argsort(o)).copy() for name, o in orders.items()})


BRANCHES = (dict, FrozenDict, Mapping)  # the abstract class is slow to test for, so it comes last
EMPTY = FrozenDict()


@checked
def freeze(tree: Mapping = EMPTY, /, **named: Any) -> FrozenDict:
    """An immutable dict of read-only views, at every depth."""
    return FrozenDict(tree, **named)


@checked
def leaves(tree: Mapping) -> dict[str, Any]:
    """The leaves, keyed by their dotted paths.

    >>> leaves({"fc": {"weight": 1, "bias": 2}})
    {'fc.weight': 1, 'fc.bias': 2}
    """
    if type(tree) is not FrozenDict:
        return _leaves(tree, "")
    tree._flat = tree._flat or _leaves(tree, "")
    return dict(tree._flat)


def _leaves(tree: Tree, prefix: str) -> dict[str, Any]:
    found = {}
    for name, value in tree.items():
        if type(value) is not np.ndarray and isinstance(value, BRANCHES):
            found.update(_leaves(value, f"{prefix}{name}."))
        else:
            found[f"{prefix}{name}"] = value
    return found


@checked
def from_leaves(paths: Mapping) -> FrozenDict:
    """The tree that has these leaves at these dotted paths."""
    tree: dict[str, Any] = {}
    for path, value in paths.items():
        *parents, name = path.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    return FrozenDict(tree)


def flat_tree(paths: Tree) -> FrozenDict:
    """`from_leaves` for paths that `leaves` gave, in their order. The branches are made only if someone asks."""
    tree = FrozenDict()
    tree._flat = valmap(read_only, paths)
    return tree


@checked
def map_leaves(function: Callable, tree: Mapping, *others: Mapping) -> FrozenDict:
    """Applies `function` to matching leaves of trees with one structure.

    >>> map_leaves(max, {"a": 1, "b": 5}, {"a": 3, "b": 2})
    FrozenDict({'a': 3, 'b': 5})
    """
    first, *rest = map(leaves, (tree, *others))
    for other in rest:
        require(other.keys() == first.keys(), f"the trees differ in {', '.join(sorted(other.keys() ^ first.keys()))}")
    return from_leaves({path: function(leaf, *(other[path] for other in rest)) for path, leaf in first.items()})


def dtype_of(tree: Tree) -> np.dtype:
    """The dtype of the tree's floats; float32 if it has none."""
    return next((leaf.dtype for leaf in leaves(tree).values() if leaf.dtype.kind == "f"), np.dtype(np.float32))
