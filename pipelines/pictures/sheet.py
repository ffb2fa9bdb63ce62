"""Finds a sheet of paper that lies on a table, or a board that hangs on a wall, and cuts it out upright."""

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial import ConvexHull

from fnnet.core.shapes import Array
from pipelines.pictures.ink import reduced

TRIM = 0.03  # this share of the sheet's width is cut off each side, with its edge and the edge's shadow


def find_sheet(grey: Image.Image) -> Array | None:
    """The (x, y) of the sheet's upper left, lower left, lower right and upper right corner, if there is a sheet."""
    small = reduced(grey, 240)
    if min(small.size) < 48:
        return None
    values = ndimage.uniform_filter(np.asarray(small, np.float32), 2)
    for is_paper, light in ((True, values), (False, 255 - values)):
        if np.ptp(light) > 25 and (corners := _corners(light, is_paper)) is not None:
            return corners * np.divide(grey.size, small.size)
    return None


def cut_out(grey: Image.Image, corners: Array) -> Image.Image:
    """The part of the picture between the corners, as if seen from straight above."""
    height, width = _sides(corners).round().astype(int).tolist()
    inside = corners.clip(0, grey.size).ravel().tolist()
    return grey.transform((width, height), Image.Transform.QUAD, inside, Image.Resampling.BICUBIC)


def between(corners: Array, across: float, down: float) -> Array:
    """The (x, y) of the point that lies these shares of the way across and down the sheet."""
    return np.array([(1 - across) * (1 - down), (1 - across) * down, across * down, across * (1 - down)]) @ corners


def _sides(corners: Array) -> Array:
    """The height and the width."""
    return np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1).reshape(2, 2).mean(axis=0)[::-1]


def _area(corners: Array) -> Array:
    """The shoelace formula, for polygons of shape (..., corners, 2)."""
    x, y = corners[..., 0], corners[..., 1]
    return np.asarray(np.abs((x * np.roll(y, 1, -1) - y * np.roll(x, 1, -1)).sum(-1)) / 2)


def _threshold(values: Array) -> float:
    """The level halfway between the mean of the pixels above it and the mean of those below."""
    level = (values.min() + values.max()) / 2
    for _ in range(6):
        level = (values[values >= level].mean() + values[values <= level].mean()) / 2
    return float(level)


def _corners(values: Array, is_paper: bool) -> Array | None:
    """A sheet is a light patch with four corners and a sharp edge, on a dark ground, with at most thin marks on it."""
    is_dark = values < _threshold(values)
    labels, _ = ndimage.label(~is_dark)
    paper = labels == 1 + np.bincount(labels.ravel())[1:].argmax()
    sheet = ndimage.binary_opening(ndimage.binary_fill_holes(paper), np.ones((3, 3)))
    if not 400 < sheet.sum() < 0.97 * sheet.size or is_dark[~sheet].mean() < 0.75:
        return None
    inside, outside = np.median(values[paper]), np.median(values[~sheet])
    depth = ndimage.distance_transform_edt(np.pad(sheet, 1))[1:-1, 1:-1]
    rim, edge = depth == 1, sheet & ndimage.binary_dilation(~sheet)
    is_sharp = np.median(ndimage.morphological_gradient(values, 5)[edge]) > max(25, 0.55 * (inside - outside))
    could_be_shade = edge.sum() < 0.55 * rim.sum() and (outside > 0.35 * inside or not is_paper)
    hull, area = ConvexHull(np.argwhere(rim)[:, ::-1] + 0.5), sheet.sum() - rim.sum() / 2
    corners = _four_corners(hull)
    if not is_sharp or could_be_shade or not 0.9 < _area(corners) / area < 1.08:
        return None
    sides, marks = _sides(corners), (depth > max(3, 0.3 * depth.max())) & (values < 0.8 * inside)
    is_bold_one = sides.max() > 1.7 * sides.min() and marks.sum() < 8
    stroke, free = (ndimage.distance_transform_edt(mask).max() for mask in (sheet & is_dark, paper))
    is_bold_ring = 2.5 * stroke > free
    is_exact = min(area, _area(corners)) > 0.92 * hull.volume  # a bold sign has dents, or round sides
    is_one_of_many = not is_exact and np.count_nonzero(~is_dark & ~sheet) > 0.2 * sheet.sum()
    is_small = sheet.mean() < (0.04 if is_exact and marks.sum() >= 8 else 0.3)
    is_no_board = not is_paper and (is_small or sides.max() > 2.2 * sides.min())
    if is_bold_one or is_bold_ring or is_one_of_many or is_no_board:
        return None
    down, across = (1.5 + TRIM * sides.min()) / sides
    trimmed = ((across, down), (across, 1 - down), (1 - across, 1 - down), (1 - across, down))
    return np.array([between(corners, *shares) for shares in trimmed])


def _four_corners(hull: ConvexHull) -> Array:
    """Drops the corner of the convex hull that adds least to its area, until four are left."""
    corners = hull.points[hull.vertices][::-1]
    while len(corners) > 4:
        triangles = np.stack([np.roll(corners, step, axis=0) for step in (-1, 0, 1)], axis=1)
        corners = np.delete(corners, _area(triangles).argmin(), axis=0)
    steps = np.roll(corners, -1, axis=0) - corners
    return np.roll(corners, -(steps[:, 1] / np.linalg.norm(steps, axis=1)).argmax(), axis=0)
