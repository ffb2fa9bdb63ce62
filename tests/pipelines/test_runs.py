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
from pipelines import files as file_tools
from pipelines.files import locked
from pipelines.runs import folder as run_folder
from pipelines.runs.description import describe, rebuild
from tests.catalog import ROWS, name
from tests.helpers import COMMAND, CUBE, _cube, _cube_backward, _cube_init, bits, fnnet
from tests.pipelines.quietly import train

LIGHT = {"model": "lenet5", "batch_size": 64, "epochs": 3, "dropout": 0.2}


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
        LIGHT | {"patience": 1, "lr": 1e-9, "early_stopping": 2},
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
        ({"resume": copy, "lr": 0.5}, "lr=0.5 clashes"),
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


def test_divergence_keeps_the_last_good_checkpoint_and_its_advice_works(small, tmp_path, command):
    arguments = "train", "--data", small, "--model", "mlp", "--epochs", 3, "--no-report", "--out"
    status, _, errors = command(*arguments, tmp_path / "a", "--lr", 1e9)
    assert (status, "another --out" in errors) == (1, True)
    assert all(np.isfinite(leaf).all() for leaf in fn.trees.leaves(pipelines.load_run(tmp_path / "a").params).values())
    assert command(*arguments, tmp_path / "b", "--lr", errors.split("--lr ")[1].split()[0])[0] == 0


def test_early_stopping_keeps_the_best_weights(small, tmp_path):
    settings = {"data": small, "model": "mlp", "lr": 0.2, "schedule": "constant"}
    run = pipelines.load_run(train(out=tmp_path / "a", early_stopping=2, **settings).path)
    best = min(run.history, key=lambda row: row.validation_error).epoch
    assert len(run.history) == best + 2
    shorter = train(out=tmp_path / "b", epochs=best, **settings)
    assert (bits(run.params), run.test_accuracy) == (bits(shorter.params), shorter.test_accuracy)
    assert files(run.path)["model.safetensors"] == files(shorter.path)["model.safetensors"]


@pytest.mark.parametrize("moment", ["state-", "model.safetensors"])
def test_a_run_is_read_whole_while_it_trains(copy, monkeypatch, moment):
    def read_after_more_training(path):
        if path.name.startswith(moment):
            monkeypatch.undo()
            train(resume=copy, epochs=5)
        return path.read_bytes()

    monkeypatch.setattr(run_folder, "read", read_after_more_training)
    assert len(pipelines.load_run(copy).history) in (3, 5)


def test_a_file_that_a_reader_holds_is_replaced_a_moment_later(tmp_path, monkeypatch):
    """As on Windows."""
    refusals, rename = [PermissionError()] * 2, Path.replace

    def replace_unless_held(*paths):
        if refusals:
            raise refusals.pop()
        rename(*paths)

    monkeypatch.setattr(Path, "replace", replace_unless_held)
    monkeypatch.setattr(file_tools, "ATTEMPTS", 3)
    file_tools.write_atomically(tmp_path / "file", b"new")
    assert (tmp_path / "file").read_bytes() == b"new"


def test_training_goes_on_when_nobody_reads_its_output(small, tmp_path):
    (tmp_path / ".DS_Store").touch()
    arguments = ["train", "--data", small, "--out", tmp_path, "--no-report", *flags(LIGHT)]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert (process.returncode, pipelines.load_run(tmp_path).finished) == (0, True)


@pytest.mark.parametrize(("op", "shape"), ROWS, ids=name)
def test_every_op_is_rebuilt_from_its_description(op, shape):
    assert repr(rebuild(json.loads(json.dumps(describe(op))))) == repr(op)


def test_a_users_op_and_optimizer(small, tmp_path):
    def parts(rate=0.01, own=CUBE):
        model = fn.chain(flat=fn.flatten(), own=own, fc=fn.affine(10))
        return {"model": model, "optimizer": fn.optim.adam(lambda step: rate / (1 + step))}

    whole = train(data=small, out=tmp_path / "whole", epochs=2, shift=1, **parts())
    part = train(data=small, out=tmp_path / "part", epochs=2, shift=1, max_steps=3, **parts()).path
    with pytest.raises(fn.InputError, match=r"ops of your own \(cube\)"):
        pipelines.load_run(part)
    with pytest.raises(fn.InputError, match="another model"):
        pipelines.load_run(part, fn.models.mlp())
    with pytest.raises(fn.InputError, match="pass the same one"):
        train(resume=part, **parts(0.02))
    square = fn.Op(lambda p, x: (x**2 * p["gain"], (x, p["gain"])), _cube_backward, _cube_init, kind="cube")
    with pytest.raises(fn.InputError, match="other outputs"):
        train(resume=part, **parts(own=square))
    unlearning = fn.Op(_cube, lambda cache, dout: fn.Grads(dout, {"gain": 0 * cache[1]}), _cube_init, kind="cube")
    with pytest.raises(fn.InputError, match="trains differently"):
        train(resume=part, **parts(own=unlearning))
    assert files(train(resume=part, **parts()).path) == files(whole.path)
    assert bits(pipelines.load_run(part, parts()["model"]).params) == bits(whole.params)


@pytest.mark.parametrize(
    "arguments",
    [
        ["--epochs", 0], ["--lr", "nan"], ["--lr", -1], ["--dropout", 1], ["--batch-size", "many"], ["--seed", -1],
        ["--workers", 0], ["--max-steps", 0], ["--optimizer", "best"], ["--ten-crop"], ["--freeze", "conv9"],
        ["--lrn", "--model", "mlp"], ["--early-stopping", 2, "--recipe", "fast"], ["--crop", 40],
        ["--warmup", 0.2, "--schedule", "cosine"], ["--momentum", 0.5, "--optimizer", "adam"],
    ],
    ids=lambda arguments: arguments[0],
)  # fmt: skip
def test_bad_flags_give_one_line_and_no_folder(small, tmp_path, command, arguments):
    status, out, errors = command("train", "--data", small, "--out", tmp_path / "run", *arguments)
    assert (status != 0, out, errors.count("\n"), (tmp_path / "run").exists()) == (True, "", 1, False)
    assert arguments[0] in errors


def test_summary(command):
    assert command("summary")[1].splitlines()[-1].split() == ["total", "520,746", "12,494,864"]
