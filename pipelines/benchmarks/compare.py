"""Times each case in fnnet and in the installed peers: each in its own process, in alternating rounds."""

import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fnnet import InputError
from fnnet.core.checks import require
from fnnet.execution.blas import blas_kernel
from fnnet.execution.threads import cores
from pipelines.benchmarks.cases import CASES
from pipelines.benchmarks.timing import MARK
from pipelines.extras import how_to_install
from pipelines.text import table
from pipelines.watch import say

PEERS = {"pytorch": ("torch",), "jax": ("jax",), "onnxruntime": ("onnxruntime", "onnx")}
# Peers get an allocator that keeps its memory, as fnnet arranges for itself. It makes PyTorch up to a third faster.
PEER_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": str(4 << 30), "MALLOC_MMAP_THRESHOLD_": str(4 << 30)}
FNNET = ("-m", "pipelines")
# Whole processes: what is timed, each contender's arguments, and the line of output that stops the clock, if any.
PROCESSES: dict[str, tuple[str, dict[str, tuple[str, ...]], str | None]] = {
    "import": ("start Python and `import fnnet`", {"fnnet": ("-c", "import fnnet")}, None),
    "help": ("`fnnet --help`", {"fnnet": (*FNNET, "--help")}, None),
    "first_step": ("`fnnet train`, up to its first step", {"fnnet": (*FNNET, "train")}, "training tiny_alexnet"),
    "fast": (
        "`fnnet train --recipe fast`, whole process",
        {
            "fnnet": (*FNNET, "train", "--recipe", "fast"),
            "pytorch": (str(Path(__file__).with_name("small_net_script.py")),),
        },
        None,
    ),
}
LARGEST = ("large_maps", "alexnet")
Round = Callable[[], tuple[float, float | None]]  # -> seconds, and peak megabytes


@contextmanager
def _process(contender: str, *arguments: str) -> Iterator[Any]:
    environment = os.environ | (PEER_ENVIRONMENT if contender in PEERS else {})
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, text=True, **pipes) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def _read_until(process: Any, start: str | None) -> str:
    """The first line that begins so; for None, reads to a clean exit."""
    line = ""
    for line in process.stdout:
        if start and line.startswith(start):
            return str(line)
    if process.wait() or start:
        raise InputError(f"{' '.join(process.args[1:])} failed: {line.strip()}")
    return ""


def _whole_process(contender: str, arguments: tuple[str, ...], until: str | None) -> tuple[float, None]:
    start = time.perf_counter()
    with _process(contender, *arguments) as process:
        _read_until(process, until)
        return time.perf_counter() - start, None


def _ask(worker: Any) -> tuple[float, float | None]:
    print(file=worker.stdin, flush=True)
    seconds, peak = json.loads(_read_until(worker, MARK).removeprefix(MARK))
    return seconds, peak


def _measure(name: str, peers: list[str], rounds: int, compiles: bool) -> dict[str, Any]:
    with ExitStack() as stack:
        contenders: dict[str, Round] = {}
        for contender in ("fnnet", "one_core", *peers):
            if name in PROCESSES and contender in (commands := PROCESSES[name][1]):
                contenders[contender] = partial(_whole_process, contender, commands[contender], PROCESSES[name][2])
            elif name in CASES and contender in ("fnnet", *CASES[name].rivals):
                arguments = "-m", "pipelines.benchmarks.worker", contender, name, "compiles" * compiles
                worker = stack.enter_context(_process(contender, *arguments))
                contenders[contender] = partial(_ask, worker)
        results: dict[str, list[tuple[float, float | None]]] = {contender: [] for contender in contenders}
        for _ in range(1 + rounds):
            for contender, one_round in contenders.items():
                time.sleep(0.1)  # the last contender's threads stop spinning
                results[contender].append(one_round())
    figures: dict[str, Any] = {}
    for contender, (_, *measured) in results.items():
        times = [1000 * seconds for seconds, _ in measured]
        figures[contender] = {
            "median_ms": statistics.median(times),
            "low_ms": min(times),
            "high_ms": max(times),
            "peak_mb": measured[-1][1],
        }
    ratios = {peer: figures[peer]["median_ms"] / figures["fnnet"]["median_ms"] for peer in figures if peer != "fnnet"}
    return {"case": name, "about": (PROCESSES.get(name) or CASES[name])[0], "contenders": figures, "ratios": ratios}


def bench(cases: Sequence[str] = (), rounds: int = 5, compile: bool = False) -> dict[str, Any]:
    """For each case and contender the median, lowest and highest round, and the peak memory.

    A ratio is the peer's time over fnnet's, so above 1 fnnet is faster. With `compile`, PyTorch also tries
    `torch.compile` on training steps, which needs a C++ compiler and up to a few minutes for each case.
    """
    known = [*CASES, *PROCESSES]
    for name in cases:
        require(name in known, f"there is no case {name}; there are {', '.join(known)}")
    require(rounds > 0, f"--rounds must be above 0, got {rounds}")
    peers = [peer for peer, modules in PEERS.items() if all(map(find_spec, modules))]
    if len(peers) < len(PEERS):
        say(f"not installed: {', '.join(sorted(PEERS.keys() - peers))}; {how_to_install('bench')}")
    results = []
    for name in cases or [name for name in known if name not in LARGEST]:
        say(f"timing {name}")
        results.append(_measure(name, peers, rounds, compile))
    versions = {name: version(name) for name in ("numpy", *(PEERS[peer][0] for peer in peers))}
    machine = {
        "processor": platform.machine(),
        "cores": cores(),
        "blas_kernel": blas_kernel(),
        "python": platform.python_version(),
    }
    return {"machine": machine | versions, "rounds": rounds, "cases": results}


def as_text(results: dict[str, Any]) -> str:
    """The results for the terminal."""
    rows = [
        (
            case["case"] if contender == "fnnet" else "",
            contender,
            f"{figures['median_ms']:,.2f}",
            "{low_ms:,.2f}-{high_ms:,.2f}".format(**figures),
            f"{case['ratios'][contender]:.2f}×" if contender in case["ratios"] else "",
            round(figures["peak_mb"]) if figures["peak_mb"] else "",
        )
        for case in results["cases"]
        for contender, figures in case["contenders"].items()
    ]
    machine = ", ".join(f"{name} {value}" for name, value in results["machine"].items())
    return f"{table(('case', 'contender', 'median ms', 'spread', 'fnnet is', 'peak MB'), rows, 2)}\n\n{machine}"
