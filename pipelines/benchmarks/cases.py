"""The work that is timed."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import fnnet as fn
from fnnet.core.shapes import Shape
from pipelines.benchmarks import nets
from pipelines.data.load import load_data

MNIST_SHAPE = (1, 28, 28)
RATE, DECAY = 1e-3, 5e-4
BARE = "bare"


class Case(NamedTuple):
    """Work on `images` images: a training step with an optimizer, inference with None, and both passes with `BARE`."""

    about: str
    model: Callable[[], fn.Op]
    images: int
    optimizer: str | None = "momentum"
    shape: Shape = MNIST_SHAPE
    rivals: tuple[str, ...] = ("pytorch", "jax")
    shards: int | None = None
    label_shape: Shape = ()

    def data(self) -> fn.Dataset:
        """MNIST where the shape allows, and else noise. Training gets several batches."""
        if self.shape == MNIST_SHAPE:
            return load_data().train[: 40 * self.images] if self.optimizer else load_data().test[: self.images]
        generator, count = fn.key(0).generator(), self.images * (1 if self.optimizer in (None, BARE) else 8)
        images = generator.integers(256, size=(count, *self.shape), dtype=np.uint8)
        return fn.Dataset(images, generator.integers(10, size=(count, *self.label_shape)))


def _step(name: str, model: Callable[[], fn.Op], images: int, shape: Shape, label_shape: Shape = ()) -> Case:
    about = f"{name} step, {'×'.join(map(str, shape))}, batch {images}"
    return Case(about, model, images, shape=shape, rivals=("pytorch",), label_shape=label_shape)


def _bare(images: int, shape: Shape, channels: int, kernel: int, stride: int = 1) -> Case:
    about = f"bare {kernel}×{kernel} `conv2d`, stride {stride}, {'×'.join(map(str, (images, *shape)))} to {channels}"
    conv = partial(fn.conv2d, channels, kernel, stride=stride, padding=kernel // 2)
    return Case(about, conv, images, BARE, shape, ("pytorch",))


_TINY, _ALL = fn.models.tiny_alexnet, ("pytorch", "jax", "onnxruntime")
CASES = {
    "train": Case("Tiny-AlexNet step, batch 128", _TINY, 128),
    "train_command": Case("the same in `fnnet train`", _TINY, 128),
    "train_32": Case("batch 32", _TINY, 32),
    "train_512": Case("batch 512", _TINY, 512),
    "train_adam": Case("batch 128, Adam", _TINY, 128, "adam"),
    "infer": Case("inference, 10,000 images", _TINY, 10_000, None, rivals=_ALL),
    "infer_one": Case("inference, one image", _TINY, 1, None, rivals=_ALL),
    "one_shard": Case("batch 128 with `shards=1`", _TINY, 128, rivals=("one_core",), shards=1),
    "lenet5": Case("LeNet-5 step, batch 128", fn.models.lenet5, 128),
    "vgg": Case(
        "VGG-like step, 3×32×32, batch 128",
        partial(nets.vgg, (32, 64, 128), fn.flatten(), fn.affine(256), fn.relu()),
        128,
        shape=(3, 32, 32),
    ),
    "strided": Case(
        "strided net step, 3×64×64, batch 64",
        partial(nets.strided, (32, 5), (64, 3), (128, 3), (128, 3)),
        64,
        shape=(3, 64, 64),
    ),
    "narrow": Case(
        "the same with 16, 32 and 64 channels", partial(nets.strided, (16, 3), (32, 3), (64, 3)), 64, shape=(3, 64, 64)
    ),
    "depthwise": Case("depthwise net step, 3×32×32, batch 64", nets.depthwise, 64, shape=(3, 32, 32)),
    "mlp": Case("784-512-512-10 step, batch 128", fn.models.mlp, 128),
    "resnet": Case("residual net step, batch 128, AdamW", fn.models.resnet, 128, "adamw"),
    "mobilenet": _step("MobileNetV3", partial(fn.models.mobilenet_v3_small, classes=10), 32, (3, 128, 128)),
    "resnet18": _step("ResNet-18", partial(fn.models.resnet18, classes=10), 16, (3, 128, 128)),
    "unet": _step("U-Net", partial(nets.unet, fn.batch_norm()), 16, (3, 64, 64), (64, 64)),
    "unet_groups": _step("U-Net with group norm", partial(nets.unet, fn.group_norm(8)), 16, (3, 64, 64), (64, 64)),
    "inception": _step("Inception-like", nets.inception, 64, (3, 32, 32)),
    "wide_windows": _step("7×7 and dilated net", nets.wide_windows, 32, (3, 48, 48)),
    "atari": _step("Q-network", nets.atari, 32, (4, 84, 84)),
    "resnet18_one": Case(
        "ResNet-18, one image", fn.models.resnet18, 1, None, (3, 224, 224), ("pytorch", "onnxruntime")
    ),
    "bare_first": _bare(8, (3, 224, 224), 64, 7, 2),
    "bare_small": _bare(32, (16, 14, 14), 32, 5),
    "bare_middle": _bare(32, (64, 32, 32), 64, 3),
    "bare_deep": _bare(16, (256, 14, 14), 256, 3),
    "bare_point": _bare(16, (128, 28, 28), 256, 1),
    "large_maps": Case(
        "VGG-like step, 3×224×224, batch 8", partial(nets.vgg, (32, 64), fn.global_avg_pool()), 8, shape=(3, 224, 224)
    ),
    "alexnet": Case("AlexNet step, batch 32", fn.models.alexnet, 32, shape=(3, 227, 227)),
}
