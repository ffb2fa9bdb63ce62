"""Holds BLAS, the library behind NumPy's matrix products, to one thread. On two it would give other bits."""

import os
import threading
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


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


def limit_for_good() -> None:
    """For a thread of the pool. Where the limit is one for the process, the owner of each job holds it."""
    for library in filter(_limits_each_thread, _libraries()):
        _limit(library, 1)


class _OneThread:
    """Holds BLAS to one thread. The first thread in notes each limit, and the last one out restores it.

    Each step may safely be done twice. So if Ctrl-C cuts one short, the thread's next call puts that right.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.held: dict[tuple[Any, int | None], tuple[set[int], int]] = {}  # (library, thread) -> holders, old limit

    def hold(self, holds: bool) -> None:
        """Notes that this thread has come, or gone."""
        thread = threading.get_ident()
        with self.lock:
            for library in _libraries():
                scope = library, thread if _limits_each_thread(library) else None
                if scope not in self.held:
                    self.held[scope] = set(), library.get_num_threads()
                holders, had = self.held[scope]
                holders.add(thread) if holds else holders.discard(thread)
                _limit(library, 1 if holders else had)
                if not holders:
                    del self.held[scope]

    def after_fork(self) -> None:
        """The parent's other threads do not exist in the child, so nobody would release what they hold."""
        for (library, thread), (_, had) in self.held.items():
            if thread is None:
                _limit(library, had)
        self.lock, self.held = threading.Lock(), {}


limit = _OneThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: limit.lock.acquire(),
        after_in_parent=lambda: limit.lock.release(),
        after_in_child=limit.after_fork,
    )
