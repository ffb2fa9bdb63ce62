"""Runs independent tasks on a lasting pool of threads, with BLAS held to one thread.

This module has all the effects in `fnnet`, and none shows in a result. It keeps the pool. It limits BLAS, which gives
other bits on two threads than on one. And it warms up the allocator.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController
from toolz import concat

T = TypeVar("T")
R = TypeVar("R")
BUFFER = 1024  # NumPy copies strided runs shorter than its buffer, and those of pooling are about this long


def _warm_up_allocator() -> None:
    """Allocates and frees two blocks of just under 32 MiB, whose memory is never touched.

    glibc returns large freed blocks to the kernel, and pays for each with page faults when it needs the memory again.
    The first block raises its idea of "large" as far as it goes. The second then comes from this thread's heap, and
    NumPy asks for huge pages there, which later serve small arrays too.
    """
    for _ in range(2):
        np.empty(31 << 20, np.uint8)


_warm_up_allocator()


def cores() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def blas_kernel() -> str:
    """The name of the processor family that BLAS has chosen its code for, such as "Haswell"."""
    return next((str(getattr(library, "architecture", library.internal_api)) for library in _libraries()), "unknown")


def _limit(library: Any, threads: int) -> int:
    """Sets a library's number of threads, and returns how many it had."""
    had = library.get_num_threads()
    if had != threads:
        # Recent threadpoolctl ignores all threads but the first that set a limit, until told to forget that one.
        forget = getattr(library, "clear_controlling_thread", lambda force: None)
        forget(force=True)
        library.set_num_threads(threads)
        forget(force=True)
    return had


@cache
def _limits_each_thread(library: Any) -> bool:
    """MKL and the OpenMP builds of OpenBLAS keep a limit for each thread, and the others one for the process."""
    if library.internal_api != "mkl" and getattr(library, "threading_layer", "") != "openmp":
        return False
    had = library.get_num_threads()
    other = threading.Thread(target=_limit, args=(library, 1 if had > 1 else 2))  # it depends on versions, so try it
    other.start()
    other.join()
    return _limit(library, had) == had


class _OneBlasThread:
    """Holds BLAS to one thread. The first caller in notes each limit, and the last caller out restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.held: dict[tuple[Any, int | None], tuple[int, int]] = {}  # (library, thread) -> (callers, old limit)

    def count(self, change: int) -> None:
        """Notes that a caller has come (+1) or gone (-1)."""
        with self.lock:
            for library in _libraries():
                scope = library, threading.get_ident() if _limits_each_thread(library) else None
                callers, had = self.held.pop(scope) if scope in self.held else (0, _limit(library, 1))
                if callers + change:
                    self.held[scope] = callers + change, had
                else:
                    _limit(library, had)

    def after_fork(self) -> None:
        """The parent's other threads do not exist in the child, so nobody would release what they hold."""
        for (library, thread), (_, had) in self.held.items():
            if thread is None:
                _limit(library, had)
        self.lock, self.held = threading.Lock(), {}
        _pool.__init__()  # type: ignore[misc]


_blas = _OneBlasThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _blas.lock.acquire(),
        after_in_parent=lambda: _blas.lock.release(),
        after_in_child=_blas.after_fork,
    )


class _Thread(threading.local):
    workers = 0  # how many threads this one may keep busy, itself included; 0 outside `steady`


_thread = _Thread()


def available() -> int:
    """How many threads the caller may keep busy, itself included."""
    return _thread.workers or cores()


class steady:
    """Inside, arithmetic does not depend on the caller's settings: BLAS has one thread, and NumPy does not warn.

    Callers check their results instead. At most `workers` threads work inside. Entering again costs next to nothing.
    """

    def __init__(self, workers: int | None = None) -> None:
        self.workers = workers

    def __enter__(self) -> int:
        self.had = _thread.workers
        if not self.had:
            self.errstate = np.errstate(all="ignore")
            self.errstate.__enter__()
            np.setbufsize(BUFFER)  # this ends with the errstate
            _blas.count(+1)
        workers = available()
        _thread.workers = workers = min(workers, self.workers or workers)
        return workers

    def __exit__(self, *_: object) -> None:
        _thread.workers = self.had
        if not self.had:
            _blas.count(-1)
            self.errstate.__exit__(None, None, None)


