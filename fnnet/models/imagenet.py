"""Networks for photos, laid out so that published ImageNet weights fit them. They take RGB floats in 0-1.

Each is a chain of a few stages: `stem`, which also normalises the colours, then `stage1` and so on, and last the head,
`fc`. They end in global pooling, so the same params serve any size of image.
"""

from typing import NamedTuple

import fnnet as fn
from fnnet.core import Op, Shape
from fnnet.core.checks import checked, image_shape

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's red, green and blue


def _normalize(input_shape: Shape) -> Op:
    """Images that are not RGB get the average of the three colours' figures."""
    if image_shape(input_shape)[0] == 3:
        return fn.normalize(MEAN, tuple(1 / deviation for deviation in DEVIATION))
    return fn.normalize(sum(MEAN) / 3, 3 / sum(DEVIATION))


def _unit(channels: int, kernel: int, stride: int = 1, groups: int = 1, **after: Op) -> Op:
    """A convolution and its batch norm, whose shift makes a bias needless."""
    conv = fn.conv2d(channels, kernel, stride=stride, padding=kernel // 2, groups=groups, bias=False)
    return fn.chain(conv=conv, norm=fn.batch_norm(), **after)


def _resnet_stage(channels: int, stride: int) -> Op:
    def block(stride: int) -> Op:
        body = fn.chain(first=_unit(channels, 3, stride, act=fn.relu()), second=_unit(channels, 3))
        return fn.residual(body, _unit(channels, 1, stride) if stride > 1 else None)

    return fn.chain(block1=block(stride), act1=fn.relu(), block2=block(1), act2=fn.relu())


@checked
def resnet18(input_shape: Shape = (3, 224, 224), classes: int = 1000, *, dropout: float = 0.0) -> Op:
    """ResNet-18 (He and others, 2015): four stages of two residual blocks, and 512 features for the head."""
    # Pooling before the ReLU gives the same result as after it, for a quarter of the ReLU's work.
    first = _unit(64, 7, 2, pool=fn.max_pool(3, stride=2, padding=1), act=fn.relu())
    return fn.chain(
        stem=fn.chain(normalize=_normalize(input_shape), **first.children),
        stage1=_resnet_stage(64, 1), stage2=_resnet_stage(128, 2),
        stage3=_resnet_stage(256, 2), stage4=_resnet_stage(512, 2),
        pool=fn.global_avg_pool(), drop=fn.dropout(dropout), fc=fn.affine(classes),
    )  # fmt: skip


class _Block(NamedTuple):
    """The sizes of one block of MobileNetV3. `squeezed` is the width of its gate, or 0 if it has none."""

    kernel: int
    expanded: int
    squeezed: int
    channels: int
    stride: int = 1


def _squeeze_and_excite(channels: int, squeezed: int) -> Op:
    """Multiplies each map by a number from 0 to 1, which a small network computes from the means of all maps."""
    gate = fn.chain(
        pool=fn.global_avg_pool(), fc1=fn.affine(squeezed), act1=fn.relu(),
        fc2=fn.affine(channels), act2=fn.hard_sigmoid(), as_maps=fn.reshape((channels, 1, 1)),
    )  # fmt: skip
    return fn.chain(split=fn.branches(maps=fn.identity(), gate=gate), join=fn.multiply())


def _mobile_stage(inputs: int, act: Op, *blocks: _Block) -> Op:
    """Each block widens the maps, filters each map alone, gates them, and narrows them again."""
    stage = {}
    for number, (kernel, expanded, squeezed, channels, stride) in enumerate(blocks, 1):
        layers = {"expand": _unit(expanded, 1, act=act)} if expanded != inputs else {}
        layers |= {"depthwise": _unit(expanded, kernel, stride, groups=expanded, act=act)}
        layers |= {"excite": _squeeze_and_excite(expanded, squeezed)} if squeezed else {}
        body = fn.chain(**layers, project=_unit(channels, 1))
        stage[f"block{number}"] = fn.residual(body) if stride == 1 and channels == inputs else body
        inputs = channels
    return fn.chain(**stage)


@checked
def mobilenet_v3_small(input_shape: Shape = (3, 224, 224), classes: int = 1000, *, dropout: float = 0.0) -> Op:
    """MobileNetV3-Small (Howard and others, 2019): a thirtieth of ResNet-18's multiply-adds, and 1,024 features."""
    swish = fn.hard_swish()
    widened = _unit(576, 1, act=swish)
    return fn.chain(
        stem=fn.chain(normalize=_normalize(input_shape), **_unit(16, 3, 2, act=swish).children),
        stage1=_mobile_stage(16, fn.relu(), _Block(3, 16, 8, 16, stride=2)),
        stage2=_mobile_stage(16, fn.relu(), _Block(3, 72, 0, 24, stride=2), _Block(3, 88, 0, 24)),
        stage3=_mobile_stage(24, swish, _Block(5, 96, 24, 40, stride=2), *[_Block(5, 240, 64, 40)] * 2),
        stage4=_mobile_stage(40, swish, _Block(5, 120, 32, 48), _Block(5, 144, 40, 48)),
        stage5=_mobile_stage(48, swish, _Block(5, 288, 72, 96, stride=2), *[_Block(5, 576, 144, 96)] * 2),
        features=fn.chain(**widened.children, pool=fn.global_avg_pool(), fc=fn.affine(1024), fc_act=swish),
        drop=fn.dropout(dropout), fc=fn.affine(classes),
    )  # fmt: skip
