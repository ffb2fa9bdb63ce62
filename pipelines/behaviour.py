"""Tells models, losses and optimizers apart by what they do, so that saved work is never mixed with that of other code.

Each is called on fixed, made-up values. Every array that comes back gives one row: a tolerance, and a few sums of its
values. Two behaviours agree if their rows do. The calls are made in float64, where one processor rounds differently
from another by a million times less than the tolerance.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

import fnnet as fn
from fnnet.core.shapes import Array, Shape, Shapes, arrays, map_arrays, rows_of, sample
from fnnet.trees import Tree, leaves, map_leaves
from pipelines.runs.description import custom_kinds, describe

Call = Callable[[type], Any]  # it computes in the given dtype, and returns arrays, in tuples and trees
# A tolerance is a share of the array's size, plus a share of the largest array's for one that is only rounding.
TOLERANCES: dict[Any, tuple[float, float]] = {np.float64: (1e-6, 1e-11), np.float32: (1e-3, 1e-5)}
BATCH, SUMS, PERIOD = 4, 2, 4093
SCALES = np.geomspace(1e-3, 1e3, 13).tolist()  # an op's threshold or epsilon shows only on inputs of its own size
KEYS = 4  # for each scale, so that a changed probability shows
MOMENTS = 400  # the steps at which a schedule is read


def of_model(model: fn.Op, params: Tree, shape: Shapes) -> Tree:
    """What a model does with these params, on inputs of `shape`."""
    return {"inference": at_inference(model, params, shape), "training": in_training(model, params, shape)}


def of_own_model(model: fn.Op, params: Tree, shape: Shapes) -> Tree:
    """Nothing, for a model of fnnet's ops alone: its description says all about it."""
    return of_model(model, params, shape) if custom_kinds(describe(model)) else {}


def at_inference(model: fn.Op, params: Tree, shape: Shapes) -> Array:
    """The outputs of the model, and of each of the user's own layers on small and large inputs."""
    return _rows(*(partial(_output, *case) for case in _cases(model, params, shape)))


def in_training(model: fn.Op, params: Tree, shape: Shapes) -> Array:
    """The same with keys, and with the gradients; and a whole step, which also moves any running statistics."""
    cases = list(_cases(model, params, shape))
    passes = (partial(_both_passes, *case, fn.key(n).derive(k)) for n, case in enumerate(cases) for k in range(KEYS))
    images, loss = cases[0][2], fn.mean_squared_error()
    return _rows(
        *passes, lambda dtype: _step(model, loss, params, images, _like(_output(*cases[0], dtype), 100, dtype), dtype)
    )


def of_loss(loss: fn.Op, shape: Shapes, targets: Any) -> Array:
    """The value and the gradient for the first of these targets, and small and large predictions of `shape`."""
    some = rows_of(targets, slice(BATCH))
    inputs = ((_batch(len(arrays(some)[0]), shape, seed, scale), some) for seed, scale in enumerate(SCALES))
    return _rows(*(partial(_both_passes, loss, {}, x, fn.key(0)) for x in inputs))


def of_step(model: fn.Op, loss: fn.Op, params: Tree, batch: fn.Dataset) -> Array:
    """A step on real images. A little noise parts their ties, which processors would break in different ways."""
    images = fn.data.to_float(batch.images, np.float64) + 1e-3 * _made_up(batch.images.shape, 0)
    return _rows(partial(_step, model, loss, params, images, batch.labels))


def of_values(tree: Tree) -> Array:
    """Arrays that code has made, such as a model's first weights."""
    return _summary(_arrays(tree), np.float64)


def of_optimizer(optimizer: fn.optim.Optimizer, params: Tree, steps: int) -> Array:
    """A step on params of these shapes; and on small ones, steps from the start to the end of a run of `steps`."""
    shapes = map_leaves(np.shape, params)
    small = map_leaves(lambda shape: tuple(min(size, 3) for size in shape), shapes)
    moments = np.unique(np.linspace(0, steps - 1, MOMENTS).round()).astype(int).tolist()
    return np.concatenate([_updates(optimizer, shapes, [0]), _updates(optimizer, small, moments)])


def agree(saved: Tree | Array, present: Tree | Array) -> bool:
    """Whether two behaviours differ by no more than rounding."""
    if isinstance(saved, Mapping) or isinstance(present, Mapping):
        first, second = leaves({"": saved}), leaves({"": present})
        return first.keys() == second.keys() and all(agree(first[path], second[path]) for path in first)
    return saved.shape == present.shape and bool((np.abs(saved - present)[:, 1:] <= saved[:, :1]).all())


def _made_up(shape: Shape, seed: int) -> Array:
    """Values from -1 to 1. Unlike its distributions, NumPy's raw streams are the same in every version."""
    return np.resize(np.random.PCG64(seed).random_raw(min(PERIOD, int(np.prod(shape)))) / 2.0**63 - 1, shape)


WEIGHTS = np.stack([_made_up((PERIOD,), 200 + number) for number in range(SUMS)])


def _each(function: Callable[[Array], Any], value: Any) -> Any:
    """The function on each array of floats in a value."""
    if isinstance(value, tuple):
        return tuple(_each(function, part) for part in value)
    if isinstance(value, Mapping):
        return map_leaves(partial(_each, function), value)
    return function(np.asarray(value)) if np.asarray(value).dtype.kind == "f" else value


