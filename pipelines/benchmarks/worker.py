"""One contender on one case, in a process of its own: for each line on stdin, it times a round and prints it."""

import json
import re
import sys
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path

from pipelines import cli
from pipelines.benchmarks.cases import CASES
from pipelines.benchmarks.timing import MARK, seconds

ROUND = 0.6  # seconds


def _peak_megabytes() -> float | None:
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else None


def _step_of_the_command() -> float:
    """The difference between a long and a short `fnnet train`, by step."""

    def train(steps: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            return seconds(lambda: cli.main(["train", "--out", folder, "--max-steps", str(steps), "--no-report"]))

    return (train(210) - train(10)) / 200


def serve(contender: str, name: str, compiles: str = "") -> None:
    """The first round, which also prepares the work, is the warm-up."""
    is_command = (contender, name) == ("fnnet", "train_command")
    prepare = cache(import_module(f"pipelines.benchmarks.with_{contender}").prepare)
    options = {"compiles": True} if compiles and contender == "pytorch" else {}
    for _ in sys.stdin:
        time = _step_of_the_command() if is_command else seconds(prepare(CASES[name], **options), ROUND, 2)
        print(MARK + json.dumps([time, _peak_megabytes()]), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
