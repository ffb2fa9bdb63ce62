"""The core stays pure and light."""

import ast
import subprocess
import sys
from pathlib import Path

import fnnet

PURE = {
    "abc",
    "collections",
    "contextlib",
    "copy",
    "operator",
    "dataclasses",
    "fnnet",
    "functools",
    "hashlib",
    "inspect",
    "itertools",
    "math",
    "numpy",
    "toolz",
    "typeguard",
    "types",
    "typing",
}
ALSO = {
    "blas.py": {"os", "threading", "threadpoolctl"},
    "threads.py": {"os", "queue", "threading"},
    "programs.py": {"ctypes", "threading", "weakref"},
    "tape.py": {"weakref"},
    "replays.py": {"weakref"},
    "deferred.py": {"weakref"},
    "watched.py": {"threading"},
    "recording.py": {"weakref"},
    "display.py": {"html", "textwrap"},
}


def test_the_core_imports_nothing_that_touches_the_world():
    for path in Path(fnnet.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        assert {module.split(".")[0] for module in modules} <= PURE | ALSO.get(path.name, set()), path


def test_heavy_libraries_load_only_on_use():
    code = "import sys, pipelines.cli; pipelines.train; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "fnnet" in loaded
    assert not {"matplotlib", "PIL", "torch", "onnx", "distributed", "loky"} & set(loaded)
