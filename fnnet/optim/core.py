"""What an optimizer is: rules, each written for one array, applied in turn to every leaf that has a gradient."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from toolz import concat, unique, valmap

from fnnet.core import Array, InputError, Shape
from fnnet.core.checks import checked, require
from fnnet.core.contract import is_statistic
from fnnet.execution.deferred import Terms, fewer
from fnnet.execution.threads import steady
from fnnet.execution.update import Update, run_updates
from fnnet.optim.selectors import Selector, layers, named_layers
from fnnet.trees import FrozenDict, Tree, flat_tree, freeze, from_leaves, leaves

_APART = "give each its own leaves, as in chain(where(layers(...), one), where(other_than(layers(...)), another))"


class Leaf(NamedTuple):
    """What a rule may know: the parameter, the number of finished steps, and the plateau rule's factor."""

    param: Array
    step: int
    rate_scale: float


class Rule(NamedTuple):
    """One piece of an optimizer.

    update:      (direction, leaf, *slots) -> (direction, *slots). The first direction is the gradient, and the last
                 is added to the parameter.
    slots:       the names of the arrays that it keeps between steps. They start at zero.
    elementwise: whether it treats each value by itself. It may then be given a part of a leaf, or several, flattened.
    descends:    whether it turns the direction downhill, as `descend` does; None if its author has not said.
    prepare:     optional, (gradients by path) -> the same, for what needs all leaves at once. It precedes all updates.
    selectors:   it acts on the leaves for which each of these, given the path and the shape, is true.
    early:       if it makes sense only before the descent, its name, for the error.
    stage:       a chain runs its rules in the order of their stages, and those of one stage as they are written.
    """

    update: Callable[..., tuple[Array, ...]]
    slots: tuple[str, ...] = ()
    elementwise: bool = True
    descends: bool | None = False
    prepare: Callable[[Tree], Tree] | None = None
    selectors: tuple[Selector, ...] = ()
    early: str = ""
    stage: int = 0

    def acts_on(self, path: str, shape: Shape) -> bool:
        return all(selector(path, shape) for selector in self.selectors)


def _updated(rules: list[Rule], step: int, rate_scale: float, count: int, *arrays: Array, out: Any = None) -> list:
    """One leaf's step: (`count` gradients, param, *slots) -> [param, *slots]. The new param may go into `out`."""
    direction, leaf = reduce(np.add, arrays[:count]), Leaf(arrays[count], step, rate_scale)
    old_slots, new_slots = iter(arrays[count + 1 :]), []
    for rule in rules:
        direction, *slots = rule.update(direction, leaf, *islice(old_slots, len(rule.slots)))
        new_slots += slots
    return [np.add(leaf.param, direction, out), *new_slots]


@dataclass(frozen=True, eq=False)
class Optimizer:
    """A chain of rules. Its state holds `step`, `rate_scale`, and a tree like the params for each slot."""

    rules: tuple[Rule, ...]

    @checked
    def init(self, params: Mapping) -> FrozenDict:
        """The state before the first step."""
        flat, state = leaves(params), {"step": np.array(0), "rate_scale": np.array(1.0)}
        known = ", ".join(unique(path.rpartition(".")[0] or path for path in flat))
        for name in concat(named_layers(selector) for rule in self.rules for selector in rule.selectors):
            require(
                any(layers(name)(path, ()) for path in flat), f"there is no layer {name} with params; there are {known}"
            )
        for path, (_, slots, _) in _plans(self, *((path, w.shape) for path, w in flat.items())).items():
            require(len(set(slots)) == len(slots), f"two pieces keep the same slot, in {', '.join(slots)}; {_APART}")
            state |= {slot: np.zeros(flat[path].shape, flat[path].dtype) for slot in slots}
        return from_leaves(state)

    @checked
    def step(
        self, params: Mapping, state: Mapping, grads: Mapping, *more: Mapping, workers: int | None = None
    ) -> tuple[FrozenDict, FrozenDict]:
        """The next params and state. Several trees of gradients are added up. A leaf without one stays as it is."""
        flat, slots = leaves(params), leaves(state)
        step, rate_scale = int(slots["step"]), float(slots["rate_scale"])
        gradients = self._prepared(_matching(flat, [leaves(tree) for tree in (grads, *more)]))
        plans = _plans(self, *[(path, param.shape) for path, param in flat.items()])
        moving = [path for path in plans if path in gradients]
        functions: dict[tuple, Callable[..., list[Array]]] = {}  # leaves with the same rules share one

        def update(path: str) -> Update:
            (numbers, names, elementwise), terms = plans[path], gradients[path]
            for name in names:
                if name not in slots:
                    raise InputError(f"the state has no {name}; make it with this optimizer's init")
            arrays = [*terms, flat[path], *map(slots.__getitem__, names)]
            if (kind := (numbers, len(terms))) not in functions:
                functions[kind] = partial(_updated, [self.rules[n] for n in numbers], step, rate_scale, len(terms))
            return Update(functions[kind], arrays, 1 + len(names), elementwise)

        for path, (param, *kept) in zip(moving, run_updates(list(map(update, moving)), workers), strict=True):
            flat[path] = param
            slots.update(zip(plans[path].slots, kept, strict=True))
        return flat_tree(flat), flat_tree(slots | {"step": np.array(step + 1)})

    def _prepared(self, gradients: dict[str, Terms]) -> dict[str, Terms]:
        for rule in self.rules:
            if rule.prepare:
                with steady():
                    own = {path: terms for path, terms in gradients.items() if rule.acts_on(path, terms[0].shape)}
                    sums = {path: reduce(np.add, map(np.asarray, terms)) for path, terms in own.items()}
                    gradients = gradients | {path: [gradient] for path, gradient in rule.prepare(sums).items()}
        return gradients


