"""Runs that start from trained weights."""

import shutil

import numpy as np
import pytest
from PIL import Image

import fnnet as fn
import pipelines
from pipelines.data import formats
from pipelines.runs import seen, sources, transfer
from pipelines.settings import tuning
from tests.helpers import bits
from tests.pipelines.photos import coloured_folders, photograph
from tests.pipelines.quietly import train


def thirds(digits, labels):
    whole = fn.Dataset(digits.images, labels)
    return pipelines.Data(whole[:120], whole[120:140], whole[140:])


def test_other_classes_get_a_head_that_starts_well(trained, mnist, tmp_path, command):
    digits = mnist.test[:400]
    np.savez(tmp_path / "odd.npz", x=digits.images, y=np.array(["even", "odd"])[digits.labels % 2])
    flags = "--data", tmp_path / "odd.npz", "--max-steps", 1, "--freeze", "conv1,unit2", "--no-report"
    status, _, said = command("train", "--from", trained.path, "--out", tmp_path / "run", *flags)
    assert status == 0
    assert "conv1, unit2, unit3, fc1; new: fc2" in said
    run = train(resume=tmp_path / "run", max_steps=2)
    assert (run.classes, run.start.new, run.test_accuracy > 0.9) == (("even", "odd"), ("fc2",), True)
    assert bits(run.params["unit2"]) == bits(trained.params["unit2"])  # its running statistics too
    assert bits(run.params["unit3"]) != bits(trained.params["unit3"])
    assert repr(run.model.children["normalize"]) == repr(trained.model.children["normalize"])


def test_the_head_is_kept_only_for_the_same_classes(trained, mnist):
    data = thirds(mnist.test[:200], mnist.test.labels[:200])
    same = transfer.start(data, {}, {}, trained, None).run
    assert (same.start.new, bits(same.params)) == ((), bits(trained.params))
    whole = transfer.start(data, {"model": "custom"}, {"model": trained.model}, trained, None).run
    assert repr(whole.model) == repr(trained.model)  # it has the run's normalising already
    renamed = pipelines.Data(*data.parts.values(), classes=tuple("abcdefghij"))
    assert transfer.start(renamed, {}, {}, trained, None).run.start.new == ("fc2",)


def test_the_same_numbers_for_other_things_get_a_new_head(trained, mnist):
    data = thirds(mnist.test[:200], 9 - mnist.test.labels[:200])
    run = transfer.start(data, {}, {}, trained, None).run
    assert run.start.new == ("fc2",)
    assert pipelines.evaluate(run, data)["accuracy"] > 0.9


def test_colour_is_kept_and_pictures_are_recognised_in_any_shape(tmp_path):
    coloured_folders(tmp_path / "colour", 4, (12, 13))
    for path in (tmp_path / "colour").glob("*/*"):
        (folder := tmp_path / "grey" / path.parent.name).mkdir(parents=True, exist_ok=True)
        Image.open(path).convert("L").save(folder / f"{path.stem}.png")
    model = fn.chain(conv=fn.conv2d(2, 3), pool=fn.global_avg_pool(), fc=fn.affine(3))
    first = train(model=model, data=tmp_path / "grey", out=tmp_path / "a", subtract_mean=True, max_steps=1)
    count = len(sources.data_of(first).train)
    for name, size, shape in (("grey", None, (1, 12, 12)), ("grey", 8, (1, 8, 8)), ("colour", None, (3, 12, 12))):
        chosen = {"split_seed": 1} | ({"image_size": size} if size else {})
        run = transfer.start(tmp_path / name, chosen, {}, first, None).run
        data = sources.data_of(run)
        assert (run.input_shape, run.start.new) == (shape, ())
        assert np.mean(run.model["normalize"].settings["mean"]) == first.model["normalize"].settings["mean"]
        before = seen.among(formats.read(tmp_path / "grey").parts["all"].images, [first.seen])
        now = seen.among(formats.read(tmp_path / name, shape=data.shape).parts["all"].images, [run.seen])
        assert now[before].sum() == count


def test_images_that_the_first_run_trained_on_are_not_scored(trained, mnist, tmp_path):
    old, new = mnist.train[:30], mnist.test[:50]
    mixed = fn.Dataset(np.r_[old.images, new.images], np.r_[old.labels, new.labels])
    data = pipelines.Data(mnist.test[100:132], mnist.train[100:120], mixed)
    run = train(start=trained.path / "model.safetensors", data=data, out=tmp_path / "a", epochs=1)
    assert run.history[-1].validation_loss is None
    assert pipelines.evaluate(train(resume=run.path, data=data), data)["left_out"] == 30
    with pytest.raises(fn.InputError, match="has trained on them all"):
        train(start=trained, data=data, out=tmp_path / "b", early_stopping=2)


def test_photos_reach_training_as_they_reach_predict(trained, mnist, tmp_path):
    photos, first = tmp_path / "photos", shutil.copytree(trained.path, tmp_path / "first")
    for number in range(6):
        (folder := photos / str(mnist.test.labels[number])).mkdir(parents=True, exist_ok=True)
        photograph(mnist.test.images[number, 0], "paper", np.random.default_rng(number), folder / str(number))
    Image.new("L", (90, 90), 255).save(folder / "blank.png")
    train(start=first, data=photos, out=tmp_path / "run", max_steps=1)
    shutil.rmtree(first)
    run = train(resume=tmp_path / "run", max_steps=1)
    pipelines.predict(trained, photos, save_inputs=tmp_path / "inputs")
    data = sources.data_of(run)
    shown = {np.asarray(Image.open(path)).tobytes() for path in (tmp_path / "inputs").iterdir()}
    assert {image.tobytes() for part in data.parts.values() for image in part.images} == shown
    assert (run.glyph_style, "blank.png" in str(data)) == (trained.glyph_style, True)


