"""Pixels of any depth or range are brought to one scale."""

import numpy as np
import pytest
from PIL import Image

import fnnet as fn
import pipelines
from pipelines.data import formats
from tests.pipelines.layouts import COLOUR
from tests.pipelines.samples import IMAGES, only_part, picture, pictures, write

SMALL = COLOUR[:, :, :6, :6]
MEANS = np.array([0.49, 0.48, 0.44])[:, None, None]


@pytest.mark.parametrize(
    "stored",
    [
        SMALL / 127.5 - 1,
        SMALL / 255 - 0.5,
        np.int8(SMALL - 128.0),
        np.float32((SMALL / 255 - 0.13) / 0.3),
        (SMALL / 255 - MEANS) / MEANS,
        SMALL * np.uint16(257),
        SMALL / 255**2,
    ],
)
def test_bytes_on_another_scale_come_back(tmp_path, stored):
    np.savez(tmp_path / "a.npz", x_train=stored[:29], x_test=stored[29:])
    assert (np.concatenate([part.images for part in formats.read(tmp_path).parts.values()]) == SMALL).all()


FINE = np.linspace(0, 1, 30 * 36).reshape(30, 6, 6)


@pytest.mark.parametrize(
    "stored",
    [
        (FINE * 4095).round().astype(np.uint16),
        np.float32(FINE * 1.02),
        np.float32(FINE * 256),
        np.float32(FINE * 2 - 1),
    ],
)
def test_deep_pixels_get_one_scale_and_keep_their_levels(tmp_path, stored):
    np.savez(tmp_path / "a.npz", x=stored)
    for path in (tmp_path / "a.npz", write(tmp_path / "folder", pictures("{i:02}.tif", images=stored, format="tiff"))):
        np.testing.assert_allclose(only_part(path).images[:, 0], FINE, atol=2e-4)


def test_a_small_range_is_a_question(tmp_path):
    np.savez(tmp_path / "a.npz", x=(FINE * 16).round())
    with pytest.raises(fn.InputError, match="--pixel-range=0:16"):
        formats.read(tmp_path)
    np.testing.assert_allclose(
        only_part(tmp_path, pixel_range="0:16").images[:, 0], (FINE * 16).round() / 16, atol=1e-6
    )
    for wrong, cause in (("0:8", "far outside"), ("16", "LOW:HIGH"), ("9:1", "LOW:HIGH")):
        with pytest.raises(fn.InputError, match=cause):
            formats.read(tmp_path, pixel_range=wrong)


def test_parts_that_were_standardised_each_by_itself(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=(SMALL[:15] - 99.1) / 30, x_test=(SMALL[15:] - 103.7) / 31)
    assert (np.concatenate([part.images for part in formats.read(tmp_path).parts.values()]) == SMALL).all()


def test_parts_on_unlike_scales_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=IMAGES, x_test=IMAGES / 127.5 - 1)
    with pytest.raises(fn.InputError, match="one scale"):
        formats.read(tmp_path)


def test_a_dark_picture_is_predicted_on_the_scale_of_its_run(tmp_path):
    deep = IMAGES * np.uint16(16)
    run = pipelines.train(
        data=write(tmp_path / "in", pictures("{y}/{i}.png", images=deep)),
        model="mlp",
        epochs=1,
        out=tmp_path / "run",
        report=False,
        quiet=True,
    )
    dark = write(tmp_path / "dark.tar.gz", {"a.png": picture(deep[0] // 8), "README": b""})
    (row,) = pipelines.predict(run.path, dark, save_inputs=tmp_path / "seen")
    (seen,) = (tmp_path / "seen").iterdir()
    np.testing.assert_allclose(np.asarray(Image.open(seen)), IMAGES[0] / 8, atol=1, err_msg=str(row))