def _like(value: Any, seed: int, dtype: type, scale: float = 1.0) -> Any:
    return _each(lambda array: np.asarray(scale * _made_up(array.shape, seed), dtype), value)


def _batch(count: int, shape: Shapes, seed: int, scale: float = 1.0) -> Any:
    """So many made-up samples. For a tuple of shapes, each array has values of its own."""
    seeds = iter(range(seed, 1 << 30, 1000))
    return map_arrays(lambda one: scale * _made_up((count, *one.shape[1:]), next(seeds)), sample(shape, np.float64))


def _cast(value: Any, dtype: type) -> Any:
    return _each(lambda array: array.astype(dtype), value)


def _cases(model: fn.Op, params: Tree, shape: Shapes) -> Iterator[tuple[fn.Op, Tree, Any]]:
    """(op, params, input): first the whole model on images, then each of the user's own layers at each scale."""
    images, own = _each(lambda x: (x + 1) / 2, _batch(BATCH, shape, 0)), []

    def visit(layer: Any, x: Any) -> Any:
        own.extend([(layer, x)] if custom_kinds(describe(layer.op)) else [])
        return layer.op.forward(layer.params, x)[0]

    yield model, params, images
    if custom_kinds(describe(model)):
        with np.errstate(all="ignore"), suppress(Exception):
            fn.walk(model, params, visit, _cast(images, fn.trees.dtype_of(params).type))
    for layer, x in own:
        yield from ((layer.op, layer.params, _like(x, seed, np.float64, scale)) for seed, scale in enumerate(SCALES))
        yield layer.op, layer.params, _each(np.round, _like(x, 0, np.float64, 2))  # full of zeros and ties


def _output(op: fn.Op, params: Tree, x: Any, dtype: type) -> Any:
    return op.forward(_cast(params, dtype), _cast(x, dtype))[0]


def _both_passes(op: fn.Op, params: Tree, x: Any, key: fn.Key, dtype: type) -> Any:
    out, cache = op.forward(_cast(params, dtype), _cast(x, dtype), key=key)
    return out, tuple(op.backward(cache, _like(out, 100, dtype)))


def _step(model: fn.Op, loss: fn.Op, params: Tree, x: Any, targets: Any, dtype: type) -> Tree:
    params, optimizer = _cast(params, dtype), fn.optim.sgd(1.0)
    step, start = (
        fn.train_step(model, loss, optimizer, shards=1, workers=1),
        fn.TrainState(params, optimizer.init(params), fn.key(0)),
    )
    return map_leaves(np.subtract, step(start, _cast((x, targets), dtype)).params, params)


def _updates(optimizer: fn.optim.Optimizer, shapes: Tree, moments: list[int]) -> Array:
    """A row for the change of the params at each of these steps, and rows for the last state."""
    params = map_leaves(lambda shape: _made_up(shape, 0), shapes)
    grads = [_like(params, seed, np.float64, scale) for seed, scale in enumerate(SCALES[::-3][: len(moments)], 1)]
    state, rows = optimizer.init(params), []
    for number, step in enumerate(moments):
        with np.errstate(all="ignore"), suppress(Exception):  # a table of rates may end before the run would
            moved, state = optimizer.step(params, {**state, "step": np.array(step)}, grads[number % len(grads)])
            change = [array.ravel() for array in _arrays(map_leaves(np.subtract, moved, params))]
            rows.append(_summary([np.concatenate(change)], np.float64))
    return np.concatenate([*rows, _summary(_arrays(state), np.float64)])


def _rows(*calls: Call) -> Array:
    """An op need not take float64, nor made-up values: that it raises an error is then part of its behaviour."""

    def attempt(call: Call) -> Array:
        for dtype in TOLERANCES:
            with np.errstate(all="ignore"), suppress(Exception):
                return _summary(_arrays(call(dtype)), dtype)
        return np.zeros((1, SUMS + 3))

    return np.concatenate(list(map(attempt, calls)))


def _arrays(value: Any) -> list[Array]:
    if isinstance(value, Mapping):
        value = tuple(leaf for _, leaf in sorted(leaves(value).items()))
    return [array for part in value for array in _arrays(part)] if isinstance(value, tuple) else [np.asarray(value)]


def _summary(arrays: list[Array], dtype: type) -> Array:
    """For each array: the tolerance, its root mean square, how many of its values are finite, and weighted sums."""
    figures = np.zeros((len(arrays), SUMS + 2))
    for row, array in zip(figures, arrays, strict=True):
        is_finite = np.abs(array.ravel()) < 1e30
        values = np.where(is_finite, array.ravel(), 0).astype(np.float64) / np.sqrt(max(1, array.size))
        folded = np.bincount(np.arange(array.size) % PERIOD, values)
        row[:] = np.sqrt((values * values).sum()), is_finite.sum(), *(WEIGHTS[:, : len(folded)] * folded).sum(axis=1)
    own, of_largest = TOLERANCES[dtype]
    return np.c_[own * figures[:, 0] + of_largest * figures[:, 0].max(initial=1), figures]
