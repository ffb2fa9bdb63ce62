"""What an optimizer is: rules, each written for one array, applied in turn to every leaf that has a gradient."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np

from fnnet.core.checks import checked, require
from fnnet.core.errors import InputError
from fnnet.core.op import Params
from fnnet.core.shapes import Array, Shape
from fnnet.execution.threads import parallel_map
from fnnet.kernels.layout import memory_order, ordered_like
from fnnet.kernels.windows import bands
from fnnet.trees import FrozenDict, Tree, freeze, from_leaves, leaves

LARGE, BLOCK = 1 << 20, 1 << 17  # a large leaf is updated in blocks, which stay in the cache
WORTH_THREADS = 1 << 21  # fewer values than this in all are updated on one thread
Selector = Callable[[str, Shape], bool]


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
    elementwise: whether it may be given any part of a leaf, flattened.
    prepare:     optional, (gradients by path) -> the same, for what needs all leaves at once. It precedes all updates.
    selectors:   it acts on the leaves for which each of these, given the path and the shape, is true.
    """

    update: Callable[..., tuple[Array, ...]]
    slots: tuple[str, ...] = ()
    elementwise: bool = True
    prepare: Callable[[Tree], Tree] | None = None
    selectors: tuple[Selector, ...] = ()

    def acts_on(self, path: str, shape: Shape) -> bool:
        return all(selector(path, shape) for selector in self.selectors)


@dataclass(frozen=True)
class Optimizer:
    """A chain of rules. Its state holds `step`, `rate_scale`, and a tree like the params for each slot."""

    rules: tuple[Rule, ...]

    def init(self, params: Params) -> FrozenDict:
        """The state before the first step."""
        state = {"step": np.array(0), "rate_scale": np.array(1.0)}
        for path, param in leaves(params).items():
            slots = [slot for rule in self.rules if rule.acts_on(path, param.shape) for slot in rule.slots]
            require(len(set(slots)) == len(slots), f"two pieces keep a slot of one name for {path}: {slots}")
            state |= {f"{slot}.{path}": np.zeros_like(param) for slot in slots}
        return from_leaves(state)

    def step(
        self, params: Params, state: Tree, grads: Params, *more: Params, workers: int | None = None
    ) -> tuple[FrozenDict, FrozenDict]:
        """The next params and state. Leaves without a gradient stay as they are.

        Several trees of gradients are added up in order, each leaf just before its update, while it is in the cache.
        """
        new_params, new_state, gradients = leaves(params), leaves(state), _by_path(grads, *more)
        _check_match(new_params, gradients)
        for rule in self.rules:
            if rule.prepare:
                chosen = {path: terms for path, terms in gradients.items() if rule.acts_on(path, terms[0].shape)}
                gradients |= parallel_map(partial(_prepared, rule.prepare), [chosen])[0]
        clock, tasks = (int(state["step"]), float(state["rate_scale"])), []
        for path, terms in gradients.items():
            rules = [rule for rule in self.rules if not rule.selectors or rule.acts_on(path, terms[0].shape)]
            if rules:
                slots = [f"{slot}.{path}" for rule in rules for slot in rule.slots]
                for slot in slots:
                    if slot not in new_state:
                        raise InputError(f"the state has no {slot}; make it with this optimizer's init")
                tasks += _tasks(rules, clock, terms, [(new_params, path), *zip(repeat(new_state), slots)])
        is_small = sum(size for size, _ in tasks) < WORTH_THREADS and all(rule.elementwise for rule in self.rules)
        parallel_map(lambda task: task[1](), sorted(tasks, key=lambda task: -task[0]), 1 if is_small else workers)
        return from_leaves(new_params), from_leaves(new_state | {"step": np.array(clock[0] + 1)})


def _by_path(*trees: Params) -> dict[str, list[Array]]:
    terms = defaultdict(list)
    for tree in trees:
        for path, gradient in leaves(tree).items():
            terms[path].append(gradient)
    return dict(terms)


