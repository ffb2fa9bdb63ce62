"""The notebooks run, and their grading tells right answers from the mistakes that students make."""

import inspect
import json
import re
from pathlib import Path

import numpy as np
import pytest
import solutions
from exercises import EXERCISES
from grading import grade, verdict, yours
from numpy.lib.stride_tricks import sliding_window_view

import fnnet as fn

COURSE = Path(__file__).parents[1] / "docs" / "course"
LESSONS = sorted(COURSE.glob("*.ipynb"))
CELLS = [cell for lesson in LESSONS for cell in json.loads(lesson.read_text(encoding="utf-8"))["cells"]]
STUBS = ["".join(cell["source"]) for cell in CELLS if "exercise" in cell["metadata"].get("tags", ())]
CALLS = dict(re.findall(r'^grade\("(\w+)", (.*)\)$', "\n".join(STUBS), re.MULTILINE))


def edited(name, *edits):
    """The verdict on the solution, after each pair of texts has been replaced in it."""
    names = CALLS[name].split(", ")
    code, space = "\n".join(inspect.getsource(getattr(solutions, each)) for each in names), {"np": np, "fn": fn}
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in code
        code = code.replace(old, new)
    exec(code, space)
    return verdict(name, *map(space.get, names))


def test_each_exercise_is_set_once_and_is_unsolved_and_no_output_is_stored(capsys):
    assert CALLS.keys() == EXERCISES.keys() and len(STUBS) == len(CALLS)
    assert not any(cell.get("outputs") for cell in CELLS)
    for stub in STUBS:
        exec(stub, {"grade": grade})
        assert capsys.readouterr().out.startswith("Not solved yet. Write `")


def test_the_definitions_that_the_lessons_show_exist():
    code = "\n".join("".join(cell["source"]) for cell in CELLS if cell["cell_type"] == "code")
    shown = []
    lines = re.findall(r"^(?:from fnnet.*|source\(.*)", code, re.MULTILINE)
    exec("\n".join(lines), {"fn": fn, "source": lambda *functions: shown.extend(functions)})
    assert shown and all(inspect.getsource(function) for function in shown)


def test_the_lessons_links_lead_somewhere():
    for path, anchor in re.findall(r"\]\(([\w./]+)#?([\w-]*)\)", "".join("".join(cell["source"]) for cell in CELLS)):
        headings = re.findall(r"^#+ (.*)", (COURSE / path).read_text(encoding="utf-8"), re.MULTILINE)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solutions_pass(name):
    assert edited(name).startswith("Passed")


def test_half_an_answer_is_graded_and_only_a_passed_one_is_used(capsys):
    half = edited("relu", "return fn.Grads(np.where(cache > 0, dout, 0))", "raise NotImplementedError")
    assert half.startswith("Not solved yet. Your forward is right so far. Write `relu_backward`")
    grade("relu", solutions.relu_forward, solutions.relu_backward)
    assert yours("relu", fn.relu()).kind == "your relu"
    grade("relu", solutions.relu_forward, lambda cache, dout: dout[5] + dout[6])
    assert "That was in <lambda>, at: grade(" in capsys.readouterr().out
    assert yours("relu", fn.relu()).kind == "relu"


