"""Tells signs that touch from a single wide sign, so that they are reported and not read as one."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from fnnet.core.shapes import Array
from pipelines.pictures.ink import INKED
from pipelines.pictures.signs import Patch

CUTS = (0.3, 0.4, 0.5, 0.6, 0.7)  # where two signs may meet, as shares of their width


def is_several(ink: Array, confidence: Callable[[list[Array]], Array], are_digits: bool) -> bool:
    """Signs that touch are wide, and a level line crosses many strokes. Letters such as W are like that too.

    A 6 with a wide loop can look so as well. In doubt the network decides: is it surer of the whole, or of two parts?
    """
    aspect, reach = ink.shape[1] / len(ink), 1 + len(ink) // 50
    without_grain = ndimage.maximum_filter(np.pad(ink > INKED, reach), (1, 2 * reach + 1))
    crossings = Patch(np.argwhere(without_grain)).crossings
    if crossings > 5 or (aspect > 1.3 and aspect * crossings > (4.8 if are_digits else 8)):
        return True
    if aspect < 0.9 or crossings < (1.8 if are_digits else 2.5):
        return False
    pairs = [np.split(ink, [round(cut * ink.shape[1])], axis=1) for cut in CUTS]
    pairs = [pair for pair in pairs if all((part > INKED).any(axis=1).mean() > 0.7 for part in pair)]
    if not pairs:
        return False
    parts = [Patch(np.argwhere(part > INKED)).cut_from(part) for pair in pairs for part in pair]
    of_whole, *of_parts = confidence([ink, *parts])
    margin = 1.0 if are_digits and aspect > 1.1 and crossings > 2.4 else 0.85
    return bool(of_whole < margin * np.reshape(of_parts, (-1, 2)).min(axis=1).max())
