"""The usual optimizers, each a short chain of pieces. g is the gradient and w the weight."""

from fnnet.core.checks import checked
from fnnet.optim.core import Optimizer, chain, where
from fnnet.optim.pieces import Rate, decay, descend, orthogonalize, scale_by_adam, scale_by_rms, velocity
from fnnet.optim.selectors import Selector, everything, other_than, weights

Betas = tuple[float, float]


@checked
def sgd(lr: Rate, *, weight_decay: float = 0.0, decay_mask: Selector = everything) -> Optimizer:
    """w <- w - lr (g + weight_decay w).

    >>> import numpy as np
    >>> opt, params = sgd(0.1), {"w": np.array([1.0])}
    >>> opt.step(params, opt.init(params), {"w": np.array([2.0])})[0]["w"]
    array([0.8])
    """
    return chain(decay(weight_decay, decay_mask), descend(lr))


@checked
def momentum(
    lr: Rate, momentum: float = 0.9, *, weight_decay: float = 0.0, decay_mask: Selector = everything
) -> Optimizer:
    """AlexNet's rule: v <- momentum v - lr (g + weight_decay w), then w <- w + v.

    The rate acts before the momentum. PyTorch's acts after, which is the same until the rate changes.
    """
    return chain(decay(weight_decay, decay_mask), descend(lr), velocity(momentum))


@checked
def nesterov(
    lr: Rate, momentum: float = 0.9, *, weight_decay: float = 0.0, decay_mask: Selector = everything
) -> Optimizer:
    """v <- momentum v + g, then w <- w - lr (g + momentum v), with the decay as part of g."""
    return chain(decay(weight_decay, decay_mask), velocity(momentum, nesterov=True), descend(lr))


@checked
def adagrad(lr: Rate, *, eps: float = 1e-10, weight_decay: float = 0.0, decay_mask: Selector = everything) -> Optimizer:
    """w <- w - lr g / (sqrt(the sum of all g² so far) + eps)."""
    return chain(decay(weight_decay, decay_mask), scale_by_rms(None, eps), descend(lr))


@checked
def rmsprop(
    lr: Rate, alpha: float = 0.99, *, eps: float = 1e-8, weight_decay: float = 0.0, decay_mask: Selector = everything
) -> Optimizer:
    """w <- w - lr g / (sqrt(a moving average of g²) + eps)."""
    return chain(decay(weight_decay, decay_mask), scale_by_rms(alpha, eps), descend(lr))


@checked
def adam(
    lr: Rate = 1e-3,
    betas: Betas = (0.9, 0.999),
    *,
    eps: float = 1e-8,
    weight_decay: float = 0.0,
    decay_mask: Selector = everything,
) -> Optimizer:
    """w <- w - lr mean(g) / (sqrt(mean(g²)) + eps), with the decay as part of g."""
    return chain(decay(weight_decay, decay_mask), scale_by_adam(betas, eps), descend(lr))


@checked
def adamw(
    lr: Rate = 1e-3,
    betas: Betas = (0.9, 0.999),
    *,
    eps: float = 1e-8,
    weight_decay: float = 0.01,
    decay_mask: Selector = everything,
) -> Optimizer:
    """Adam with the decay after the scaling, so that all weights shrink at one pace."""
    return chain(scale_by_adam(betas, eps), decay(weight_decay, decay_mask), descend(lr))


@checked
def muon(
    lr: Rate = 0.02,
    momentum: float = 0.95,
    *,
    steps: int = 5,
    weight_decay: float = 0.0,
    decay_mask: Selector = everything,
    on: Selector = everything,
    rest: Optimizer | None = None,
) -> Optimizer:
    """Nesterov momentum, orthogonalised, for the matrices and filters that `on` selects.

    All other leaves go to `rest`, which is Adam at its default rate unless given.
    """
    own = chain(velocity(momentum, nesterov=True), orthogonalize(steps), decay(weight_decay, decay_mask), descend(lr))
    return chain(where(weights, where(on, own)), where(other_than(weights, on), rest or adam()))
