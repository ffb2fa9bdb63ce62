"""The pieces that optimizers are chained from. In the equations, d is the direction that a piece is handed."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from fnnet.core import Array
from fnnet.core.checks import at_least, checked, fraction, require
from fnnet.optim.core import Leaf, Optimizer, Rule, chain, where
from fnnet.optim.selectors import Selector, everything
from fnnet.trees import FrozenDict, Tree, from_leaves, leaves

Rate = float | Callable[[int], float]
FREEZING, AVERAGING = 1, 2  # the stages that follow all other pieces


def _piece(update: Callable, *slots: str, **fields: Any) -> Optimizer:
    return Optimizer((Rule(update, slots, **fields),))


def _descend(lr: Rate, direction: Array, leaf: Leaf) -> tuple[Array]:
    rate = float(lr(leaf.step) if callable(lr) else lr) * leaf.rate_scale
    return (-rate * direction,)


@checked
def descend(lr: Rate) -> Optimizer:
    """d <- -lr * d. The rate is a number or a function of the step, times the state's `rate_scale`."""
    if not callable(lr):
        at_least(0, lr=lr)
    return _piece(partial(_descend, lr), descends=True)


def _decay(weight_decay: float, direction: Array, leaf: Leaf) -> tuple[Array]:
    return (direction + weight_decay * leaf.param,)


@checked
def decay(weight_decay: float, mask: Selector = everything) -> Optimizer:
    """d <- d + weight_decay * w, on the leaves that `mask` selects."""
    at_least(0, weight_decay=weight_decay)
    return where(mask, _piece(partial(_decay, weight_decay), early="decay")) if weight_decay else chain()


def _velocity(momentum: float, nesterov: bool, direction: Array, leaf: Leaf, velocity: Array) -> tuple[Array, Array]:
    velocity = momentum * velocity + direction
    return direction + momentum * velocity if nesterov else velocity, velocity


@checked
def velocity(momentum: float, *, nesterov: bool = False) -> Optimizer:
    """v <- momentum * v + d; then d <- v, or with Nesterov's look ahead, d <- d + momentum * v."""
    fraction(momentum=momentum)
    return _piece(partial(_velocity, momentum, nesterov), "velocity")


def _by_rms(decay: float | None, eps: float, direction: Array, leaf: Leaf, square: Array) -> tuple[Array, Array]:
    square = square + direction**2 if decay is None else decay * square + (1 - decay) * direction**2
    return direction / (np.sqrt(square) + eps), square


@checked
def scale_by_rms(decay: float | None, eps: float) -> Optimizer:
    """d <- d / (sqrt(s) + eps), where s is the moving average of d², or without a decay, its sum."""
    fraction(decay=decay or 0, eps=eps)
    return _piece(partial(_by_rms, decay, eps), "square", early="scale_by_rms")


def _by_adam(beta1: float, beta2: float, eps: float, direction: Array, leaf: Leaf, m: Array, v: Array) -> tuple:
    t = leaf.step + 1
    m = beta1 * m + (1 - beta1) * direction
    v = beta2 * v + (1 - beta2) * direction**2
    m_hat, v_hat = m / (1 - beta1**t), v / (1 - beta2**t)
    return m_hat / (np.sqrt(v_hat) + eps), m, v


@checked
def scale_by_adam(betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8) -> Optimizer:
    """d <- m / (sqrt(v) + eps), where m and v are moving averages of d and d², corrected for starting at zero."""
    fraction(beta1=betas[0], beta2=betas[1], eps=eps)
    return _piece(partial(_by_adam, *betas, eps), "mean", "square", early="scale_by_adam")


def _orthogonalize(steps: int, direction: Array, leaf: Leaf) -> tuple[Array]:
    is_filter = direction.ndim == 4  # a convolution has its outputs first, and an affine layer last
    matrix = direction.reshape(len(direction), -1) if is_filter else direction.reshape(-1, direction.shape[-1]).T
    outputs, inputs = matrix.shape
    x = (matrix if outputs <= inputs else matrix.T) / max(float(np.linalg.norm(matrix)), 1e-7)
    for _ in range(steps):
        gram = x @ x.T
        x = (3.4445 * np.eye(len(gram), dtype=x.dtype) - 4.7750 * gram + 2.0315 * (gram @ gram)) @ x
    x = x if outputs <= inputs else x.T * (outputs / inputs) ** 0.5
    return ((x if is_filter else x.T).reshape(direction.shape),)


@checked
def orthogonalize(steps: int = 5) -> Optimizer:
    """d <- d with all its singular values near 1, by Newton-Schulz steps, times sqrt(max(1, outputs / inputs))."""
    at_least(1, steps=steps)
    return _piece(partial(_orthogonalize, steps), elementwise=False, early="orthogonalize")


def _unchanged(direction: Array, leaf: Leaf) -> tuple[Array]:
    return (direction,)


def _clip_norm(most: float, gradients: Tree) -> Tree:
    norm = sum(float(np.vdot(gradient, gradient)) for gradient in gradients.values()) ** 0.5
    factor = most / (norm + 1e-6)
    return gradients if factor >= 1 else {path: gradient * factor for path, gradient in gradients.items()}


@checked
def clip_norm(most: float) -> Optimizer:
    """Shrinks the gradients so that their joint norm is at most `most`. It acts first, wherever it stands."""
    require(most > 0, f"the norm to clip to must be above 0, got {most}")
    return _piece(_unchanged, prepare=partial(_clip_norm, most))


def _clip_value(most: float, direction: Array, leaf: Leaf) -> tuple[Array]:
    return (direction.clip(-most, most),)


@checked
def clip_value(most: float) -> Optimizer:
    """d <- d, with each value held between -most and most."""
    require(most > 0, f"the value to clip to must be above 0, got {most}")
    return _piece(partial(_clip_value, most))


def _stand_still(direction: Array, leaf: Leaf) -> tuple[Array]:
    return (np.zeros_like(direction),)


@checked
def frozen(selector: Selector) -> Optimizer:
    """d <- 0 on these leaves. It acts after the optimizer, wherever it stands."""
    return where(selector, _piece(_stand_still, stage=FREEZING))


def _average(decay: float, direction: Array, leaf: Leaf, average: Array) -> tuple[Array, Array]:
    share = (1 - decay) / (1 - decay ** (leaf.step + 1))
    return direction, average + share * (leaf.param + direction - average)


@checked
def average(decay: float = 0.99) -> Optimizer:
    """Keeps a moving average of the weights, corrected for its start. It acts last, wherever it stands."""
    fraction(decay=decay)
    return _piece(partial(_average, decay), "average", stage=AVERAGING)


@checked
def averaged(params: Mapping, state: Mapping) -> FrozenDict:
    """The params to evaluate with: their moving average where the state holds one, and else themselves."""
    averages = {path: value for path, value in leaves(state.get("average", {})).items() if value.any()}
    return from_leaves(leaves(params) | averages)