WINNER = "dx[n, c, row * stride + i, column * stride + j] += dout[n, c, row, column]"
TO_TIES = "dx[n, c, row * stride :, column * stride :][:size, :size] += dout[n, c, row, column] * "
UNPAD = "dpadded[:, :, padding : padded.shape[2] - padding, padding : padded.shape[3] - padding]"
MASK = "key.generator().random(x.shape)"
MISTAKES = {  # the exercise, what the message must say, and the edits
    "little-endian sizes": ("idx", "most significant", '"big"', '"little"'),
    "signed bytes": ("idx", "unsigned", "np.uint8", "np.int8"),
    "channels last": ("flatten", "their order", "x.reshape(", "x.transpose(0, 2, 3, 1).reshape("),
    "no bias": ("affine", "add the bias", ' + params["bias"]', ""),
    "no sum over the batch": ("affine", "sum over the batch, axis 0", "dout.sum(axis=0)", "dout"),
    "mean for sum": ("affine", "0.25 times(?s:.*)not a mean", "dout.sum", "dout.mean"),
    "transposed gradient": ("affine", "the weight's shape", "x.T @ dout", "dout.T @ x"),
    "no transpose": ("affine", "in affine_backward(?s:.*)Print the shape", "weight.T", "weight"),
    "no cache": ("relu", "return out, cache", "0), x", "0)"),
    "a bare gradient": ("relu", "return fn.Grads", "fn.Grads", ""),
    "x in place": ("relu", "changed x(?s:.*)a copy", "(x, 0)", "(x, 0, out=x)"),
    "dout in place": ("relu", "changed dout", "np.where(cache > 0, dout, 0)", "np.multiply(dout, cache > 0, out=dout)"),
    "the sign of dout": ("relu", "sign of dout", "cache > 0", "dout > 0"),
    "unstable": ("cross_entropy", "overflows", " - logits.max(axis=1, keepdims=True)", ""),
    "one maximum for all": ("cross_entropy", "its own largest", "max(axis=1, keepdims=True)", "max()"),
    "summed loss": ("cross_entropy", "5 times(?s:.*)not the sum", " / len(labels)", ""),
    "no 1/N": ("cross_entropy", "5 times(?s:.*)divide by N", " / len(target)", ""),
    "dout ignored": ("cross_entropy", "multiply by dout", " * dout", ""),
    "flipped kernel": ("conv", "not flipped", 'params["weight"]', 'params["weight"][:, :, ::-1, ::-1]'),
    "no padding crop": ("conv", "cut the padding off again", UNPAD, "dpadded"),
    "cropped on one side": ("conv", "all four sides", UNPAD, "dpadded[:, :, 2 * padding :, 2 * padding :]"),
    "minus zero": ("conv", "p:-p is empty", UNPAD, "dpadded[:, :, padding:-padding, padding:-padding]"),
    "windows overwrite": ("conv", r"add with \+=", "dpadded[place] +=", "dpadded[place] ="),
    "last window only": ("conv", "every window", "dweight +=", "dweight ="),
    "mean bias": ("conv", "sum dout over n, y and x", "dout.sum", "dout.mean"),
    "all ties": ("max_pool", "several times", WINNER, TO_TIES + "(window == window.max())"),
    "overlap overwrites": ("max_pool", "Windows overlap", "+= dout", "= dout"),
    "an average's gradient": ("max_pool", "whole gradient", WINNER, TO_TIES + "1 / size**2"),
    "the wrong side": ("crop", "last row and column", "(0, 1), (0, 1)", "(1, 0), (1, 0)"),
    "not reversed": ("chain", "in reverse", "reversed(layers)", "layers"),
    "params for all": ("chain", "params.get", "params.get(name, {})", "params[name]"),
    "state dropped": ("fold", "the step before", "state = step", "step"),
    "decay after the rate": ("momentum", "before the rate", "(g + weight_decay * w)", "g - weight_decay * w"),
    "velocity forgotten": ("momentum", "the old v", "w + v, v", "w + v, 0 * v"),
    "w in place": ("momentum", "a copy", "w + v, v", "np.add(w, v, out=w), v"),
    "no scale": ("dropout", "divide what is kept", " / (1 - rate)", ""),
    "scaled by the rate": ("dropout", "divide what is kept", "/ (1 - rate)", "/ rate"),
    "keeps the rate": ("dropout", "probability 1 - rate", ">= rate", "< rate"),
    "scaled at inference": ("dropout", "nothing is scaled", "x, 1.0", "x * (1 - rate), 1 - rate"),
    "key ignored": ("dropout", "from key.generator", "key.generator()", "np.random.default_rng(0)"),
    "unseeded": ("dropout", "from key.generator", "key.generator()", "np.random.default_rng()"),
    "one mask for the batch": ("dropout", "each sample", MASK, "key.generator().random(x.shape[1:])"),
    "no scale in backward": ("dropout", "the same scale", "dout * cache", "dout * (cache > 0)"),
    "unbiased variance": ("batch_norm", "divides by N", "var(axis=0)", "var(axis=0, ddof=1)"),
    "constant statistics": ("batch_norm", "depend on x too", " - normal * dweight / len(dout)", ""),
    "a wrong sign": ("winograd", "Row k", "[0, -1]]", "[0, 1]]"),
}