class _Job:
    """Phases of tasks, which any thread may help with. Whoever ends a phase begins the next, and wakes the others."""

    def __init__(self, function: Callable[[Any], Any], phases: Sequence[Sequence], threads: int, workers: int) -> None:
        self.function, self.phases, self.threads, self.workers = function, iter(phases), threads, workers
        self.waiting: deque[tuple[int, Any]] = deque()
        self.errors: dict[int, BaseException] = {}
        self.has_more: SimpleQueue[bool] = SimpleQueue()  # wakes the job's owner

    def run(self) -> None:
        """The owner's part."""
        self._begin(is_owner=True)
        self.work(is_owner=True)
        while self.has_more.get():
            self.work(is_owner=True)
        if self.errors:
            raise self.errors[min(self.errors)]

    def work(self, is_owner: bool = False) -> None:
        """The owner takes the first tasks and helpers the last, so that each tends to find its data in its cache."""
        _thread.workers = self.workers
        with suppress(IndexError):  # no task is waiting
            while True:
                index, task = self.waiting.popleft() if is_owner else self.waiting.pop()
                try:
                    if not self.errors:
                        self.function(task)
                except BaseException as error:
                    self.errors[index] = error
                if not self.unfinished.pop():
                    self._begin(is_owner)

    def _begin(self, is_owner: bool) -> None:
        if self.errors or not (tasks := next(self.phases, ())):
            return self.has_more.put(False)
        self.unfinished, others = list(range(len(tasks))), min(len(tasks), self.threads) - 1
        self.waiting += enumerate(tasks)
        if others and not is_owner:
            self.has_more.put(True)
        for _ in range(others - (not is_owner)):
            _pool.jobs.put(self)


class _Pool:
    """Threads that wait for jobs. A `ThreadPoolExecutor` takes several times as long to hand one over."""

    def __init__(self) -> None:
        self.jobs: SimpleQueue[_Job] = SimpleQueue()
        self.threads = 0

    def grow(self, threads: int) -> None:
        """Starts threads until there are so many."""
        while self.threads < threads:
            self.threads += 1
            with suppress(RuntimeError):  # no thread starts while the interpreter exits, and the caller does it all
                threading.Thread(target=self._serve, args=(self.jobs,), name="fnnet", daemon=True).start()

    @staticmethod
    def _serve(jobs: "SimpleQueue[_Job]") -> None:
        _warm_up_allocator()
        np.seterr(all="ignore")
        np.setbufsize(BUFFER)
        for library in filter(_limits_each_thread, _libraries()):  # a job's owner holds the other limits
            _limit(library, 1)
        while True:
            jobs.get().work()


_pool = _Pool()


def run_phases(function: Callable[[T], Any], phases: Sequence[Sequence[T]], workers: int | None = None) -> None:
    """Calls `function` on each task, a phase at a time, on one thread a core but at most `workers`.

    With fewer tasks than threads, each task gets its share of the others for the calls that it makes in turn.
    """
    with steady(workers) as workers:
        threads = min(workers, max(map(len, phases)))
        if threads > 1:
            _pool.grow(workers - 1)
            return _Job(function, phases, threads, workers // threads).run()
        for task in concat(phases):
            function(task)


def parallel_map(function: Callable[[T], R], tasks: Sequence[T], workers: int | None = None) -> list[R]:
    """`[function(task) for task in tasks]`, as one phase."""
    results: list[Any] = [None] * len(tasks)
    run_phases(lambda index: results.__setitem__(index, function(tasks[index])), [range(len(tasks))], workers)
    return results
