"""Messages name flags on the command line, and keywords in a script."""

import ast
import pickle
import re
import signal
from pathlib import Path

import pytest

import fnnet as fn
import pipelines
from pipelines.terms import command_line, worded
from tests.helpers import bits


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        (
            "with --recipe best, with more --epochs, or --lr 1e-05.",
            'with recipe="best", with more epochs=, or lr=1e-05.',
        ),
        ("pass --no-all-data, or train with --mirror", "pass all_data=False, or train with mirror=True"),
        ("--ten-crop needs --crop", "ten_crop= needs crop="),
        ("--model mlp takes any size; --model cannot be 3", 'model="mlp" takes any size; model= cannot be 3'),
        ('pass --skip "my --lr 1,*.gif" or --skip a\\b.h5', 'pass skip="my --lr 1,*.gif" or skip="a\\\\b.h5"'),
        ("as in --pixel-range=-1:1 or --label-column 3", 'as in pixel_range="-1:1" or label_column="3"'),
        ("--from my run: expected one (--split)", "start=my run: expected one (split=)"),
        ("runs/--lr, a--b, --x.png and '--seed'", None),
        ("check with fnnet data --sheet", None),
    ],
)
def test_flags_become_keywords_in_a_script_alone(flags, keywords):
    assert worded(flags) == worded(worded(flags)) == (keywords or flags)
    with command_line():
        assert worded(flags) == flags


def messages():
    """Each text in the product that names a flag, with 7 for whatever it fills in."""
    root = Path(pipelines.__file__).parent
    for path in set(root.rglob("*.py")) - {*root.glob("cli/*"), *root.glob("benchmarks/*"), root / "terms.py"}:
        if re.search("--[a-z]", source := path.read_text(encoding="utf-8")):
            nodes = list(ast.walk(ast.parse(source)))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            joined = [node.values for node in nodes if isinstance(node, ast.JoinedStr)]
            yield from ("".join(p.value if isinstance(p, ast.Constant) else "7" for p in parts) for parts in joined)
            whole = {node for node in nodes if isinstance(node, ast.Constant)} - docstrings.union(*joined)
            yield from (node.value for node in whole if isinstance(node.value, str))


def test_no_message_keeps_a_flag_in_a_script():
    with_flags = [text for text in messages() if re.search("--[a-z]", text)]
    assert len(with_flags) > 50
    assert [text for text in with_flags if re.search("--[a-z]", re.sub(r"fnnet \w+ --", "", worded(text)))] == []


def test_a_training_cell_can_be_run_twice(small, tmp_path, command):
    cell = {"data": small, "model": "mlp", "epochs": 1, "report": False, "quiet": True, "out": tmp_path / "a"}
    first = pipelines.train(**cell, resume=True)
    with pytest.raises(fn.InputError, match=r"go on with resume=True, or choose another out=$"):
        pipelines.train(**cell)
    assert "go on with --resume, or choose another --out" in command("train", "--out", first.path)[2]
    assert bits(pipelines.train(**cell, resume=True).params) == bits(first.params)
    assert len(pipelines.train(**cell | {"epochs": 2}, resume=True).history) == 2
    with pytest.raises(fn.InputError, match="needs out="):
        pipelines.train(resume=True)


@pytest.mark.slow
def test_a_cell_that_starts_from_trained_weights_can_be_run_twice(small, tmp_path):
    first = pipelines.train(data=small, model="mlp", max_steps=1, report=False, quiet=True, out=tmp_path / "a")
    tuning = {"data": small, "report": False, "quiet": True, "out": tmp_path / "b", "max_steps": 1, "resume": True}
    assert [pipelines.train(**tuning, start=first).steps for _ in range(2)] == [1, 2]
    with pytest.raises(fn.InputError, match="drop start="):
        pipelines.train(**tuning, start=tmp_path / "b")


def test_a_stopped_script_is_told_how_to_go_on(small, tmp_path):
    cell = {"data": small, "model": "mlp", "report": False, "quiet": True, "out": tmp_path, "batch_size": 10}
    with pytest.raises(KeyboardInterrupt, match=r"step 4; go on with: out=.* and resume=True"):
        pipelines.train(**cell, callback=lambda p: p.state.step == 3 and signal.raise_signal(signal.SIGINT))
    assert pipelines.train(**cell, resume=True, max_steps=1).steps == 5


def test_settings_speak_of_keywords_and_public_functions_pickle():
    with pytest.raises(fn.InputError, match=r"^batch_size= must be above 0"):
        pipelines.Settings(batch_size=0)
    assert pickle.loads(pickle.dumps(pipelines.train)) is pipelines.train
