"""Runs the examples in the README and in docs/, each page in a folder of its own."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fnnet as fn
import pipelines
from pipelines.cli.parser import parser
from pipelines.settings.group import flag
from tests.helpers import fnnet
from tests.pipelines.photos import coloured_folders, photograph

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "docs" / "course" / "README.md"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def shortened(arguments):
    """The command in a form that takes seconds. A cluster and the whole benchmark have tests of their own."""
    match arguments:
        case ["train", *_] if "--max-steps" not in arguments:
            return [*arguments, "--max-steps", "2"]
        case ["study", *_] if "--quick" not in arguments:
            return None
        case ["bench", *_] if "--layers" not in arguments:
            return None
    return arguments


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:sh|python)")], ids=lambda page: page.name)
def test_examples(page, mnist, tmp_path):
    rows = np.c_[mnist.test.labels[:200], mnist.test.images[:200].reshape(200, -1)]
    np.savetxt(tmp_path / "train.csv", rows, "%d", ",")
    np.savetxt(tmp_path / "test.csv", rows[:, 1:], "%d", ",")
    photograph(mnist.test.images[0, 0], "paper", np.random.default_rng(0), tmp_path / "digit")
    coloured_folders(tmp_path / "photos", 4, (40, 60))
    for line in re.findall(r"^fnnet (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        arguments = shlex.split(line)
        parser().parse_args(arguments)
        if short := shortened(arguments):
            done = fnnet(*short, cwd=tmp_path)
            assert done.returncode == 0, f"{line}: {done.stderr}"
    script = "\n".join(blocks(page, "python"))
    if "import torch" in script:
        pytest.importorskip("torch")
    (tmp_path / "example.py").write_text(script, encoding="utf-8")
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)


def test_commands_paste_into_any_shell():
    """zsh and cmd take no comments, Windows PowerShell no &&, and cmd no single quotes. zsh expands bare brackets."""
    for page in PAGES:
        for line in "".join(blocks(page, "sh")).splitlines():
            assert re.fullmatch(r'([\w./:=+ -]|"[^"$`%!]*")*', line), f"{page.name}: {line}"


def test_the_readme_quotes_the_real_convolution():
    [quote] = blocks(ROOT / "README.md", "py")
    source = (ROOT / "fnnet" / "ops" / "conv2d.py").read_text(encoding="utf-8")
    assert set(quote.splitlines()) <= set(map(str.strip, source.splitlines()))


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)
        for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", prose):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_reference_has_every_public_name_and_setting():
    words = set(re.findall(r"--[\w-]+|\w+", (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")))
    names = {*fn.__all__, *fn.optim.__all__, *fn.models.__all__, *pipelines.__all__}
    assert (names | set(map(flag, pipelines.Settings().by_name()))) - words == set()