class _Plan(NamedTuple):
    """The numbers of the rules that act on a leaf, and the paths of their slots in the state."""

    numbers: tuple[int, ...]
    slots: list[str]
    elementwise: bool


@lru_cache(maxsize=32)
def _plans(optimizer: Optimizer, *shapes: tuple[str, Shape]) -> dict[str, _Plan]:
    """A plan for each leaf that moves."""
    acting = {path: {n for n, rule in enumerate(optimizer.rules) if rule.acts_on(path, s)} for path, s in shapes}
    plans = {}
    for path in _moving(optimizer.rules, acting):
        rules = [optimizer.rules[n] for n in sorted(acting[path])]
        slots = [f"{slot}.{path}" for rule in rules for slot in rule.slots]
        plans[path] = _Plan(tuple(sorted(acting[path])), slots, all(rule.elementwise for rule in rules))
    return plans


def _moving(rules: tuple[Rule, ...], acting: dict[str, set[int]]) -> Iterator[str]:
    """The leaves that have a descent, given the numbers of the rules that act on each. Any other would go uphill.

    A piece that has not said is taken to descend, unless on some leaf it works together with one that does.
    """
    sure, unsaid = ({n for n, rule in enumerate(rules) if rule.descends is said} for said in (True, None))
    require(sure or unsaid or not rules, "no piece of this optimizer makes a step; end the chain with descend(lr)")
    unsaid -= set(concat(own for own in acting.values() if own & sure))
    for path, own in acting.items():
        if descents := own & (sure | unsaid):
            require(len(own & sure) < 2 or is_statistic(path), f"two optimizers descend on {path}; {_APART}")
            is_clear = not any(descents < other & unsaid for other in acting.values())
            require(is_clear, f"it is not clear what moves {path}; pass descends=True or descends=False to piece()")
            late = " and ".join(rules[n].early for n in sorted(own) if n > max(descents) and rules[n].early)
            require(not late, f"{late} needs the gradient of {path}, but comes after the descent; move it before")
            yield path


def _matching(params: Tree, trees: list[Tree]) -> dict[str, Terms]:
    """Each parameter's gradients, which must be like it."""
    gradients: dict[str, Terms] = {}
    for path, term in concat(tree.items() for tree in trees):
        param = params.get(path)
        if param is None or param.shape != term.shape or param.dtype != term.dtype:
            expected = "no such parameter" if param is None else f"its parameter is {param.dtype} {param.shape}"
            raise InputError(f"the gradient of {path} is {term.dtype} {term.shape}, but {expected}")
        gradients.setdefault(path, []).append(term)
    return valmap(fewer, gradients)


@checked
def piece(update: Callable, *slots: str, elementwise: bool = False, descends: bool | None = None) -> Optimizer:
    """An optimizer of one `Rule`.

    >>> import fnnet as fn
    >>> sign_sgd = chain(piece(lambda direction, leaf: (np.sign(direction),)), fn.optim.descend(0.5))
    >>> params = {"w": np.array([1.0, 1.0])}
    >>> sign_sgd.step(params, sign_sgd.init(params), {"w": np.array([9.0, -0.1])})[0]["w"]
    array([0.5, 1.5])
    """
    return Optimizer((Rule(update, slots, elementwise, descends),))


@checked
def chain(*optimizers: Optimizer) -> Optimizer:
    """Each passes its direction on to the next."""
    rules = concat(optimizer.rules for optimizer in optimizers)
    return Optimizer(tuple(sorted(rules, key=lambda rule: rule.stage)))


@checked
def where(selector: Selector, optimizer: Optimizer) -> Optimizer:
    """The optimizer, on only those leaves for which `selector(path, shape)` is true."""
    return Optimizer(tuple(rule._replace(selectors=(*rule.selectors, selector)) for rule in optimizer.rules))


@checked
def with_rate_scale(state: Mapping, scale: float) -> FrozenDict:
    """The state, with every rate from now on multiplied by `scale`."""
    return freeze(state, rate_scale=np.array(float(scale)))
