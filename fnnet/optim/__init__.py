"""Optimizers: `state = opt.init(params)`, then `params, state = opt.step(params, state, grads)`."""

from fnnet.optim.core import Optimizer, chain, piece, where, with_rate_scale
from fnnet.optim.optimizers import adagrad, adam, adamw, momentum, muon, nesterov, rmsprop, sgd
from fnnet.optim.pieces import (
    average,
    averaged,
    clip_norm,
    clip_value,
    decay,
    descend,
    frozen,
    orthogonalize,
    scale_by_adam,
    scale_by_rms,
    velocity,
)
from fnnet.optim.selectors import layers, other_than, weights

__all__ = [
    "Optimizer", "adagrad", "adam", "adamw", "average", "averaged", "chain", "clip_norm", "clip_value", "decay",
    "descend", "frozen", "layers", "momentum", "muon", "nesterov", "orthogonalize", "other_than", "piece", "rmsprop",
    "scale_by_adam", "scale_by_rms", "sgd", "velocity", "weights", "where", "with_rate_scale",
]  # fmt: skip
