"""The files that predicting writes. None of them replaces an input, or a result that it cannot stand in for."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Array
from pipelines.data.sources import SAVED_INPUT
from pipelines.files import write_csv

HEADER = ("ImageId", "Label")


def check_submission(path: Path, inputs: Sequence[Path]) -> None:
    """Refuses, before any work is done, a path that holds anything but an earlier submission."""
    require(path.parent.is_dir(), f"--kaggle {path}: there is no folder {path.parent}")
    if path.exists():
        require(not path.is_dir(), f"--kaggle {path} is a folder; name a file")
        is_input = any(other.exists() and path.samefile(other) for other in inputs)
        require(not is_input, f"--kaggle {path} is also an input; choose another name")
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            start = file.readline(100)
        require(
            start.strip() == ",".join(HEADER) or not start, f"--kaggle {path} holds something else; choose another name"
        )


def write_submission(path: Path, answers: Sequence[tuple[str, Any]], is_complete: bool) -> None:
    """Writes each (id, label). Only a complete set of answers replaces an earlier submission."""
    is_used = path.exists() and path.stat().st_size
    require(answers and (is_complete or not is_used), f"{path} was not written, because not every input could be read")
    name, times = Counter(name for name, _ in answers).most_common(1)[0]
    require(times == 1, f"{path} was not written, because {times} inputs have the id {name}")
    write_csv(path, HEADER, answers)


def save_input(folder: Path, name: str, image: Array) -> None:
    """Saves (C, H, W) pixels as a PNG, under a name that any system allows and that no other picture has."""
    pixels, content = (fn.data.to_float(image).clip(0, 1) * 255).round().astype(np.uint8), io.BytesIO()
    (mark := PngImagePlugin.PngInfo()).add_text("Software", SAVED_INPUT)
    Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)).save(content, "png", pnginfo=mark)
    folder.mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"[^\w-]", "_", name)
    paths = (folder / (f"{stem} ({number}).png" if number > 1 else f"{stem}.png") for number in count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == content.getvalue())
    if not path.exists():
        path.write_bytes(content.getvalue())
