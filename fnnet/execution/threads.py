"""Runs independent tasks on a lasting pool of threads, with BLAS held to one thread.

This module has all the effects in `fnnet`, and none shows in a result. It keeps the pool. It limits BLAS, which gives
other bits on two threads than on one. And it warms up the allocator.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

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
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, cores() - 1), "fnnet", _warm_up_allocator)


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
        _pool.cache_clear()


_blas = _OneBlasThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _blas.lock.acquire(),
        after_in_parent=lambda: _blas.lock.release(),
        after_in_child=_blas.after_fork,
    )


_thread = threading.local()


class steady:
    """Inside, arithmetic does not depend on the caller's settings: BLAS has one thread, and NumPy does not warn.

    Callers check their results instead. Entering again on the same thread costs next to nothing.
    """

    def __enter__(self) -> None:
        self.errstate = None if getattr(_thread, "is_steady", False) else np.errstate(all="ignore")
        if self.errstate:
            self.errstate.__enter__()
            np.setbufsize(BUFFER)  # this ends with the errstate
            _blas.count(+1)
            _thread.is_steady = True

    def __exit__(self, *_: object) -> None:
        if self.errstate:
            _thread.is_steady = False
            _blas.count(-1)
            self.errstate.__exit__(None, None, None)


def parallel_map(function: Callable[[T], R], tasks: Sequence[T], workers: int | None = None) -> list[R]:
    """`[function(task) for task in tasks]`, on one thread a core but at most `workers`, the caller's included."""
    if len(tasks) < 2 or workers == 1:
        with steady():
            return list(map(function, tasks))
    waiting, results = deque(enumerate(tasks)), [None] * len(tasks)
    errors: dict[int, BaseException] = {}

    def work() -> None:
        with steady():
            while not errors:
                try:
                    index, task = waiting.popleft()
                except IndexError:
                    return
                try:
                    results[index] = function(task)  # type: ignore[call-overload]
                except BaseException as error:
                    errors[index] = error

    helpers = []
    with suppress(RuntimeError):  # while the interpreter exits, the pool takes no work
        helpers = [_pool().submit(work) for _ in range(min(len(tasks), workers or len(tasks), cores()) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():  # one that has not started, because the pool is busy, is not waited for
            helper.result()
    if errors:
        raise errors[min(errors)]
    return results  # type: ignore[return-value]
