"""The defaults for colour pictures: what each recipe adds for them, and AlexNet's own data pipeline."""

import re
from collections.abc import Sequence
from typing import Any

from pipelines.data.load import Data
from pipelines.data.names import words
from pipelines.settings.group import CUSTOM

FEW_PHOTOS = 5000
SMALLEST_PHOTO = 16  # below this side, `photonet` would pool too much away
LARGE_PHOTO = 64  # above this side, a large batch would take too much memory
WIDEST_CROPPED = 1.5  # the long side over the short one; square crops of a wider picture would miss too much of it
CENTRED = {"subtract_mean": True, "pixel_scale": 4.0}
PHOTONET = {"epochs": 22, "batch_size": 256, "lr": 0.04, "momentum": 0.85, "weight_decay": 0.04}
SMALL_BATCHES = {"batch_size": 64, "lr": 0.02}
SIGN = re.compile(r"\d+|.|zero|one|two|three|four|five|six|seven|eight|nine", re.IGNORECASE)


def is_colour(data: Data | None) -> bool:
    """Whether the data is made of pictures with three channels."""
    return data is not None and len(data.shape) == 3 and data.shape[0] == 3


def are_signs(classes: Sequence[str]) -> bool:
    """Whether most of the classes are named by a number or a single character."""
    return 2 * sum(bool(SIGN.fullmatch(name)) for name in classes) > len(classes)


def may_mirror(classes: Sequence[str]) -> bool:
    """Whether a mirrored picture keeps its class, as far as the names tell. Signs do not, nor does "turn left"."""
    return not are_signs(classes) and not any({"left", "right"} & {*words(name)} for name in classes)


def for_alexnet(chosen: dict[str, Any], data: Data | None) -> dict[str, Any]:
    """The paper's data pipeline. Its initialisation and rate need ImageNet's size; these learn a small folder too."""
    size = chosen.get("image_size") or 256
    mirror = data is not None and is_colour(data) and may_mirror(data.classes)
    return CENTRED | {
        "image_size": size, "crop": size * 227 // 256, "mirror": mirror, "ten_crop": mirror,
        "color_noise": is_colour(data), "init": "he", "patience": 5,
    }  # fmt: skip


def for_classic(chosen: dict[str, Any], data: Data) -> dict[str, Any]:
    """A network soon learns a few colour pictures by heart. Shifting them by a tenth of their side delays that."""
    if not is_colour(data) or len(data.train) > FEW_PHOTOS or chosen.get("model") == CUSTOM:
        return {}
    return CENTRED | {"shift": (chosen.get("crop") or min(_sides(chosen, data))) // 10}


def for_best(chosen: dict[str, Any], data: Data) -> dict[str, Any]:
    """A wider network, and for photos, crops and mirrors in place of the warps. Coloured signs keep the warps."""
    if not is_colour(data) or chosen.get("model") == CUSTOM:
        return {}
    short, long = sorted(_sides(chosen, data))
    if (chosen.get("crop") or short) < SMALLEST_PHOTO:
        return {}
    network: dict[str, Any] = {}
    if chosen.get("model", "photonet") == "photonet":
        wants_small_batches = len(data.train) <= FEW_PHOTOS or short * long > LARGE_PHOTO**2
        network = {"model": "photonet"} | PHOTONET | (SMALL_BATCHES if wants_small_batches else {})
    mirror = chosen.get("mirror", may_mirror(data.classes))
    if are_signs(data.classes) and not mirror:
        return CENTRED | network
    crop = chosen.get("crop", short * 7 // 8 if network and long <= WIDEST_CROPPED * short else None)
    moves = {"crop": crop, "ten_crop": mirror} if crop else {"shift": short // 10}  # ten crops include mirrored ones
    return CENTRED | network | moves | {"mirror": mirror, "warp": 0.0}


def _sides(chosen: dict[str, Any], data: Data) -> tuple[int, ...]:
    """The height and width after any resizing."""
    return (chosen["image_size"],) * 2 if chosen.get("image_size") else data.shape[1:]
