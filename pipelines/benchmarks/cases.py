"""The work that is timed."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

import fnnet as fn
from fnnet.core.shapes import Shape
from pipelines.data.load import load_data

MNIST_SHAPE = (1, 28, 28)
RATE, DECAY = 1e-3, 5e-4


class Case(NamedTuple):
    """With an optimizer, a training step on `images` images; without one, inference on them."""

    about: str
    model: Callable[[], fn.Op]
    images: int
    optimizer: str | None = "momentum"
    shape: Shape = MNIST_SHAPE

    def data(self) -> fn.Dataset:
        """MNIST where the shape allows, and else eight batches of noise."""
        if self.shape == MNIST_SHAPE:
            return load_data().train[: 40 * self.images] if self.optimizer else load_data().test[: self.images]
        generator = fn.key(0).generator()
        images = generator.integers(256, size=(8 * self.images, *self.shape), dtype=np.uint8)
        return fn.Dataset(images, generator.integers(10, size=len(images)))


def _numbered(*layers: fn.Op) -> fn.Op:
    return fn.chain(**{f"{layer.kind}_{index}": layer for index, layer in enumerate(layers)})


def _vgg(widths: tuple[int, ...], *head: fn.Op) -> fn.Op:
    convs = (fn.conv2d(width, 3, padding=1) for width in widths)
    stages = (layer for conv in convs for layer in (conv, fn.relu(), conv, fn.max_pool(2), fn.relu()))
    return _numbered(*stages, *head, fn.affine(10))


def _rectified(convs: Iterable[fn.Op], head: fn.Op) -> fn.Op:
    return _numbered(*(layer for conv in convs for layer in (conv, fn.relu())), head, fn.affine(10))


def _strided(*layers: tuple[int, int]) -> fn.Op:
    return _rectified((fn.conv2d(width, size, stride=2, padding=size // 2) for width, size in layers), fn.flatten())


def _depthwise() -> fn.Op:
    first = fn.conv2d(32, 3, padding=1), fn.conv2d(32, 3, padding=1, groups=32), fn.conv2d(64, 1)
    return _rectified(
        (*first, fn.conv2d(64, 3, stride=2, padding=1, groups=64), fn.conv2d(128, 1)), fn.global_avg_pool()
    )


_TINY = fn.models.tiny_alexnet
CASES = {
    "train": Case("Tiny-AlexNet step, batch 128", _TINY, 128),
    "train_command": Case("the same in `fnnet train`", _TINY, 128),
    "train_32": Case("batch 32", _TINY, 32),
    "train_512": Case("batch 512", _TINY, 512),
    "train_adam": Case("batch 128, Adam", _TINY, 128, "adam"),
    "infer": Case("inference, 10,000 images", _TINY, 10_000, None),
    "infer_one": Case("inference, one image", _TINY, 1, None),
    "lenet5": Case("LeNet-5 step, batch 128", fn.models.lenet5, 128),
    "vgg": Case(
        "VGG-like step, 3×32×32, batch 128",
        partial(_vgg, (32, 64, 128), fn.flatten(), fn.affine(256), fn.relu()),
        128,
        shape=(3, 32, 32),
    ),
    "strided": Case(
        "strided net step, 3×64×64, batch 64",
        partial(_strided, (32, 5), (64, 3), (128, 3), (128, 3)),
        64,
        shape=(3, 64, 64),
    ),
    "narrow": Case(
        "the same with 16, 32 and 64 channels", partial(_strided, (16, 3), (32, 3), (64, 3)), 64, shape=(3, 64, 64)
    ),
    "depthwise": Case("depthwise net step, 3×32×32, batch 64", _depthwise, 64, shape=(3, 32, 32)),
    "mlp": Case("784-512-512-10 step, batch 128", fn.models.mlp, 128),
    "resnet": Case("residual net step, batch 128, AdamW", fn.models.resnet, 128, "adamw"),
    "large_maps": Case(
        "VGG-like step, 3×224×224, batch 8", partial(_vgg, (32, 64), fn.global_avg_pool()), 8, shape=(3, 224, 224)
    ),
    "alexnet": Case("AlexNet step, batch 32", fn.models.alexnet, 32, shape=(3, 227, 227)),
}
