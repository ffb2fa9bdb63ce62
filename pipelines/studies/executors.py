"""Where a study's trials are done: in local processes, on a Dask cluster, or by the user's own executor."""

import os
import pkgutil
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Executor, Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from toolz import identity

from fnnet import InputError, __version__
from fnnet.core.checks import require
from fnnet.execution.threads import cores
from pipelines.extras import need

SECONDS_TO_CONNECT, SECONDS_FOR_A_WORKER = 10, 20
GO_ON = "the finished runs are kept, and the same command goes on from there"


class Pool(NamedTuple):
    """An executor, how many trials it does at once, and what to pass it in place of the data.

    `check` raises an error if waiting for the executor has become useless.
    """

    executor: Executor
    slots: int
    data: Any
    check: Callable[[], None] = lambda: None

    def completed(self, futures: Iterable[Future]) -> Iterator[Future]:
        """The futures as they end."""
        waiting = set(futures)
        try:
            while waiting:
                done, waiting = wait(waiting, timeout=2, return_when=FIRST_COMPLETED)
                yield from sorted(done, key=lambda future: future.cancelled() or future.exception() is not None)
                if not done:
                    self.check()
        finally:
            for future in waiting:
                future.cancel()


@contextmanager
def pool(data: Any, executor: Executor | None, scheduler: str | None, workers: int | None) -> Iterator[Pool]:
    """The user's executor is theirs to shut down. Ours are closed, and their unfinished trials dropped."""
    require(scheduler is None or executor is None, "pass an executor or a scheduler, not both")
    require(scheduler is None or workers is None, "--workers does not apply to --scheduler, whose cluster has its own")
    try:
        if executor is not None:
            yield Pool(executor, workers or cores(), data)
        else:
            with _local(data, workers or cores()) if scheduler is None else _cluster(data, scheduler) as ours:
                yield ours
    except BrokenExecutor:
        raise InputError(f"a worker was killed, perhaps for lack of memory; {GO_ON}: try fewer --workers") from None


@contextmanager
def _local(data: Any, workers: int) -> Iterator[Pool]:
    import loky  # unlike the standard pool, it needs no main guard, and sends functions that a script defines

    executor = loky.ProcessPoolExecutor(workers, timeout=60, initializer=_serve, initargs=(os.getpid(),))
    try:
        yield Pool(executor, workers, data)
    finally:
        executor.shutdown(kill_workers=True)  # loky finds the processes with psutil


def _serve(caller_id: int) -> None:
    """A worker leaves Ctrl-C to the caller, and ends when the caller has gone."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            caller = psutil.Process(caller_id)
            while caller.is_running() and caller.status() != psutil.STATUS_ZOMBIE:
                time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(data: Any, address: str) -> Iterator[Pool]:
    distributed = need("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: cannot connect ({error})") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        _expect_fnnet(address, "the scheduler", lambda *call: {address: client.run_on_scheduler(*call)})
        _expect_workers(address, client)
        _expect_fnnet(address, "every worker", client.run)
        # As a task, the data travels once, and the scheduler can give it out again if a worker dies.
        shared, slots = client.submit(identity, data, pure=False), sum(client.nthreads().values())
        try:
            yield Pool(client.get_executor(pure=False), slots, shared, partial(_expect_workers, address, client))
        except (distributed.KilledWorker, CancelledError):
            raise InputError(f"--scheduler {address}: the scheduler or its workers were lost; {GO_ON}") from None


def _expect_workers(address: str, client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=SECONDS_FOR_A_WORKER)
    except TimeoutError:
        raise InputError(f"--scheduler {address} has no workers; start one with: dask worker {address}") from None


def _expect_fnnet(address: str, place: str, run: Callable[..., dict[str, str]]) -> None:
    versions = set()
    with suppress(ImportError):
        versions = set(run(pkgutil.resolve_name, "fnnet:__version__").values())
    require(versions == {__version__}, f"--scheduler {address}: install fnnet {__version__} on {place}, and restart it")
