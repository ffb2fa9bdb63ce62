"""The pool of threads and the limit on BLAS never show."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fnnet.execution import blas, threads
from fnnet.execution.threads import parallel_map


def test_each_task_runs_once_also_inside_another():
    runs = []
    assert parallel_map(lambda n: runs.append(n) or n, range(5000)) == sorted(runs) == list(range(5000))
    assert parallel_map(lambda n: sum(parallel_map(abs, [n, -n])), range(9)) == list(range(0, 18, 2))


def test_overlapping_callers_restore_the_blas_limit():
    barrier, seen = threading.Barrier(3), []

    def limits():
        return [library["num_threads"] for library in threadpool_info() if "numpy" in library["filepath"]]

    def call(_):
        parallel_map(lambda _: (barrier.wait(30), seen.extend(limits())), [0])

    with threadpool_limits(2), ThreadPoolExecutor(3) as pool:
        before = limits()
        list(pool.map(call, range(3)))
        assert (limits(), seen) == (before, [1] * 3 * len(before))


class Mkl:
    """Keeps its limit on `place`: for each thread, or for the process."""

    internal_api = "mkl"

    def __init__(self, place):
        self.place = place

    def get_num_threads(self):
        return getattr(self.place, "threads", 8)

    def set_num_threads(self, threads):
        self.place.threads = threads


@pytest.mark.parametrize("place", [threading.local, threading.Event], ids=["each thread", "the process"])
def test_the_caller_that_leaves_first_gets_its_limit_back_and_leaves_the_other_at_one(monkeypatch, place):
    library, inside, done = Mkl(place()), threading.Event(), threading.Event()
    monkeypatch.setattr(blas, "_libraries", lambda: [library])

    def slow(_):
        inside.set()
        done.wait(30)
        return library.get_num_threads()

    with ThreadPoolExecutor(1) as pool:
        [other] = parallel_map(lambda _: (pool.submit(parallel_map, slow, [0]), inside.wait(30))[0], [0])
        done.set()
        assert other.result() == [1]
        assert (library.get_num_threads(), pool.submit(library.get_num_threads).result()) == (8, 8)


def test_the_call_after_an_interrupted_one_restores_the_limit(monkeypatch):
    library = Mkl(threading.Event())
    monkeypatch.setattr(blas, "_libraries", lambda: [library])
    blas.limit.hold(True)
    assert library.get_num_threads() == 1
    parallel_map(abs, [0])
    assert library.get_num_threads() == 8


FORKS = """
import os, signal, threading
import numpy as np
import fnnet as fn

def work():
    assert fn.apply(fn.relu(), {}, np.ones((64, 3))).all()

def keep_busy():
    while threading.main_thread().is_alive():
        work()
    work()  # the interpreter is exiting
    print("done")

work()
threading.Thread(target=keep_busy).start()
for _ in range(20):
    if not os.fork():
        signal.alarm(60)
        work()
        os._exit(0)
    assert os.wait()[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_the_pool_survives_a_fork_and_lets_the_interpreter_exit():
    root = Path(threads.__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", FORKS], cwd=root, capture_output=True, check=True).stdout == b"done\n"