def test_photos_of_other_things_are_not_made_into_signs(trained, mnist, tmp_path):
    for number in range(6):
        (folder := tmp_path / ("cat", "dog")[number % 2]).mkdir(exist_ok=True)
        picture = Image.fromarray(np.pad(mnist.test.images[number, 0], 2) * (number < 4))
        picture.save(folder / f"{number}.png")
    job = transfer.start(tmp_path, {}, {}, trained, None)
    assert (job.run.start.is_prepared, sum(map(len, job.data.parts.values()))) == (False, 6)


def test_a_model_of_your_own_gets_a_new_head_or_lends_its_layers(mnist, tmp_path):
    digits, body = mnist.test[:200], {"conv": fn.conv2d(4, 7, stride=7), "norm": fn.batch_norm()}
    model = fn.chain(**body, flat=fn.flatten(), fc=fn.affine(10))
    options = {"data": thirds(digits, digits.labels), "max_steps": 1}
    train(model=model, out=tmp_path / "a", shift=1, subtract_mean=True, freeze="norm", **options)
    first = train(resume=tmp_path / "a", model=model, **options)
    assert not first.params["norm"]["running_mean"].any()
    run = train(start=first.path, data=thirds(digits, digits.labels % 3), out=tmp_path / "b", max_steps=1)
    assert (list(run.model.children), run.output_shape) == (["normalize", *model.children], (3,))
    assert run.params["norm"]["running_mean"].any()

    pipelines.save_params(first.params, tmp_path / "w.safetensors")
    model, data = fn.chain(**body, up=fn.conv_transpose2d(1, 7, stride=7)), thirds(digits, digits.images)
    run = train(start=tmp_path / "w.safetensors", model=model, loss="mse", data=data, out=tmp_path / "c", max_steps=1)
    assert (run.start.kept, run.start.new) == (("conv", "norm"), ("up",))
    for wrong, message in (({"start": first, "model": "lenet5"}, "no layer has"), ({"start": "resnet"}, "timm/")):
        with pytest.raises(fn.InputError, match=message):
            train(out=tmp_path / "d", **options | wrong)


def test_first_filters_for_colour_fit_grey_images(mnist):
    model, digits = fn.chain(conv=fn.conv2d(10, 28), flat=fn.flatten()), mnist.test[:200]
    params, _ = model.init(fn.key(0), (3, 28, 28))
    run = transfer.start(thirds(digits, digits.labels), {"model": "custom"}, {"model": model}, params, None).run
    colour = fn.predict(model, params, digits.images.repeat(3, axis=1))
    np.testing.assert_allclose(fn.predict(model, run.params, digits.images), colour, atol=1e-4)


@pytest.mark.parametrize(("side", "chosen", "size"), [(32, {}, 128), (256, {}, 224), (32, {"image_size": 64}, 64)])
def test_a_published_network_gets_pictures_of_a_size_that_suits_them(side, chosen, size):
    data = pipelines.Data(*[fn.Dataset(np.zeros((2, 3, side, side), np.uint8), [0, 1])] * 3)
    defaults = tuning.after_published("resnet18", 224, chosen, data)
    assert (defaults["image_size"], defaults["mirror"]) == (size, False)  # its classes are digits


@pytest.mark.slow
@pytest.mark.parametrize("name", pipelines.PUBLISHED)
def test_a_published_network_learns_a_few_pictures(name, tmp_path):
    try:
        pipelines.pretrained(name)
    except fn.InputError as error:
        pytest.skip(str(error))
    coloured_folders(tmp_path / "photos", 12, (32, 33))
    whole = train(start=name, data=tmp_path / "photos", out=tmp_path / "a", epochs=3)
    assert (whole.start.new, whole.test_accuracy) == (("fc",), 1.0)
    train(start=name, data=tmp_path / "photos", out=tmp_path / "b", epochs=3, max_steps=1)
    assert bits(train(resume=tmp_path / "b").params) == bits(whole.params)


@pytest.mark.parametrize("named", [{}, {"loss": fn.softmax_cross_entropy()}], ids=["by default", "when asked"])
def test_a_regression_is_taken_on_to_classes(mnist, tmp_path, named):
    digits, model = mnist.test[:200], fn.chain(flat=fn.flatten(), hidden=fn.affine(20), act=fn.relu(), fc=fn.affine(1))
    ink = thirds(digits, fn.data.to_float(digits.images).mean(axis=(2, 3)))
    first = train(model=model, loss=fn.mean_squared_error(), data=ink, max_steps=2, out=tmp_path / "ink")
    run = train(start=first, data=thirds(digits, digits.labels), max_steps=1, out=tmp_path / "digits", **named)
    assert (len(run.classes), run.loss.kind, run.start.new) == (10, "softmax_cross_entropy", ("fc",))
