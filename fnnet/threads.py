"""Runs independent tasks on threads, with BLAS held to one thread.

This module has the only two effects in `fnnet`, and neither shows in a result. BLAS gives other bits on two threads
than on one, so it is limited to one for as long as any caller is inside `parallel_map`. And the allocator is warmed up
at import.
"""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

# glibc returns large freed blocks to the kernel, and pays for each with page faults when it needs the memory again.
# Freeing one block of just under 32 MiB raises its idea of "large" as far as it goes.
np.empty(31 << 20, np.uint8)


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _OneBlasThread:
    """The first caller in sets the process-wide limit, and the last one out restores it."""

    def __init__(self) -> None:
        self.lock, self.callers = threading.Lock(), 0
        self.before: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.callers:
                self.before = [library.get_num_threads() for library in _blas()]
                for library in _blas():
                    library.set_num_threads(1)
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                for library, threads in zip(_blas(), self.before, strict=True):
                    library.set_num_threads(threads)


one_blas_thread = _OneBlasThread()


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(function: Callable[[T], R], tasks: Sequence[T], workers: int | None = None) -> list[R]:
    """`[function(task) for task in tasks]` on up to `workers` threads (one a core by default), the caller's included.

    Floating-point warnings are off inside: callers check their results instead.
    """
    results: dict[int, R] = {}
    errors: dict[int, BaseException] = {}
    queue = iter(range(len(tasks)))

    def work() -> None:
        with np.errstate(all="ignore"):
            np.setbufsize(BUF)
            for index in queue:
                try:
                    results[index] = function(tasks[index])
                except BaseException as error:
                    errors[index] = error
                if errors:
                    return

    threads = min(len(tasks), workers or cores()) if len(tasks) > 1 else 1
    helpers = [threading.Thread(target=work) for _ in range(threads - 1)]
    with one_blas_thread:
        for helper in helpers:
            helper.start()
        work()
        for helper in helpers:
            helper.join()
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(tasks))]

BUF = int(os.environ.get("BUF", 8192))
