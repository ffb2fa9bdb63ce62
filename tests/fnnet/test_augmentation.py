"""What the random ops do in training."""

import numpy as np
import pytest

import fnnet as fn
from fnnet.training.inference import ten_crops
from tests.helpers import close

KEY = fn.key(0)
PICTURE = np.arange(1.0, 43).reshape(1, 1, 6, 7)


def variants(op):
    return {image.tobytes() for image in op.forward({}, PICTURE.repeat(300, axis=0), key=KEY)[0]}


def test_random_crop_reaches_every_place():
    assert variants(fn.random_crop(5)) == {
        PICTURE[..., i : i + 5, j : j + 5].tobytes() for i in (0, 1) for j in (0, 1, 2)
    }


def test_mirror():
    assert variants(fn.random_mirror()) == {PICTURE.tobytes(), PICTURE[..., ::-1].tobytes()}


def test_shifts_are_whole_pixels_with_zero_fill():
    padded = np.pad(PICTURE[0, 0], 1)
    assert variants(fn.random_shift(1)) == {padded[i : i + 6, j : j + 7].tobytes() for i in range(3) for j in range(3)}


def sources(op, side=31):
    """Where each pixel was read from, relative to the centre: a warp moves an image of coordinates exactly."""
    grid = np.indices((side, side)) - side // 2.0
    return op.forward({}, np.broadcast_to(grid, (200, *grid.shape)), key=KEY)[0]


def test_affine_turns_about_the_centre_within_its_limit():
    read = sources(fn.random_affine(rotation=20, scale=0, shift=0))
    close(read[:, :, 15, 15], np.zeros((200, 2)), 1e-2)
    down, right = read[:, :, 15, 20].T
    close(np.hypot(down, right), np.full(200, 5), 1e-6)
    assert 19 < np.abs(np.degrees(np.arctan2(down, right))).max() <= 20


def test_elastic_has_the_strength_of_blurred_uniform_noise():
    read = sources(fn.elastic(34, 4))
    assert read[:, :, 15, 15].std() == pytest.approx(34 / 3**0.5 / (2 * np.pi**0.5 * 4), rel=0.1)
    assert np.corrcoef(read[:, 0, 15, 15], read[:, 0, 15, 16])[0, 1] > 0.95


def test_share_leaves_the_other_images_alone():
    out = fn.elastic(share=0.25).forward({}, PICTURE.repeat(400, axis=0), key=KEY)[0]
    assert (out == PICTURE).all(axis=(1, 2, 3)).mean() == pytest.approx(0.75, abs=0.06)


def test_colour_noise_follows_the_eigenvalues():
    generator = np.random.default_rng(0)
    images = np.einsum("ab,nbhw->nahw", generator.normal(size=(3, 3)), generator.normal(size=(20, 3, 8, 8)))
    mean, covariance = fn.data.pixel_statistics(fn.Dataset(images, np.zeros(20, int)))
    close(mean, images.mean(axis=(0, 2, 3)))
    close(covariance, np.cov(images.swapaxes(0, 1).reshape(3, -1), bias=True))
    tints = fn.color_noise(covariance).forward({}, np.zeros((20_000, 3, 1, 2)), key=KEY)[0]
    assert (tints[..., 0] == tints[..., 1]).all()
    close(np.cov(tints[:, :, 0, 0].T), 0.01 * np.linalg.matrix_power(covariance, 2), 0.05)


def test_ten_crop_averages_probabilities():
    views = ten_crops(PICTURE, 4)
    assert sorted(view[0, 0, 0, 0] for view in views) == [1, 4, 4, 7, 9, 12, 15, 18, 18, 21]
    model = fn.chain(flat=fn.flatten(), fc=fn.affine(3, init=fn.init.gaussian))
    params, _ = model.init(KEY, (1, 4, 4), np.float64)
    scores = np.exp([fn.apply(model, params, view) for view in views])
    close(np.exp(fn.predict(model, params, PICTURE, ten_crop=4)), (scores / scores.sum(-1, keepdims=True)).mean(0))


def test_affine_shears_columns_by_rows_within_its_limit():
    read = sources(fn.random_affine(rotation=0, scale=0, shear=30, shift=0))
    close(read[:, :, 15, 20], np.tile([0, 5], (200, 1)), 1e-6)
    close(read[:, 0, 20, 15], np.full(200, 5), 1e-6)
    angles = np.degrees(np.arctan(read[:, 1, 20, 15] / 5))
    assert -30 <= angles.min() < -28 and 28 < angles.max() <= 30


def test_affine_shifts_all_pixels_alike_and_each_axis_by_itself():
    read = sources(fn.random_affine(rotation=0, scale=0, shift=3))
    shifts = read[:, :, 15, 15]
    close(read[:, :, 20, 10] - [5, -5], shifts, 1e-6)
    assert np.allclose([shifts.min(axis=0), shifts.max(axis=0)], [[-3], [3]], atol=0.15)
    assert abs(np.corrcoef(shifts.T)[0, 1]) < 0.25
