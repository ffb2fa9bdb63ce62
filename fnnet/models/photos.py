"""The network that the `best` recipe uses for colour pictures."""

import numpy as np

import fnnet as fn
from fnnet.core import Array, Op, Shape
from fnnet.core.checks import checked
from fnnet.init import gaussian, he
from fnnet.keys import Key
from fnnet.models.small import unit

SIDE = 24  # large pictures are halved for as long as this many pixels remain
NOISE = 0.4  # the random part of the first weights, as a share of He's


def near_identity(key: Key, shape: Shape, fan_in: int, fan_out: int) -> Array:
    """Filters that copy each input channel to the output channel of the same number, plus a little noise.

    A deep network that starts so passes the picture on to its last layers, and learns sooner.
    """
    height, width, inputs, outputs = shape
    copy = np.zeros(shape, np.float32)
    copy[height // 2, width // 2] = np.eye(inputs, outputs)
    return copy + NOISE * he(key, shape, fan_in, fan_out)


@checked
def photonet(
    input_shape: Shape = (3, 28, 28),
    classes: int = 10,
    *,
    channels: tuple[int, int, int, int] = (32, 64, 128, 192),
    dropout: float = 0.0,
    activation: Op | None = None,
) -> Op:
    """Six convolutions with batch norm. It pools early and is wide where the maps are small, which costs least.

    A picture of 28 pixels gives maps of 14, 12, 6 and 3. One of 48 pixels or more first goes through narrow
    convolutions with a stride of 2, so that the last layers still see most of it.
    """
    act, pool, side = activation or fn.relu(), fn.max_pool(2), min(input_shape[1:])

    def conv(width: int, padding: int = 1) -> Op:
        return fn.conv2d(width, 3, padding=padding, init=near_identity, bias=False)

    halvings: dict[str, Op] = {}
    while side >= 2 * SIDE:
        halvings[f"halve{len(halvings) + 1}"] = unit(fn.conv2d(16, 4, stride=2, padding=1, bias=False), act)
        side //= 2
    return fn.chain(
        **halvings,
        unit1=unit(fn.conv2d(channels[0], 3, padding=1, bias=False), act, pool=pool),
        unit2=unit(conv(channels[1], padding=int(side < 28)), act),
        unit3=unit(conv(channels[2]), act, pool=pool), unit4=unit(conv(channels[2]), act),
        unit5=unit(conv(channels[3]), act, pool=pool), unit6=unit(conv(channels[3]), act),
        pool=fn.global_avg_pool(), drop=fn.dropout(dropout), fc=fn.affine(classes, init=gaussian),
    )  # fmt: skip
