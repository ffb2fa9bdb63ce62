"""Run folders: the same bits after any stop, and clear refusals."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import time
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import fnnet as fn
import pipelines
from pipelines.files import locked
from pipelines.runs.description import describe, rebuild
from tests.catalog import ROWS, name
from tests.helpers import COMMAND, CUBE, bits, fnnet

LIGHT = {"model": "lenet5", "batch_size": 64, "epochs": 3, "dropout": 0.2}


def train(**options):
    return pipelines.train(quiet=True, report=False, **options)


def files(folder):
    return {name: (folder / name).read_bytes() for name in ("model.safetensors", "metrics.json")}


def flags(settings):
    return [str(part) for name, value in settings.items() for part in (f"--{name.replace('_', '-')}", value)]


def test_the_command_a_call_and_a_fold_give_the_same_bits(small, tmp_path):
    done = fnnet(
        "train", "--data", small, "--out", tmp_path / "a", "--epochs", 2, "--seed", 3, "--workers", 1, "--no-report"
    )
    assert (done.returncode, done.stderr.count("validation loss")) == (0, 2)
    run = train(data=small, out=tmp_path / "b", epochs=2, seed=3, workers=2)
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert f"test accuracy {run.test_accuracy:.2%}" in done.stdout
    model, optimizer = fn.models.tiny_alexnet(), fn.optim.momentum(0.01, weight_decay=5e-4)
    step = fn.train_step(model, fn.softmax_cross_entropy(), optimizer)
    stream = fn.batches(pipelines.load_data(small).train, 128, seed=3, epochs=2)
    end = reduce(step, stream, fn.initial_state(model, optimizer, (1, 28, 28), seed=3))
    saved = safetensors.numpy.load_file(tmp_path / "a" / "model.safetensors")
    assert bits(saved) == bits(end.params)
    assert (saved["conv2.weight"].shape, saved["fc6.weight"].shape) == ((64, 16, 3, 3), (576, 256))


@pytest.mark.parametrize(
    "settings",
    [
        LIGHT | {"patience": 1, "lr": 1e-9},
        LIGHT
        | {"optimizer": "adamw", "schedule": "one_cycle", "clip": 0.5, "average": 0.9, "freeze": "conv1", "shift": 1},
        LIGHT | {"optimizer": "rmsprop", "schedule": "exponential", "loss": "mse", "activation": "gelu", "shards": 3},
        {"recipe": "best", "epochs": 1, "batch_size": 64, "elastic": 5.0},
        {
            "epochs": 2,
            "lrn": True,
            "pool": "avg",
            "init": "gaussian",
            "image_size": 20,
            "crop": 17,
            "ten_crop": True,
            "mirror": True,
            "color_noise": True,
        },
    ],
    ids=["plateau", "adamw", "rmsprop", "best", "paper"],
)
def test_resuming_after_max_steps_gives_the_same_bits(small, tmp_path, settings):
    train(data=small, out=tmp_path / "whole", **settings)
    run = train(data=small, out=tmp_path / "parts", max_steps=1, **settings)
    assert (run.steps, run.history, run.finished) == (1, (), False)
    while not run.finished:
        run = train(resume=run.path, max_steps=3)
    assert files(run.path) == files(tmp_path / "whole")
    assert len(list(run.path.glob("state-*"))) == 1


def steps_saved(folder):
    return json.loads((folder / "run.json").read_bytes())["steps"] if (folder / "run.json").exists() else -1


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("kills", [1, pytest.param(12, marks=pytest.mark.slow)])
def test_real_kills_at_random_moments(small, tmp_path, kills):
    settings, folder, chance = LIGHT | {"epochs": 60 * kills}, tmp_path / "killed", random.Random(0)
    arguments = ["--data", small, "--out", folder, *flags(settings)]
    for number in (signal.SIGINT, signal.SIGTERM, *[signal.SIGKILL] * 2 * kills):
        before = max(0, steps_saved(folder))
        with subprocess.Popen([*COMMAND, "train", *arguments], stderr=subprocess.PIPE, text=True) as process:
            while steps_saved(folder) <= before and process.poll() is None:
                time.sleep(0.002)
            time.sleep(chance.uniform(0, 0.04))
            process.send_signal(number)
            errors = process.communicate()[1]
        assert process.returncode == (-number if number == signal.SIGKILL else 128 + number), errors
        assert number == signal.SIGKILL or f"saved at step {pipelines.load_run(folder).steps};" in errors
        arguments = ["--resume", folder]
    assert fnnet("train", *arguments, "--no-report").returncode == 0
    assert fnnet("train", "--data", small, "--out", tmp_path / "whole", *flags(settings), "--no-report").returncode == 0
    assert files(folder) == files(tmp_path / "whole")


@pytest.fixture(scope="module")
def finished(small, tmp_path_factory):
    return train(data=small, out=tmp_path_factory.mktemp("runs") / "light", **LIGHT).path


@pytest.fixture
def copy(finished, tmp_path):
    return Path(shutil.copytree(finished, tmp_path / "copy"))


@pytest.mark.parametrize("writes", range(8, 16, 2))
def test_a_full_disk_at_each_write_of_a_checkpoint(small, finished, tmp_path, monkeypatch, writes):
    left = iter(range(writes))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        train(data=small, out=tmp_path, **LIGHT)
    assert files(train(resume=tmp_path).path) == files(finished)


def test_extending_a_run(small, copy, tmp_path):
    longer = train(data=small, out=tmp_path / "longer", **LIGHT | {"epochs": 5})
    assert files(train(resume=copy, epochs=5).path) == files(longer.path)
    ended = train(data=small, out=tmp_path / "cosine", **LIGHT | {"epochs": 1, "schedule": "cosine"})
    with pytest.raises(fn.InputError, match="already run down to zero"):
        train(resume=ended.path, epochs=2)


def test_refusals_leave_the_run_as_it_was(small, mnist, copy):
    before = {path: path.read_bytes() for path in copy.iterdir()}
    other = pipelines.Data(mnist.train[:50], mnist.validation[:50], mnist.test[:50])
    for options, message in [
        ({"out": copy, "data": small}, "holds a run already"),
        ({"out": small.parent, "data": small}, "not empty"),
        ({"resume": copy, "data": other}, "other data"),
        ({"resume": copy, "lr": 0.5}, "--lr 0.5 clashes"),
        ({"resume": copy, "epochs": 2}, "has reached epoch 3"),
        ({"resume": copy / "nothing"}, "no run to resume"),
    ]:
        with pytest.raises(fn.InputError, match=message):
            train(**options)
    with locked(copy):
        assert "another process" in fnnet("train", "--resume", copy).stderr
    assert {path: path.read_bytes() for path in before} == before
    assert train(resume=copy, lr=0.01, shards=2, **LIGHT).finished


@pytest.mark.parametrize("pattern", ["run.json", "state-*", "model.safetensors"])
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]])
def test_damage_is_noticed(copy, pattern, damage):
    path = next(copy.glob(pattern))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(fn.InputError, match=f"{path.name}: the file is damaged"):
        train(resume=copy)


def test_a_newer_format(copy):
    (copy / "run.json").write_text('{"format": 3}')
    with pytest.raises(fn.InputError, match="format 3 is newer"):
        pipelines.load_run(copy)


def test_divergence_keeps_the_last_good_checkpoint(small, tmp_path, command):
    status, _, errors = command("train", "--data", small, "--out", tmp_path, "--lr", 1e9)
    assert status == 1
    assert "--lr" in errors.splitlines()[-1]
    assert all(np.isfinite(leaf).all() for leaf in fn.trees.leaves(pipelines.load_run(tmp_path).params).values())


@pytest.mark.parametrize(("op", "shape"), ROWS, ids=name)
def test_every_op_is_rebuilt_from_its_description(op, shape):
    assert repr(rebuild(json.loads(json.dumps(describe(op))))) == repr(op)


def test_a_users_op_and_optimizer(small, tmp_path):
    def parts(rate=0.01):
        model = fn.chain(flat=fn.flatten(), own=CUBE, fc=fn.affine(10))
        return {"model": model, "optimizer": fn.optim.adam(lambda step: rate / (1 + step))}

    whole = train(data=small, out=tmp_path / "whole", epochs=2, shift=1, **parts())
    part = train(data=small, out=tmp_path / "part", epochs=2, shift=1, max_steps=3, **parts()).path
    with pytest.raises(fn.InputError, match=r"ops of your own \(cube\)"):
        pipelines.load_run(part)
    with pytest.raises(fn.InputError, match="another model"):
        pipelines.load_run(part, fn.models.mlp())
    with pytest.raises(fn.InputError, match="pass the same one"):
        train(resume=part, **parts(0.02))
    assert files(train(resume=part, **parts()).path) == files(whole.path)
    assert bits(pipelines.load_run(part, parts()["model"]).params) == bits(whole.params)


def test_format_1_still_opens(mnist, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("run_format_1"), tmp_path / "old")
    data, run = pipelines.Data(mnist.train[:500], mnist.validation[:100], mnist.test[:100]), pipelines.load_run(folder)
    assert (run.steps, len(run.history), run.settings.optimizer) == (21, 1, "adam")
    assert pipelines.evaluate(run, data)["accuracy"] == pytest.approx(0.6, abs=0.011)
    assert train(resume=folder, data=data).steps == 32


@pytest.mark.parametrize(
    "arguments",
    [
        ["--epochs", 0], ["--lr", "nan"], ["--lr", -1], ["--dropout", 1], ["--batch-size", "many"], ["--seed", -1],
        ["--workers", 0], ["--max-steps", 0], ["--optimizer", "best"], ["--ten-crop"], ["--freeze", "conv9"],
        ["--lrn", "--model", "mlp"], ["--early-stopping", 2, "--recipe", "fast"], ["--crop", 40],
    ],
    ids=lambda arguments: arguments[0],
)  # fmt: skip
def test_bad_flags_give_one_line_and_no_folder(small, tmp_path, command, arguments):
    status, out, errors = command("train", "--data", small, "--out", tmp_path / "run", *arguments)
    assert (status != 0, out, errors.count("\n"), (tmp_path / "run").exists()) == (True, "", 1, False)
    assert arguments[0] in errors


def test_summary(command):
    assert command("summary")[1].splitlines()[-1].split() == ["total", "520,746", "12,494,864"]
