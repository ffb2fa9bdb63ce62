"""Settings: defaults that learn any data set, and no setting without an effect."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import fnnet as fn
import pipelines
from pipelines.settings.network import MODELS
from pipelines.settings.rates import SCHEDULES
from pipelines.settings.recipes import settings_for
from pipelines.settings.update import OPTIMIZERS
from tests.helpers import bits
from tests.pipelines.quietly import train


def some(mnist, count):
    return pipelines.Data(mnist.train[:count], mnist.validation[:60], mnist.test[:500])


def test_a_setting_is_known_by_its_name_alone():
    settings = pipelines.Settings(epochs=3, lr=np.float32(0.5), split="digits")
    assert (settings.epochs, settings.course.epochs, settings.lr, settings.model) == (3, 3, 0.5, "tiny_alexnet")
    assert pipelines.Settings(**settings.by_name()) == pickle.loads(pickle.dumps(settings)) == settings
    assert replace(settings, epochs=4).by_name() == settings.by_name() | {"epochs": 4}
    with pytest.raises(fn.InputError, match="no setting named epoch"):
        pipelines.Settings(epoch=3)


def test_classic_on_mnist_is_the_specification(mnist):
    assert settings_for({}, mnist) == pipelines.Settings(lr=0.01)


@pytest.mark.parametrize("count", [10, 300, 5000])
def test_lengths_are_counted_in_steps(mnist, count):
    data, steps = some(mnist, count), -(-count // 128)
    assert 1000 <= settings_for({}, data).epochs * steps < 1000 + steps
    assert 400 <= settings_for({}, data).patience * steps < 400 + steps
    chosen = settings_for({"epochs": 3, "patience": 1}, data)
    assert (chosen.epochs, chosen.patience) == (3, 1)


def test_a_few_colour_pictures_are_centred_and_shifted(mnist):
    data = pipelines.Data(*[fn.Dataset(mnist.test.images[:9].repeat(3, axis=1), np.arange(9))] * 3)
    assert (settings_for({}, data).shift, settings_for({}, data).subtract_mean) == (2, True)
    assert settings_for({"shift": 0}, data).shift == settings_for({"model": "custom"}, data).shift == 0


@pytest.mark.slow
def test_the_defaults_learn_a_few_digits(mnist, tmp_path):
    assert train(data=some(mnist, 280), out=tmp_path).test_accuracy > 0.85


@pytest.mark.parametrize("name", MODELS)
def test_each_model_takes_its_smallest_images_and_no_smaller(name):
    make, side, _ = MODELS[name]
    assert fn.summarize(make((1, side, side), 3), (1, side, side))[-1].shape == (3,)
    with pytest.raises(fn.InputError):
        fn.summarize(make((1, side - 1, side - 1), 3), (1, side - 1, side - 1))


@pytest.mark.parametrize(
    "chosen", [*({"optimizer": name} for name in OPTIMIZERS), *({"schedule": name} for name in SCHEDULES)], ids=str
)
def test_each_setting_is_applied_or_refused(chosen):
    """The rate of the plateau rule is cut by `fit`, so its patience stands for that."""
    params = fn.freeze(a={"weight": np.array([[1.0, 2], [3, -4]])}, b={"weight": np.eye(2), "bias": np.ones(2)})

    def effect(settings):
        optimizer = settings.update.build(lambda lr: settings.rates.build(lr, epochs=4, steps_per_epoch=1), params)
        now = params, optimizer.init(params)
        for _ in range(3):
            now = optimizer.step(*now, fn.trees.map_leaves(np.cos, now[0]))
        return bits(now[0]), settings.rates.plateau

    plain = effect(settings_for(chosen))
    for name, value in {"momentum": 0.5, "warmup": 0.5, "decay_epochs": 1, "patience": 1, "lr": 0.3}.items():
        if effect(settings_for(chosen).changed(**{name: value})) == plain:
            with pytest.raises(fn.InputError, match="does not apply"):
                settings_for(chosen | {name: value})
        else:
            assert getattr(settings_for(chosen | {name: value}), name) == value


def test_a_recipes_unused_setting_is_dropped():
    assert settings_for({"recipe": "fast", "loss": "mse"}).label_smoothing == 0


def test_loaded_data_is_not_split_again(mnist, tmp_path):
    with pytest.raises(fn.InputError, match="split_seed= does not apply"):
        train(data=mnist, out=tmp_path, split_seed=1)


def test_tiny_images_get_a_model_that_fits(mnist, tmp_path):
    data = pipelines.Data(
        *(fn.Dataset(p.images[:256, :, 2:26:3, 2:26:3], p.labels[:256]) for p in mnist.parts.values())
    )
    run = train(data=data, out=tmp_path / "a", epochs=6, lr=0.05)
    assert (run.settings.model, run.test_accuracy > 0.5) == ("mlp", True)
    with pytest.raises(fn.InputError, match="image_size= enlarges"):
        train(data=data, out=tmp_path / "b", model="tiny_alexnet")
    assert train(data=data, out=tmp_path / "b", model="tiny_alexnet", image_size=11, max_steps=1).steps == 1


def test_a_run_that_ends_near_chance_says_so(small, tmp_path, command):
    arguments = "train", "--data", small, "--model", "mlp", "--epochs", 3, "--no-report", "--out"
    assert "near chance" in command(*arguments, tmp_path / "a", "--lr", 1e-9)[2]
    assert "near chance" not in command(*arguments, tmp_path / "b", "--lr", 0.05)[2]
