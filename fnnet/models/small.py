"""Small networks. Each takes the input shape, which leaves the batch axis out, and the number of classes."""

import fnnet as fn
from fnnet.core import Op, Shape
from fnnet.core.checks import checked
from fnnet.models.alexnets import activated_and_pooled


def _dense(widths: tuple[int, ...], classes: int, dropout: float, act: Op) -> dict[str, Op]:
    layers = {"flat": fn.flatten()}
    for index, width in enumerate(widths, 1):
        layers |= {f"fc{index}": fn.affine(width), f"fc{index}_act": act}
        layers |= {f"drop{index}": fn.dropout(dropout)} if dropout else {}
    return layers | {f"fc{len(widths) + 1}": fn.affine(classes)}


@checked
def mlp(
    input_shape: Shape = (1, 28, 28),
    classes: int = 10,
    *,
    hidden: tuple[int, ...] = (512, 512),
    dropout: float = 0.0,
    activation: Op | None = None,
) -> Op:
    """Dense layers alone: 784-512-512-10 on MNIST."""
    return fn.chain(**_dense(hidden, classes, dropout, activation or fn.relu()))


@checked
def lenet5(
    input_shape: Shape = (1, 28, 28), classes: int = 10, *, dropout: float = 0.0, activation: Op | None = None
) -> Op:
    """LeNet-5's sizes, with ReLU and max pooling as is usual today. Images under 32 pixels are padded by 2."""
    act, pool = activation or fn.relu(), fn.max_pool(2)
    return fn.chain(
        conv1=fn.conv2d(6, 5, padding=2 if min(input_shape[1:]) < 32 else 0), **activated_and_pooled(1, act, pool),
        conv2=fn.conv2d(16, 5), **activated_and_pooled(2, act, pool),
        **_dense((120, 84), classes, dropout, act),
    )  # fmt: skip


@checked
def quicknet(
    input_shape: Shape = (1, 28, 28),
    classes: int = 10,
    *,
    channels: tuple[int, int, int] = (16, 32, 64),
    hidden: int = 96,
    dropout: float = 0.0,
    activation: Op | None = None,
) -> Op:
    """The network of the `fast` recipe. Its first layer has a stride instead of a pool, at a quarter of the cost."""
    act, padding = activation or fn.relu(), int(min(input_shape[1:]) < 28)
    return fn.chain(
        conv1=fn.conv2d(channels[0], 6, stride=2, padding=2 * padding), act1=act,
        unit2=unit(fn.conv2d(channels[1], 3, padding=padding), act, pool=fn.max_pool(2)),
        unit3=unit(fn.conv2d(channels[2], 3, padding=padding), act),
        **_dense((hidden,), classes, dropout, act),
    )  # fmt: skip


def unit(conv: Op, act: Op, **pool: Op) -> Op:
    """A convolution, batch norm and the activation. Pooling first leaves a quarter of the data to normalise."""
    return fn.chain(conv=conv, **pool, norm=fn.batch_norm(), act=act)


def _same(width: int) -> Op:
    return fn.conv2d(width, 3, padding=1)


@checked
def deepnet(
    input_shape: Shape = (1, 28, 28),
    classes: int = 10,
    *,
    channels: tuple[int, int, int, int] = (16, 32, 64, 96),
    dropout: float = 0.0,
    activation: Op | None = None,
) -> Op:
    """The network of the `best` recipe: six convolutions with batch norm. MNIST's maps come to whole 6×6 tiles."""
    act, pool, padding = activation or fn.relu(), fn.max_pool(2), int(min(input_shape[1:]) < 28)
    return fn.chain(
        unit1=unit(fn.conv2d(channels[0], 3, padding=padding), act),
        unit2=unit(fn.conv2d(channels[1], 3, padding=padding), act, pool=pool),
        unit3=unit(_same(channels[2]), act), unit4=unit(_same(channels[2]), act, pool=pool),
        unit5=unit(_same(channels[3]), act), unit6=unit(_same(channels[3]), act),
        pool=fn.global_avg_pool(), drop=fn.dropout(dropout), fc=fn.affine(classes),
    )  # fmt: skip


@checked
def resnet(
    input_shape: Shape = (1, 28, 28),
    classes: int = 10,
    *,
    channels: tuple[int, int, int] = (16, 32, 64),
    dropout: float = 0.0,
    activation: Op | None = None,
) -> Op:
    """A small residual net with batch norm: a stem, then two stages that each halve the maps and add a block."""
    act, pool = activation or fn.relu(), fn.max_pool(2)

    def block(width: int) -> Op:
        return fn.residual(fn.chain(first=unit(_same(width), act), second=unit(_same(width), act)))

    return fn.chain(
        stem=unit(_same(channels[0]), act),
        down1=unit(_same(channels[1]), act, pool=pool), block1=block(channels[1]),
        down2=unit(_same(channels[2]), act, pool=pool), block2=block(channels[2]),
        pool=fn.global_avg_pool(), drop=fn.dropout(dropout), fc=fn.affine(classes),
    )  # fmt: skip
