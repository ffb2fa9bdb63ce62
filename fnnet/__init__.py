"""Convolutional networks from scratch in NumPy, as pure functions. Values in, values out."""

from fnnet import data, init, metrics, optim, schedules, testing, trees
from fnnet.combinators.branches import branches
from fnnet.combinators.chain import chain
from fnnet.combinators.each import each
from fnnet.combinators.parallel import parallel
from fnnet.combinators.residual import residual
from fnnet.core.combinator import combinator, frozen, plain
from fnnet.core.contract import Grads
from fnnet.core.errors import DivergedError, InputError, LayerError
from fnnet.core.op import Op
from fnnet.core.statistics import Moments
from fnnet.core.walk import walk
from fnnet.data import Dataset, batches, mixup
from fnnet.keys import Key, key
from fnnet.ops.add import add
from fnnet.ops.affine import affine
from fnnet.ops.avg_pool import avg_pool
from fnnet.ops.batch_norm import batch_norm
from fnnet.ops.center_crop import center_crop
from fnnet.ops.color_noise import color_noise
from fnnet.ops.concat import concat
from fnnet.ops.conv2d import conv2d
from fnnet.ops.conv_transpose2d import conv_transpose2d
from fnnet.ops.crop import crop
from fnnet.ops.dropout import dropout
from fnnet.ops.elastic import elastic
from fnnet.ops.flatten import flatten
from fnnet.ops.gelu import gelu
from fnnet.ops.global_avg_pool import global_avg_pool
from fnnet.ops.group_norm import group_norm
from fnnet.ops.hard_sigmoid import hard_sigmoid
from fnnet.ops.hard_swish import hard_swish
from fnnet.ops.identity import identity
from fnnet.ops.layer_norm import layer_norm
from fnnet.ops.leaky_relu import leaky_relu
from fnnet.ops.lrn import lrn
from fnnet.ops.max_pool import max_pool
from fnnet.ops.mean_squared_error import mean_squared_error
from fnnet.ops.multiply import multiply
from fnnet.ops.normalize import normalize
from fnnet.ops.random_affine import random_affine
from fnnet.ops.random_crop import random_crop
from fnnet.ops.random_mirror import random_mirror
from fnnet.ops.random_shift import random_shift
from fnnet.ops.random_strokes import random_strokes
from fnnet.ops.relu import relu
from fnnet.ops.reshape import reshape
from fnnet.ops.resize import resize
from fnnet.ops.sigmoid import sigmoid
from fnnet.ops.sigmoid_cross_entropy import sigmoid_cross_entropy
from fnnet.ops.silu import silu
from fnnet.ops.softmax import softmax
from fnnet.ops.softmax_cross_entropy import softmax_cross_entropy
from fnnet.ops.tanh import tanh
from fnnet.ops.upsample import upsample
from fnnet.training.backpropagation import loss_and_grads
from fnnet.training.fit import Progress, fit
from fnnet.training.inference import activations, apply, evaluate, predict
from fnnet.training.norms import grad_norms
from fnnet.training.saliency import saliency
from fnnet.training.step import TrainState, initial_state, train_step
from fnnet.training.summary import summarize
from fnnet.trees import freeze

from fnnet import models  # isort: skip  # they are made of the names above, as a user's are

__version__ = "0.3.0"
__all__ = [
    "Dataset", "DivergedError", "Grads", "InputError", "Key", "LayerError", "Moments", "Op", "Progress", "TrainState",
    "activations", "add", "affine", "apply", "avg_pool", "batch_norm", "batches", "branches", "center_crop", "chain",
    "color_noise", "combinator", "concat", "conv2d", "conv_transpose2d", "crop", "data", "dropout", "each", "elastic",
    "evaluate", "fit", "flatten", "freeze", "frozen", "gelu", "global_avg_pool", "grad_norms", "group_norm",
    "hard_sigmoid", "hard_swish", "identity", "init", "initial_state", "key", "layer_norm", "leaky_relu",
    "loss_and_grads", "lrn", "max_pool", "mean_squared_error", "metrics", "mixup", "models", "multiply", "normalize",
    "optim", "parallel", "plain", "predict", "random_affine", "random_crop", "random_mirror", "random_shift",
    "random_strokes", "relu", "reshape", "residual", "resize", "saliency", "schedules", "sigmoid",
    "sigmoid_cross_entropy", "silu", "softmax", "softmax_cross_entropy", "summarize", "tanh", "testing", "train_step",
    "trees", "upsample", "walk",
]  # fmt: skip