def _prepared(prepare: Callable[[Tree], Tree], gradients: Tree) -> dict[str, list[Array]]:
    return _by_path(prepare({path: reduce(np.add, terms) for path, terms in gradients.items()}))


def _check_match(params: Tree, gradients: dict[str, list[Array]]) -> None:
    for path, terms in gradients.items():
        param = params.get(path)
        for term in terms:
            if param is None or param.shape != term.shape or param.dtype != term.dtype:
                expected = "no such parameter" if param is None else f"its parameter is {param.dtype} {param.shape}"
                raise InputError(f"the gradient of {path} is {term.dtype} {term.shape}, but {expected}")


def _apply(rules: list[Rule], clock: tuple[int, float], terms: list[Array], arrays: list[Array]) -> list[Array]:
    """[param, *slots] -> [the change of the param, *new slots]."""
    direction, leaf, old, new = reduce(np.add, terms), Leaf(arrays[0], *clock), iter(arrays[1:]), []
    for rule in rules:
        direction, *slots = rule.update(direction, leaf, *islice(old, len(rule.slots)))
        new += slots
    return [direction, *new]


def _tasks(
    rules: list[Rule], clock: tuple[int, float], terms: list[Array], places: list[tuple[dict[str, Any], str]]
) -> list[tuple[int, Callable[[], None]]]:
    """Independent pieces of work, with their sizes, that put one leaf's new param and slots in their places."""
    gradient, old = terms[0], [table[name] for table, name in places]
    if gradient.size > LARGE and all(rule.elementwise for rule in rules):
        new = [np.empty_like(gradient) for _ in places]
        for (table, name), array in zip(places, new, strict=True):
            table[name] = array
        order = memory_order(new[0])
        flat = [[array.transpose(order).reshape(-1) for array in arrays] for arrays in (terms, old, new)]

        def update_block(block: slice) -> None:
            parts, before, after = ([array[block] for array in arrays] for arrays in flat)
            change, *slots = _apply(rules, clock, parts, before)
            np.add(before[0], change, out=after[0])
            for target, slot in zip(after[1:], slots, strict=True):
                target[...] = slot

        return [(block.stop - block.start, partial(update_block, block)) for block in bands(gradient.size, BLOCK)]

    def update_whole() -> None:
        alike = [array if array.strides == gradient.strides else ordered_like(gradient, array) for array in old]
        change, *slots = _apply(rules, clock, terms, alike)
        for (table, name), array in zip(places, (alike[0] + change, *slots), strict=True):
            table[name] = np.asarray(array)

    return [(gradient.size, update_whole)]


def piece(update: Callable[..., tuple[Array, ...]], *slots: str, elementwise: bool = False) -> Optimizer:
    """An optimizer of one `Rule`.

    >>> import fnnet as fn
    >>> sign_sgd = chain(piece(lambda direction, leaf: (np.sign(direction),)), fn.optim.descend(0.5))
    >>> params = {"w": np.array([1.0, 1.0])}
    >>> sign_sgd.step(params, sign_sgd.init(params), {"w": np.array([9.0, -0.1])})[0]["w"]
    array([0.5, 1.5])
    """
    return Optimizer((Rule(update, slots, elementwise),))


def chain(*optimizers: Optimizer) -> Optimizer:
    """Each passes its direction on to the next."""
    return Optimizer(tuple(rule for optimizer in optimizers for rule in optimizer.rules))


@checked
def where(selector: Selector, optimizer: Optimizer) -> Optimizer:
    """The optimizer, on only those leaves for which `selector(path, shape)` is true."""
    return Optimizer(tuple(rule._replace(selectors=(*rule.selectors, selector)) for rule in optimizer.rules))


def with_rate_scale(state: Tree, scale: float) -> FrozenDict:
    """The state, with every rate from now on multiplied by `scale`."""
    return freeze(state, rate_scale=np.array(float(scale)))
