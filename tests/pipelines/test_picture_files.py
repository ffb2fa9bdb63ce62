"""Picture files are decoded to the pixels that they show."""

import io

import numpy as np
import pytest
from PIL import Image

import fnnet as fn
from pipelines.data import formats
from tests.pipelines.layouts import COLOUR
from tests.pipelines.samples import IMAGES, only_part, picture, pictures, write


def test_ids_and_prepare(tmp_path):
    part = formats.read(write(tmp_path, pictures("{i}.png", [10, 2])), prepare=lambda p: np.asarray(p)[None, :2]).parts[
        "all"
    ]
    assert part.ids.tolist() == ["10.png", "2.png"] and (part.images[:, 0] == IMAGES[[10, 2], :2]).all()


def test_heic(tmp_path):
    pytest.importorskip("pillow_heif").register_heif_opener()
    files = {f"{n}/a.HEIC": picture(np.full((16, 16, 3), 100 * n, np.uint8), "heif") for n in range(3)}
    part = only_part(write(tmp_path, files))
    np.testing.assert_allclose(part.images.mean(axis=(1, 2, 3)), [0, 100, 200], atol=3)


def test_white_drawings_on_a_clear_canvas_are_not_lost(tmp_path):
    white = np.stack([*np.full((3, *IMAGES.shape), 255, np.uint8), IMAGES], axis=-1)
    part = formats.read(write(tmp_path, pictures("{i:02}.png", images=white))).parts["all"]
    assert (part.images == IMAGES[:, None]).all()


def test_a_turned_photo_with_a_bad_exif_tag(tmp_path):
    tags = b"\x12\x01\3\0\1\0\0\0\6\0\0\0" + b"\x1a\x01\2\0\3\0\0\0" + b"72\0\0"  # turned; XResolution as text
    stored = np.repeat(np.uint8([0, 255]), 64).reshape(8, 16)
    content = picture(stored, "jpeg", exif=b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4), quality=100)
    part = only_part(write(tmp_path, {"a.jpg": content, "b.jpg": content}))
    np.testing.assert_allclose(part.images[:, 0], [np.rot90(stored, -1)] * 2, atol=2)


def test_jpegs_are_decoded_as_pillow_does_it(tmp_path):
    """One picture in colour, which the sample misses, makes the whole set colour."""
    files = {
        f"{n:03}.jpg": picture(COLOUR[n % 30, 0], "jpeg", optimize=n % 2, progressive=n % 7 == 0) for n in range(120)
    }
    files |= {f"001{end}.jpg": picture(COLOUR[n].T, "jpeg") for n, end in enumerate("ab")}
    del files["001.jpg"]
    expected = [
        np.asarray(Image.open(io.BytesIO(files[name])).convert("RGB")).transpose(2, 0, 1) for name in sorted(files)
    ]
    np.testing.assert_array_equal(only_part(write(tmp_path, files)).images, expected)
    with pytest.raises(fn.InputError, match=r"118\.jpg: .*truncated"):
        formats.read(write(tmp_path, {"118.jpg": files["118.jpg"][:-200]}))
