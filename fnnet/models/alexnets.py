"""AlexNet (Krizhevsky, Sutskever and Hinton, 2012), and its small relative."""

from collections.abc import Callable

import fnnet as fn
from fnnet.core import Op, Shape
from fnnet.core.checks import checked, require
from fnnet.init import Initializer, gaussian, he
from fnnet.kernels.convolution import Algorithm


def activated_and_pooled(index: int, act: Op, pool: Op) -> dict[str, Op]:
    """The activation, then the pool. For ReLU and max pooling the other order is the same function, and quicker."""
    if (act.constructor, pool.constructor) == (fn.relu, fn.max_pool):
        return {f"pool{index}": pool, f"act{index}": act}
    return {f"act{index}": act, f"pool{index}": pool}


def _classifier(
    hidden: tuple[int, int], classes: int, act: Op, dropout: Op, init: Initializer, bias: float
) -> dict[str, Op]:
    return {
        "flat": fn.flatten(),
        "fc6": fn.affine(hidden[0], init=init, bias=bias), "act6": act, "drop6": dropout,
        "fc7": fn.affine(hidden[1], init=init, bias=bias), "act7": act, "drop7": dropout,
        "fc8": fn.affine(classes, init=init),
    }  # fmt: skip


@checked
def tiny_alexnet(
    input_shape: Shape = (1, 28, 28),
    classes: int = 10,
    *,
    dropout: float = 0.5,
    inverted: bool = False,
    first_kernel: int = 3,
    channels: tuple[int, int, int, int, int] = (16, 64, 128, 128, 64),
    hidden: tuple[int, int] = (256, 256),
    activation: Op | None = None,
    pool: Callable[..., Op] = fn.max_pool,
    overlap: bool = True,
    norm: Op | None = None,
    init: Initializer = he,
    bias: float = 0.0,
    algorithm: Algorithm = "auto",
) -> Op:
    """Five convolutions and three dense layers, with 520,746 parameters on MNIST.

    The keywords switch AlexNet's ideas: `activation` (ReLU by default), `pool` with `overlap` (3×3 or else 2×2),
    `norm` (such as `lrn()`, after the first two activations), `init` with `bias` (the paper's: `gaussian` and 1).
    """
    require(len(input_shape) == 3, f"input_shape must be (C, H, W), got {input_shape}")
    _, height, width = input_shape
    require(min(height, width) >= 11, f"Tiny-AlexNet needs images of at least 11×11, got {height}×{width}")
    act, early_pool = activation or fn.relu(), pool(3 if overlap else 2, stride=2)

    def conv(index: int, kernel: int = 3, bias: float = 0.0) -> dict[str, Op]:
        layer = fn.conv2d(channels[index - 1], kernel, padding=kernel // 2, algorithm=algorithm, init=init, bias=bias)
        return {f"conv{index}": layer}

    def pooled(index: int, pool: Op, norm: Op | None = None) -> dict[str, Op]:
        if norm is None:
            return activated_and_pooled(index, act, pool)
        return {f"act{index}": act, f"norm{index}": norm, f"pool{index}": pool}

    return fn.chain(
        crop=fn.crop(bottom=1 - height % 2, right=1 - width % 2),
        **conv(1, first_kernel), **pooled(1, early_pool, norm),
        **conv(2, bias=bias), **pooled(2, early_pool, norm),
        **conv(3), act3=act,
        **conv(4, bias=bias), act4=act,
        **conv(5, bias=bias), **pooled(5, pool(2)),
        **_classifier(hidden, classes, act, fn.dropout(dropout, inverted=inverted), init, bias),
    )  # fmt: skip


@checked
def alexnet(
    input_shape: Shape = (3, 227, 227),
    classes: int = 1000,
    *,
    dropout: float = 0.5,
    inverted: bool = False,
    init: Initializer = gaussian,
    bias: float = 1.0,
) -> Op:
    """The paper's network, with 60,965,224 parameters. It expects pixels in 0-255, less their mean."""
    require(min(input_shape[1:]) >= 67, f"AlexNet needs images of at least 67×67, got {input_shape}")
    act, pool = fn.relu(), fn.max_pool(3, stride=2)
    return fn.chain(
        conv1=fn.conv2d(96, 11, stride=4, init=init), act1=act, norm1=fn.lrn(), pool1=pool,
        conv2=fn.conv2d(256, 5, padding=2, groups=2, init=init, bias=bias), act2=act, norm2=fn.lrn(), pool2=pool,
        conv3=fn.conv2d(384, 3, padding=1, init=init), act3=act,
        conv4=fn.conv2d(384, 3, padding=1, groups=2, init=init, bias=bias), act4=act,
        conv5=fn.conv2d(256, 3, padding=1, groups=2, init=init, bias=bias), pool5=pool, act5=act,
        **_classifier((4096, 4096), classes, act, fn.dropout(dropout, inverted=inverted), init, bias),
    )  # fmt: skip
