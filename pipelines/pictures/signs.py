"""Gathers patches of ink into signs, and signs into lines. All distances are shares of a sign's size."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from fnnet import InputError
from fnnet.core.checks import require
from fnnet.core.shapes import Array, Shape
from pipelines.pictures.ink import EIGHT_WAYS, INKED

MOST_PATCHES = 2000
MOST_ROUNDS = 60  # of joining patches; handwriting needs far fewer


@dataclass(eq=False)
class Patch:
    """Some inked pixels, as rows of (y, x), and the box around them."""

    pixels: Array

    def __post_init__(self) -> None:
        self.low, self.high = self.pixels.min(axis=0), self.pixels.max(axis=0) + 1
        self.height, self.width = (self.high - self.low).tolist()
        self.size, self.area, self.centre = max(self.height, self.width), len(self.pixels), (self.low + self.high) / 2

    def __add__(self, other: "Patch") -> "Patch":
        return Patch(np.concatenate([self.pixels, other.pixels]))

    @cached_property
    def mask(self) -> Array:
        """Which pixels of the box are inked."""
        mask = np.zeros((self.height, self.width), bool)
        mask[tuple((self.pixels - self.low).T)] = True
        return mask

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.pixels)

    @cached_property
    def crossings(self) -> float:
        """How many strokes a level line meets, on average."""
        return float(np.diff(self.mask, axis=1, prepend=False, append=False).sum() / 2 / self.height)

    @cached_property
    def thickness(self) -> float:
        """The width of the widest stroke."""
        return float(2 * ndimage.distance_transform_edt(np.pad(self.mask, 1)).max())

    @cached_property
    def breadth(self) -> float:
        """The width of a straight band whose pixels spread as much. A straight stroke is as broad as it is thick."""
        return float(np.sqrt(12 * abs(np.linalg.eigvalsh(np.cov(self.pixels.T, bias=True))[0]) + 1))

    @property
    def is_bent(self) -> bool:
        """Whether this is more than a straight stroke or a blot."""
        return self.breadth > 1.5 * self.thickness

    def margins(self, shape: Shape) -> Array:
        """The distance from the picture's top, left, bottom and right."""
        return np.concatenate([self.low, shape - self.high])

    def overlap(self, other: "Patch") -> Array:
        """How many rows and how many columns the two boxes share. A gap between them is negative."""
        return np.minimum(self.high, other.high) - np.maximum(self.low, other.low)

    def cut_from(self, ink: Array) -> Array:
        """The box's ink, without that of any neighbour that reaches into it."""
        near = ndimage.maximum_filter(self.mask, 1 + 2 * max(1, self.size // 20))
        return ink[self.low[0] : self.high[0], self.low[1] : self.high[1]] * near


def find_signs(ink: Array) -> list[Patch]:
    """Every sign, in no order. Specks, smudges and the edges of the sheet stay behind."""
    patches = _without_edges(_patches(ink), ink.shape)
    least = 0.01 * usual_sign(patches).area
    patches = [patch for patch in patches if patch.area >= least]
    require(len(patches) <= MOST_PATCHES, f"it has over {MOST_PATCHES:,} patches of ink, which is past the limit")
    require(len(patches) < 200 or usual_sign(patches).size > 3, "found no digit in the picture, only specks")
    signs = _joined(_without_underlines(patches))
    usual = usual_sign(signs)
    if usual.size < max(5, max(ink.shape) / 80 if len(signs) > 1 else max(ink.shape) / 40):
        raise InputError("found no digit in the picture, only specks")
    signs = [sign for sign in signs if sign is usual or _is_like(sign, usual, ink)]
    return [signs[0] + signs[1]] if len(signs) == 2 and _are_one(*signs) else signs


def _are_one(a: Patch, b: Patch) -> bool:
    """Whether the only two patches of a picture have the outline of one sign, and do not stand apart in a row."""
    both = a + b
    distance, columns = a.tree.query(b.pixels)[0].min() / both.height, a.overlap(b)[1] / both.height
    if a.overlap(b)[0] < 0.1 * both.height:
        return bool(distance < 0.1 and both.height < 2.5 * both.width)
    high, low = sorted((a, b), key=lambda patch: -patch.height)
    is_staggered = low.height < 0.7 * both.height and distance < 0.22 and not _stands_beside(low, high)
    return bool(both.width < 1.2 * both.height and (is_staggered or (columns > -0.01 and distance < 0.09)))


def _stands_beside(low: Patch, high: Patch) -> bool:
    """Whether a patch is a small sign next to a higher one. The left stroke of an open 4 is not: it hangs too high."""
    is_level = -0.1 < (low.centre[0] - high.centre[0]) / high.height < 0.5
    is_large = low.height > 0.33 * high.height and low.size > 0.45 * high.height
    return bool(is_level and is_large and low.is_bent and low.overlap(high)[1] < -0.03 * high.height)


def usual_sign(patches: list[Patch]) -> Patch:
    """The patch of middling height, where each counts by its ink."""
    ordered = sorted(patches, key=lambda patch: patch.height)
    total = np.cumsum([patch.area for patch in ordered])
    return ordered[np.searchsorted(total, 0.55 * total[-1])]


def _patches(ink: Array) -> list[Patch]:
    labels, _ = ndimage.label(ink > INKED, EIGHT_WAYS)
    return [Patch(np.column_stack(at)) for at in ndimage.value_indices(labels, ignore_value=0).values()]


def with_faint_signs(ink: Array) -> Array:
    """Darkens pale patches that are about as high as the usual one, and stand in a line with a dark one."""
    dark = _without_edges(_patches(ink), ink.shape)
    usual, out = usual_sign(dark), ink.copy()
    rows = np.array([patch.centre[0] for patch in dark if patch.height > 0.6 * usual.height])
    labels, _ = ndimage.label(ink > INKED / 2.5, EIGHT_WAYS)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        top, bottom = box[0].start, box[0].stop
        if 0.6 < (bottom - top) / usual.height < 1.6 and ((top < rows) & (rows < bottom)).any():
            own = labels[box] == number
            if (strength := np.percentile(ink[box][own], 80)) > 0.8 * INKED and strength < 0.7:
                out[box][own] = (ink[box][own] / strength).clip(0, 1)
    return out


def _without_edges(patches: list[Patch], shape: Shape) -> list[Patch]:
    """An edge of the sheet or of a box runs along the frame, or across the picture. In a tight crop, so do signs."""

    def reaches_far(patch: Patch) -> bool:
        on_frame = int(((patch.pixels == 0) | (patch.pixels == np.subtract(shape, 1))).sum())
        return on_frame > 0.4 * min(shape) or patch.height > 0.9 * shape[0] or patch.width > 0.9 * shape[1]

    def is_ruled(patch: Patch) -> bool:
        spans = patch.height > 0.97 * shape[0] or patch.width > 0.97 * shape[1]
        return spans and min(patch.height, patch.width) < min(patch.thickness + 2, patch.size / 12)

    def is_edge(patch: Patch) -> bool:
        depth = np.minimum(patch.pixels, np.subtract(shape, 1) - patch.pixels).min(axis=1)
        hugs_frame = np.percentile(depth, 75) < 0.08 * min(shape)
        is_around = (patch.overlap(main) > 0.9 * (main.high - main.low)).all() and main.size > 0.3 * patch.size
        if is_ruled(patch) or is_around or (patch.width > 2.5 * patch.height and main.size < 0.75 * max(shape)):
            return True
        is_plain = hugs_frame or not patch.is_bent or patch.crossings > 3
        return bool(is_plain and patch.height > 1.45 * main.height)

    far = {patch for patch in patches if reaches_far(patch)}
    main = max(patches, key=lambda patch: patch.area * (0.02 if patch in far else 1))
    if main in far:
        main = max(far, key=lambda patch: patch.area * (0.1 if is_ruled(patch) else 1))
    return [patch for patch in patches if patch is main or patch not in far or not is_edge(patch)]


def _without_underlines(patches: list[Patch]) -> list[Patch]:
    """A level stroke that runs below two signs belongs to neither."""
    usual = usual_sign(patches).height
    high = [patch for patch in patches if patch.height > 0.6 * usual]

    def is_underline(line: Patch) -> bool:
        above = (p for p in high if line.overlap(p)[1] > 0.7 * p.width and (line.centre - p.centre)[0] / p.height > 0.4)
        return bool(line.width > 4 * line.height and sum(line.overlap(p)[0] > -usual for p in above) > 1)

    return [patch for patch in patches if not is_underline(patch)]


def _joined(patches: list[Patch]) -> list[Patch]:
    """Joins patches that belong to one sign, the nearest first, until no two do."""
    usual = usual_sign(patches).height
    alike = [p for p in patches if 0.7 < p.height / usual < 1.4 and p.thickness < 0.35 * usual]
    are_many = sum(p.crossings > 1.25 for p in alike) > 4 or sum(p.is_bent and p.width < 1.2 * usual for p in alike) > 3
    highest = 1.6 * usual if are_many else np.inf  # among many whole signs, none is two lines high
    for _ in range(MOST_ROUNDS):
        usual, done, joined = usual_sign(patches).height, set[Patch](), list[Patch]()
        reach = np.inf  # a round joins only pairs that are about as near as its first, unless the patches are many
        for distance, a, b in _neighbours(patches, usual):
            if {a, b} & done or (distance > reach and len(patches) < 40):
                continue
            if a.height + b.height - a.overlap(b)[0] < highest and _belong(a, b, distance, usual):
                done |= {a, b}
                joined.append(a + b)
                reach = min(reach, max(0.1 * usual, 1.2 * distance))
        if not joined:
            return patches
        patches = [patch for patch in patches if patch not in done] + joined
    raise InputError("found no digit in the picture, only specks")


def _neighbours(patches: list[Patch], usual: int) -> list[tuple[float, Patch, Patch]]:
    """(distance, the higher patch, the other) for all that are near each other, the nearest first."""
    low, high, size = (np.array([getattr(patch, name) for patch in patches]) for name in ("low", "high", "size"))
    pairs = []
    for index, patch in enumerate(patches):
        gaps = np.maximum(low[:index] - patch.high, patch.low - high[:index]).max(axis=1)
        for other in np.flatnonzero(gaps < 0.6 * np.maximum(size[:index], max(patch.size, usual))):
            a, b = sorted((patch, patches[other]), key=lambda each: -each.height)
            pairs.append((float(a.tree.query(b.pixels[:: 1 + b.area // 100])[0].min()) - 1, a, b))
    return sorted(pairs, key=lambda pair: pair[0])


def _belong(a: Patch, b: Patch, distance: float, usual: int) -> bool:
    """Whether two patches are parts of one sign. `a` is the higher one, and `usual` the height of the usual patch."""
    rows, columns = a.overlap(b).tolist()
    height, width = a.height + b.height - rows, a.width + b.width - columns
    size = max(a.height, usual, min(a.width, 2 * usual))
    if b.area < 0.04 * a.area:  # a speck, or a crumb of a pencil line
        return distance < 0.06 * size
    is_low = b.height < 0.55 * size and not (distance > 0.06 * size and _stands_beside(b, a))
    if is_low or b.width > 2.5 * b.height:  # too low to be a sign: a bar, a foot, a broken end
        return distance < (0.45 if b.area > 0.15 * a.area else 0.2) * size and b.width < 2 * size
    if rows < 0.5 * b.height:  # one above the other
        could_be_halves = height < 2.1 * width and a.crossings + b.crossings < 3.2
        return distance < (0.12 if could_be_halves else 0.07) * height and width < 1.3 * height
    if b.height < 0.8 * height and columns > -0.03 * height and distance < 0.08 * height:  # a piece that broke off
        return width < (1.7 if columns > 0.2 * b.width else 1.25) * height
    if width > 1.15 * height or distance > 0.3 * height:
        return False
    is_open_four = (
        b.centre[1] < a.centre[1]
        and a.high[0] - b.high[0] > 0.22 * height
        and b.width > 0.25 * height
        and a.breadth < 0.2 * a.height + a.thickness / 2
    )
    is_nested = columns > 0.35 * min(a.width, b.width) and distance < 0.14 * columns / min(a.width, b.width) * height
    is_broken = distance < 0.05 * height and (b.height < 0.75 * height or width < 0.7 * height)
    return bool(is_open_four or is_nested or is_broken or (distance < 0.16 * height and _are_brackets(a, b)))


def _are_brackets(a: Patch, b: Patch) -> bool:
    """Whether two patches side by side are single strokes that bulge away from each other, like the halves of a 0."""

    def bulge(patch: Patch) -> float:
        top, _, middle, _, bottom = (part.mean() for part in np.array_split(np.nonzero(patch.mask)[1].repeat(5), 5))
        return float(middle - (top + bottom) / 2) / patch.height

    left, right = sorted((a, b), key=lambda patch: patch.centre[1])
    is_level = abs(left.width - right.width) < 0.35 * a.height
    return max(a.crossings, b.crossings) < 1.35 and is_level and bulge(left) < -0.06 and bulge(right) > 0.06


def _is_like(sign: Patch, usual: Patch, ink: Array) -> bool:
    """Whether a second sign is written like the usual one: about as high and as dark, and not cut off by the frame."""
    strength, usual_strength = (np.percentile(ink[tuple(each.pixels.T)], 80) for each in (sign, usual))
    margins, has_room = sign.margins(ink.shape), usual.margins(ink.shape).min() > 0.05 * usual.size
    is_sliver = sign.width < 0.4 * usual.height and margins[1::2].min() == 0
    is_cut_off = has_room and margins.min() == 0 and (is_sliver or sign.height < 0.75 * usual.height)
    is_high = (sign.height > 0.45 * usual.height or _stands_beside(sign, usual)) and sign.area > 0.04 * usual.area
    is_whole = sign.mask.any(axis=1).mean() > 0.6
    return bool(is_high and is_whole and strength > 0.5 * usual_strength and not is_cut_off)


def in_lines(signs: list[Patch]) -> list[list[Patch]]:
    """The lines from top to bottom, each from left to right. A line may climb or fall as it goes."""
    lines: list[list[Patch]] = []
    for sign in sorted(signs, key=lambda sign: sign.centre[1]):
        shared = [sign.overlap(line[-1])[0] / min(sign.height, line[-1].height) for line in lines]
        if lines and max(shared) > 0.25:
            lines[int(np.argmax(shared))].append(sign)
        else:
            lines.append([sign])
    slopes = [np.divide(*(line[-1].centre - line[0].centre)) for line in lines if line[-1].low[1] > line[0].high[1]]
    slope = np.median(slopes) if slopes else 0
    return sorted(lines, key=lambda line: np.mean([sign.centre[0] - slope * sign.centre[1] for sign in line]))