@pytest.mark.slow
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_fails_with_its_hint(mistake):
    name, message, *edits = MISTAKES[mistake]
    found = edited(name, *edits)
    assert found.startswith("Not right yet") and re.search(message, found), found


@pytest.mark.parametrize(
    "answer",
    [
        ("relu", "cache > 0", "cache >= 0"),
        ("relu", "0), x", "0), np.maximum(x, 0)"),
        ("affine", "fn.Grads", ""),
        ("cross_entropy", ", dtype=logits.dtype", "", "-(target * log_p).sum()", "-float((target * log_p).sum())"),
        ("cross_entropy", "-(target * log_p)", "-(target * np.log(np.exp(log_p) + 1e-9))"),
        ("conv", ", x.dtype", ""),
        ("dropout", f"({MASK} >= rate).astype(x.dtype)", "key.generator().binomial(1, 1 - rate, x.shape)"),
        ("dropout", ">= rate", "< 1 - rate"),
        ("chain", "caches = {}", "caches = []", "x, caches[name] = layer.forward(params.get(name, {}), x)",
         "x, cache = layer.forward(params.get(name, {}), x); caches.append(cache)",
         "caches[name], dout", "caches[list(layers).index(name)], dout"),
        ("momentum", "- lr * (g", "+ (g", "w + v, v", "w - lr * v, v"),
        ("winograd", "[[1, 0, -1, 0],", "[[-2, 0, 2, 0],", "[[1, 0, 0],", "[[-0.5, 0, 0],"),
    ],
    ids=lambda answer: answer[0],
)  # fmt: skip
def test_other_right_answers_pass(answer):
    assert (found := edited(*answer)).startswith("Passed"), found


def test_a_convolution_by_flipped_filters_passes():
    def correlated(x, weight, rows, columns):
        padded = np.pad(x, [(0, 0), (0, 0), (rows, rows), (columns, columns)])
        return np.einsum("ocij,ncyxij->noyx", weight, sliding_window_view(padded, weight.shape[2:], axis=(2, 3)))

    def forward(p, params, x):
        return correlated(x, params["weight"], p, p) + params["bias"][:, None, None], (x, params["weight"], p)

    def backward(cache, dout):
        x, weight, p = cache
        full = correlated(dout, weight[:, :, ::-1, ::-1].swapaxes(0, 1), weight.shape[2] - 1, weight.shape[3] - 1)
        dweight = correlated(x.swapaxes(0, 1), dout.swapaxes(0, 1), p, p).swapaxes(0, 1)
        return full[:, :, p : p + x.shape[2], p : p + x.shape[3]], {"weight": dweight, "bias": dout.sum((0, 2, 3))}

    assert verdict("conv", forward, backward).startswith("Passed")


def printed(lesson, solved=False):
    """Runs a notebook as "Run all" does, and gives the text that it prints."""
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(lesson, 4)
    for cell in notebook.cells if solved else ():
        cell.source = cell.source.replace("\ngrade(", "\nfrom solutions import *\ngrade(")
    nbclient.execute(notebook, cwd=COURSE)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]
    return "".join(output.get("text", "") for output in outputs)


@pytest.mark.slow
@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_a_lesson_runs_unsolved(lesson):
    text = printed(lesson)
    assert text.count("Not solved yet") == lesson.read_text(encoding="utf-8").count('"exercise"') > 0
    assert "Passed" not in text
    if lesson.stem == "5_tiny_alexnet":
        assert float(re.search(r"test accuracy: ([\d.]+)%", text)[1]) >= 99


@pytest.mark.slow
def test_the_first_network_learns_on_the_students_own_ops():
    text = printed(COURSE / "2_dense.ipynb", solved=True)
    assert text.count("Passed") == 3 and text.count("your own") == 4
    assert float(re.search(r"validation accuracy: +([\d.]+)%", text)[1]) >= 94
