"""Runs independent tasks on a lasting pool of threads. No result shows how many there were."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
from toolz import concat

from fnnet.execution import blas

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


class _Thread(threading.local):
    workers = 0  # how many threads this one may keep busy, itself included; 0 outside `steady`


_thread = _Thread()


def available() -> int:
    """How many threads the caller may keep busy, itself included."""
    return _thread.workers or cores()


def is_alone() -> bool:
    """Whether the caller is inside `steady`, and has no other thread to help it."""
    return _thread.workers == 1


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
            blas.limit.hold(True)
        workers = available()
        _thread.workers = workers = min(workers, self.workers or workers)
        return workers

    def __exit__(self, *_: object) -> None:
        _thread.workers = self.had
        if not self.had:
            blas.limit.hold(False)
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
        try:
            self._begin(is_owner=True)
            self.work(is_owner=True)
            while self.has_more.get():
                self.work(is_owner=True)
        except BaseException as interrupt:  # the helpers stop too
            self.errors[-1] = interrupt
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
        self.clear()

    def clear(self) -> None:
        """A forked process starts without threads."""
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
        blas.limit_for_good()
        while True:
            jobs.get().work()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.clear)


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
