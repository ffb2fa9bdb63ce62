"""Runs independent tasks on threads, with BLAS held to one thread.

This module has the only two effects in `fnnet`, and neither shows in a result. BLAS gives other bits on two threads
than on one, so it is limited to one for as long as any caller is inside `parallel_map`. And the allocator is warmed up
at import.
"""

import _thread
import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")
BUFFER = 1024  # NumPy copies strided runs shorter than its buffer, and those of pooling are about this long

# glibc returns large freed blocks to the kernel, and pays for each with page faults when it needs the memory again.
# Freeing one block of just under 32 MiB raises its idea of "large" as far as it goes.
np.empty(31 << 20, np.uint8)


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _limit_blas(limits: list[int] | None = None) -> list[int]:
    """Sets each library's threads, to one by default, and returns how many they had."""
    before = [library.get_num_threads() for library in _blas()]
    for library, had, threads in zip(_blas(), before, limits or repeat(1), strict=False):
        if had != threads:
            # Recent threadpoolctl ignores all threads but the first that set a limit, until told to forget that one.
            forget = getattr(library, "clear_controlling_thread", lambda force: None)
            forget(force=True)
            library.set_num_threads(threads)
            forget(force=True)
    return before


class _OneBlasThread:
    """The first thread in notes the limit, and the last out restores it. Each sets it, as some BLAS limit by thread."""

    def __init__(self) -> None:
        self.lock, self.callers = threading.Lock(), 0
        self.before: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            limits = _limit_blas()
            self.before = self.before if self.callers else limits
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                _limit_blas(self.before)


one_blas_thread = _OneBlasThread()


def blas_kernel() -> str:
    """The name of the processor family that BLAS has chosen its code for, such as "Haswell"."""
    return next((str(getattr(library, "architecture", library.internal_api)) for library in _blas()), "unknown")


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start(work: Callable[[], None]) -> _thread.LockType:
    """Starts a thread, and returns a lock that is held until its work is done. This is quicker than a `Thread`.

    Linux may queue a new thread behind its parent for milliseconds, while another core is idle. So the parent sleeps
    until the thread runs, and then wakes on a free core.
    """
    busy, starting = threading.Lock(), threading.Lock()

    def run() -> None:
        starting.release()
        with one_blas_thread:
            work()
        busy.release()

    busy.acquire()
    starting.acquire()
    _thread.start_new_thread(run, ())
    starting.acquire()
    return busy


def parallel_map(function: Callable[[T], R], tasks: Sequence[T], workers: int | None = None) -> list[R]:
    """`[function(task) for task in tasks]` on up to `workers` threads (one a core by default), the caller's included.

    Floating-point warnings are off inside: callers check their results instead.
    """
    results: dict[int, R] = {}
    errors: dict[int, BaseException] = {}
    queue = iter(range(len(tasks)))

    def work() -> None:
        index = -1
        try:
            with np.errstate(all="ignore"):
                np.setbufsize(BUFFER)  # like errstate, this ends with the block
                while not errors and (index := next(queue, -1)) >= 0:
                    results[index] = function(tasks[index])
        except BaseException as error:
            errors[index] = error

    with one_blas_thread:
        helpers = [_start(work) for _ in range(min(len(tasks), workers or cores()) - 1)] if len(tasks) > 1 else ()
        work()
        for busy in helpers:
            busy.acquire()
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(tasks))]
