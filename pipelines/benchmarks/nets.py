"""Networks that exist only to be timed. Each ends in ten classes."""

from collections.abc import Iterable

import fnnet as fn


def _numbered(*layers: fn.Op) -> fn.Op:
    return fn.chain(**{f"{layer.kind}_{index}": layer for index, layer in enumerate(layers)})


def _rectified(convs: Iterable[fn.Op], *after: fn.Op) -> fn.Op:
    return _numbered(*(layer for conv in convs for layer in (conv, fn.relu())), *after)


def vgg(widths: tuple[int, ...], *head: fn.Op) -> fn.Op:
    """Pairs of 3×3 convolutions, with a pool after each pair."""
    convs = (fn.conv2d(width, 3, padding=1) for width in widths)
    stages = (layer for conv in convs for layer in (conv, fn.relu(), conv, fn.max_pool(2), fn.relu()))
    return _numbered(*stages, *head, fn.affine(10))


def strided(*layers: tuple[int, int]) -> fn.Op:
    """A convolution at stride 2 for each (channels, kernel)."""
    convs = (fn.conv2d(width, size, stride=2, padding=size // 2) for width, size in layers)
    return _rectified(convs, fn.flatten(), fn.affine(10))


def depthwise() -> fn.Op:
    """The first layers of MobileNetV1."""
    first = fn.conv2d(32, 3, padding=1), fn.conv2d(32, 3, padding=1, groups=32), fn.conv2d(64, 1)
    second = fn.conv2d(64, 3, stride=2, padding=1, groups=64), fn.conv2d(128, 1)
    return _rectified((*first, *second), fn.global_avg_pool(), fn.affine(10))


def unet(norm: fn.Op) -> fn.Op:
    """Three levels, and a class for each pixel."""

    def twice(width: int) -> fn.Op:
        return _numbered(*[fn.conv2d(width, 3, padding=1, bias=False), norm, fn.relu()] * 2)

    def level(width: int, inner: fn.Op) -> fn.Op:
        deeper = fn.chain(down=fn.max_pool(2), inner=inner, up=fn.conv_transpose2d(width, 2, stride=2))
        split = fn.branches(skip=fn.identity(), deeper=deeper)
        return fn.chain(encode=twice(width), split=split, join=fn.concat(), decode=twice(width))

    return fn.chain(body=level(16, level(32, twice(64))), head=fn.conv2d(10, 1))


def inception() -> fn.Op:
    """Two blocks of GoogLeNet's kind."""

    def path(width: int, kernel: int) -> fn.Op:
        return _rectified([fn.conv2d(width // 2, 1), fn.conv2d(width, kernel, padding=kernel // 2)])

    def block(width: int) -> fn.Op:
        point = _rectified([fn.conv2d(width // 2, 1)])
        pooled = fn.chain(pool=fn.max_pool(3, stride=1, padding=1), point=point)
        split = fn.branches(point=point, three=path(width, 3), five=path(width // 2, 5), pooled=pooled)
        return fn.chain(split=split, join=fn.concat())

    stem = fn.conv2d(32, 3, padding=1), fn.max_pool(2), fn.relu()
    return _numbered(*stem, block(32), fn.max_pool(2), block(64), fn.global_avg_pool(), fn.affine(10))


def wide_windows() -> fn.Op:
    """7×7 kernels and dilated ones, which Winograd's algorithm does not take as they are."""
    sevens = fn.conv2d(32, 7, stride=2, padding=3), fn.conv2d(32, 7, padding=3)
    dilated = (fn.conv2d(64, 3, padding=gap, dilation=gap) for gap in (2, 4))
    return _rectified((*sevens, *dilated), fn.global_avg_pool(), fn.affine(10))


def atari() -> fn.Op:
    """The network of deep Q-learning."""
    convs = fn.conv2d(32, 8, stride=4), fn.conv2d(64, 4, stride=2), fn.conv2d(64, 3)
    return _rectified(convs, fn.flatten(), fn.affine(512), fn.relu(), fn.affine(10))
