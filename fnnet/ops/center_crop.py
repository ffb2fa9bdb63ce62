"""Centre crop: keeps the middle of each image."""

from functools import partial

from fnnet.core import Array, LayerError, Op, Pair, Params, Shape, constructor
from fnnet.core.checks import Size, image_shape, pair
from fnnet.ops import crop


def margins(size: Pair, shape: Shape) -> Pair:
    """How many rows and columns a (C, H, W) image has to spare around a crop of this size."""
    _, height, width = image_shape(shape)
    if height < size[0] or width < size[1]:
        raise LayerError(f"expected images of at least {size[0]}×{size[1]}, got {height}×{width}")
    return height - size[0], width - size[1]


def forward(size: Pair, params: Params, x: Array) -> tuple[Array, tuple]:
    """(N, C, H, W) -> (N, C, *size). An odd margin loses more at the bottom or the right."""
    rows, columns = margins(size, x.shape[1:])
    return crop.forward(rows // 2, rows - rows // 2, columns // 2, columns - columns // 2, params, x)


@constructor
def center_crop(size: Size) -> Op:
    """Crops to `size` around the centre."""
    return Op(partial(forward, pair("size", size)), crop.backward)
