"""The `best` recipe on colour pictures, and its network."""

import numpy as np
import pytest

import fnnet as fn
import pipelines
from fnnet.models.photos import near_identity
from pipelines.settings.recipes import settings_for
from tests.helpers import bits
from tests.pipelines.quietly import train

PETS = ("cat", "dog")


def best(shape=(3, 32, 32), classes=PETS, count=10, **chosen):
    part = fn.Dataset(np.zeros((count, *shape), np.uint8), np.arange(count) % len(classes))
    return settings_for({"recipe": "best"} | chosen, pipelines.Data(part, part[:4], part[:4], classes=classes))


def stripes(count, seed):
    """Noisy pictures with stripes that lie or stand."""
    generator, labels = np.random.default_rng(seed), np.arange(count) % 2
    lines = generator.integers(0, 200, (count, 3, 16, 1)).repeat(16, axis=3)
    images = np.where(labels[:, None, None, None], lines.swapaxes(2, 3), lines)
    return fn.Dataset((images + generator.integers(0, 50, images.shape)).astype(np.uint8), labels)


def test_photos_are_cropped_and_mirrored_but_not_warped():
    got = best(count=6000)
    assert (got.model, got.crop, got.mirror, got.ten_crop, got.batch_size) == ("photonet", 28, True, True, 256)
    assert got.warp == got.strokes == got.shift == 0


@pytest.mark.parametrize("shape", [(1, 32, 32), (3, 12, 12)])
def test_grey_and_tiny_pictures_are_not_taken_for_photos(shape):
    assert (best(shape).model, best(shape).mirror, best(shape).warp) == ("deepnet", False, 1.2)


@pytest.mark.parametrize(
    "classes", ["0123456789", "bdpq", ("10", "20"), ("A", "B", "space"), ("One", "Two"), ("turn_left", "stop")]
)
def test_signs_and_directions_are_never_mirrored(classes):
    got = best(classes=tuple(classes))
    assert (got.model, got.mirror, got.ten_crop) == ("photonet", False, False)
    assert not best(classes=tuple(classes), model="alexnet").mirror


def test_the_crop_follows_the_size():
    assert (best((3, 192, 256)).crop, best(image_size=128).crop) == (168, 112)
    assert (best((3, 32, 128)).crop, best((3, 32, 128)).shift) == (None, 3)
    assert best().batch_size == best(count=6000, image_size=128).batch_size == 64


def test_flags_override_and_the_rest_follows():
    chosen = {"crop": 30, "ten_crop": False, "warp": 1.0, "epochs": 2, "batch_size": 7, "lr": 0.5, "pixel_scale": 1.0}
    assert chosen.items() <= best(**chosen).by_name().items()
    assert (best(mirror=False).ten_crop, best(crop=None).ten_crop) == (False, False)
    assert best(classes=("0", "1"), mirror=True) == best()
    assert best(optimizer="adam").lr == 0.001
    assert (best(model="resnet").mirror, best(model="resnet").shift, best(model="resnet").crop) == (True, 3, None)
    assert (best(model="custom").crop, best(model="custom").subtract_mean) == (None, False)


@pytest.mark.parametrize("side", [28, 47, 48, 112, 224])
def test_photonet_ends_on_small_maps_whatever_the_size(side):
    model = fn.models.photonet((3, side, side), 100)
    params, shape = model.init(fn.key(0), (3, side, side))
    maps = fn.activations(model, params, np.zeros((1, 3, side, side), np.float32))["unit6.act"]
    assert shape == (100,)
    assert 3 <= maps.shape[2] <= 5


def test_filters_that_start_near_the_identity_pass_their_input_on():
    conv = fn.conv2d(12, 3, padding=1, init=near_identity)
    x = np.random.default_rng(0).standard_normal((4, 8, 9, 9), np.float32)
    out = fn.apply(conv, conv.init(fn.key(0), x.shape[1:])[0], x)
    assert np.corrcoef(out[:, :8].ravel(), x.ravel())[0, 1] > 0.8
    assert out[:, 8:].std() > 0.1


def on_stripes(count, **chosen):
    parts = stripes(count, 0), stripes(4, 1), stripes(20, 2)
    return train(data=pipelines.Data(*parts, classes=("lying", "standing")), recipe="best", batch_size=16, **chosen)


@pytest.mark.slow
def test_best_learns_colour_pictures(tmp_path):
    assert on_stripes(60, epochs=6, out=tmp_path).test_accuracy > 0.9


def test_a_run_on_photos_resumes_to_the_same_bits(tmp_path):
    whole = on_stripes(20, epochs=1, out=tmp_path / "whole")
    on_stripes(20, epochs=1, out=tmp_path / "parts", max_steps=1)
    assert bits(on_stripes(20, resume=tmp_path / "parts").params) == bits(whole.params)
