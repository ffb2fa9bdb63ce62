"""Small networks. Each takes the input shape, which leaves the batch axis out, and the number of classes."""

from fnnet.combinators.chain import chain
from fnnet.combinators.residual import residual
from fnnet.core import Op, Shape
from fnnet.core.checks import checked
from fnnet.models.alexnets import activated_and_pooled
from fnnet.ops.affine import affine
from fnnet.ops.batch_norm import batch_norm
from fnnet.ops.conv2d import conv2d
from fnnet.ops.dropout import dropout as drop
from fnnet.ops.flatten import flatten
from fnnet.ops.global_avg_pool import global_avg_pool
from fnnet.ops.max_pool import max_pool
from fnnet.ops.relu import relu


def _dense(widths: tuple[int, ...], classes: int, dropout: float, act: Op) -> dict[str, Op]:
    layers = {"flat": flatten()}
    for index, width in enumerate(widths, 1):
        layers |= {f"fc{index}": affine(width), f"fc{index}_act": act}
        layers |= {f"drop{index}": drop(dropout)} if dropout else {}
    return layers | {f"fc{len(widths) + 1}": affine(classes)}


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
    return chain(**_dense(hidden, classes, dropout, activation or relu()))


@checked
def lenet5(
    input_shape: Shape = (1, 28, 28), classes: int = 10, *, dropout: float = 0.0, activation: Op | None = None
) -> Op:
    """LeNet-5's sizes, with ReLU and max pooling as is usual today. Images under 32 pixels are padded by 2."""
    act, pool = activation or relu(), max_pool(2)
    return chain(
        conv1=conv2d(6, 5, padding=2 if min(input_shape[1:]) < 32 else 0), **activated_and_pooled(1, act, pool),
        conv2=conv2d(16, 5), **activated_and_pooled(2, act, pool),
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
    act, padding = activation or relu(), int(min(input_shape[1:]) < 28)
    return chain(
        conv1=conv2d(channels[0], 6, stride=2, padding=2 * padding), act1=act,
        unit2=_unit(conv2d(channels[1], 3, padding=padding), act, pool=max_pool(2)),
        unit3=_unit(conv2d(channels[2], 3, padding=padding), act),
        **_dense((hidden,), classes, dropout, act),
    )  # fmt: skip


def _unit(conv: Op, act: Op, **pool: Op) -> Op:
    """Pooling first leaves a quarter of the data to normalise."""
    return chain(conv=conv, **pool, norm=batch_norm(), act=act)


def _same(width: int) -> Op:
    return conv2d(width, 3, padding=1)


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
    act, pool, padding = activation or relu(), max_pool(2), int(min(input_shape[1:]) < 28)
    return chain(
        unit1=_unit(conv2d(channels[0], 3, padding=padding), act),
        unit2=_unit(conv2d(channels[1], 3, padding=padding), act, pool=pool),
        unit3=_unit(_same(channels[2]), act), unit4=_unit(_same(channels[2]), act, pool=pool),
        unit5=_unit(_same(channels[3]), act), unit6=_unit(_same(channels[3]), act),
        pool=global_avg_pool(), drop=drop(dropout), fc=affine(classes),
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
    act, pool = activation or relu(), max_pool(2)

    def block(width: int) -> Op:
        return residual(chain(first=_unit(_same(width), act), second=_unit(_same(width), act)))

    return chain(
        stem=_unit(_same(channels[0]), act),
        down1=_unit(_same(channels[1]), act, pool=pool), block1=block(channels[1]),
        down2=_unit(_same(channels[2]), act, pool=pool), block2=block(channels[2]),
        pool=global_avg_pool(), drop=drop(dropout), fc=affine(classes),
    )  # fmt: skip
