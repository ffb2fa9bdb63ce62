"""Where a study's runs are done: in local processes, on a Dask cluster, or by the user's own executor."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any, NamedTuple

from toolz import identity

from fnnet import InputError
from fnnet.execution.threads import cores
from pipelines.extras import need


class Pool(NamedTuple):
    """An executor, how many runs it does at once, and what to pass it in place of the data."""

    executor: Executor
    slots: int
    data: Any


@contextmanager
def pool(data: Any, executor: Executor | None, scheduler: str | None, workers: int | None) -> Iterator[Pool]:
    """The user's executor is theirs to shut down. Ours are closed, and their unfinished runs dropped."""
    if executor is not None:
        yield Pool(executor, workers or cores(), data)
    elif scheduler is not None:
        try:
            client = need("distributed", "dask").Client(scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler {scheduler}: cannot connect ({error})") from None
        with client, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # As a task, the data travels once, and the scheduler can give it out again if a worker dies.
            shared = client.submit(identity, data, pure=False)
            yield Pool(client.get_executor(pure=False), max(1, sum(client.nthreads().values())), shared)
    else:
        import loky  # unlike the standard pool, it needs no main guard, and sends functions that a script defines

        local = loky.ProcessPoolExecutor(workers or cores(), timeout=60, initializer=_leave_signals_to_the_caller)
        try:
            yield Pool(local, workers or cores(), data)
        finally:
            local.shutdown(kill_workers=True)


def _leave_signals_to_the_caller() -> None:
    """A worker ignores Ctrl-C, and ends when the caller has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    caller = os.getppid()

    def watch() -> None:
        while os.getppid() == caller:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
