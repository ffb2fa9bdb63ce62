"""Projects the speed of a training step onto more cores than this machine has.

The step is cut up as it would be for so many cores, but its tasks run one after another, and each is timed. A
simulation then plays them on threads that share the interpreter's lock. Recorded NumPy calls and the updates let go of
that lock, and all else is taken to hold it. The cost of moving data from one core's cache to another's is left out.
"""

import heapq
import statistics
import time
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple
from unittest.mock import patch

from fnnet.core.checks import at_least, require
from fnnet.execution import programs, threads
from pipelines.benchmarks.cases import BARE, CASES
from pipelines.benchmarks.timing import Work, seconds
from pipelines.benchmarks.with_fnnet import prepare
from pipelines.text import table

WAKE = 20e-6  # seconds until a sleeping thread runs
CALL, TASK = 2e-6, 15e-6  # seconds for which a recorded call, and a task of plain NumPy, hold the lock
CORES = (2, 4, 8, 16)


class Span(NamedTuple):
    """A thread holds the lock for some seconds, and then computes without it."""

    held: float
    free: float = 0.0


Trace = list[Any]  # spans, and phases, which are lists with a trace for each thread


def simulate(trace: Trace) -> float:
    """The seconds that a trace takes, if each of its threads has a core."""
    order, now, unlocked = count(), 0.0, 0.0
    ready: list[tuple[float, int, Iterator, Any]] = [(0.0, next(order), iter(trace), None)]
    while ready:
        now, _, events, parent = heapq.heappop(ready)
        event = next(events, None)
        if isinstance(event, Span):
            waits, unlocked = unlocked > now, max(now, unlocked) + event.held
            heapq.heappush(ready, (unlocked + WAKE * waits + event.free, next(order), events, parent))
        elif event is not None:
            waiting = {"for": len(event), "events": events, "parent": parent}
            for index, own in enumerate(event):
                heapq.heappush(ready, (now + WAKE * (index > 0), next(order), iter(own), waiting))
        elif parent:
            parent["for"] -= 1
            if not parent["for"]:
                heapq.heappush(ready, (now, next(order), parent["events"], parent["parent"]))
    return now


class _Tracer:
    """Stands in for the pool of threads, and for the loop that makes recorded calls."""

    def __init__(self) -> None:
        self.trace: Trace = []
        self.since = time.perf_counter()

    def note(self, most_held: float = float("inf")) -> None:
        taken = time.perf_counter() - self.since
        self.trace.append(Span(min(taken, most_held), max(0.0, taken - most_held)))
        self.since = time.perf_counter()

    def calls(self, operands: list[Any], calls: list[Any]) -> None:
        self.note()
        for function, pick in calls:
            function(*pick(operands))
            self.note(CALL)

    def job(self, job: Any) -> None:
        self.note()
        outer = self.trace
        for tasks in job.phases:
            lanes: list[Trace] = [[] for _ in range(min(job.threads, len(tasks)))]
            busy = [0.0] * len(lanes)
            for task in tasks:
                lane, self.trace, self.since = busy.index(min(busy)), [], (start := time.perf_counter())
                with threads.steady(job.workers):
                    job.function(task)
                self.note() if self.trace else self.note(TASK)
                lanes[lane] += self.trace
                busy[lane] += self.since - start
            outer.append(lanes)
        self.trace, self.since = outer, time.perf_counter()


def _projected(step: Work, cores: int) -> float:
    tracer = _Tracer()
    with (
        patch.object(threads, "cores", lambda: cores),
        patch.object(threads._Pool, "grow", lambda *_: None),
        patch.object(threads._Job, "run", lambda job: tracer.job(job)),
        patch.object(programs, "_run", tracer.calls),
    ):
        for _ in range(2):  # the first warms the caches
            tracer.trace, tracer.since = [], time.perf_counter()
            step()
            tracer.note()
    return simulate(tracer.trace)


def project(cases: Sequence[str] = (), rounds: int = 5) -> list[dict[str, Any]]:
    """For each case, its speed over that on one core: projected for several numbers of cores, and measured here."""
    rows, steps = [], [name for name, case in CASES.items() if case.optimizer not in (None, BARE)]
    require(set(cases) <= set(steps), f"only training steps can be projected: {', '.join(steps)}")
    at_least(1, rounds=rounds)
    for name in cases or ("train", "one_shard", "train_512", "vgg"):
        step, alone = prepare(CASES[name]), prepare(CASES[name], workers=1)
        gains = []
        for _ in range(1 + rounds):
            one, here = seconds(alone, least=3), seconds(step, least=3)
            gains.append([one / here, *(one / _projected(step, cores) for cores in CORES)])
        measured, *projected = map(statistics.median, zip(*gains[1:], strict=True))
        rows.append(
            {
                "case": name,
                "cores": threads.cores(),
                "measured": measured,
                "projected": dict(zip(CORES, projected, strict=True)),
            }
        )
    return rows


def as_text(rows: list[dict[str, Any]]) -> str:
    """The rows for the terminal."""
    header = ("case", f"measured on {rows[0]['cores']} cores", *(f"projected on {cores}" for cores in CORES))
    return table(
        header,
        [(row["case"], *(f"{gain:.2f}×" for gain in (row["measured"], *row["projected"].values()))) for row in rows],
        1,
    )
