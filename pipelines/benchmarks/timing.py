"""The clock."""

import statistics
import time
from collections.abc import Callable, Iterable

MARK = "round: "  # begins the line on which a worker reports
Work = Callable[[], object]


def seconds(work: Work, budget: float = 0.0, least: int = 1) -> float:
    """The median time of a call, over `least` calls or as many as fit in `budget` seconds."""
    times: list[float] = []
    end = time.perf_counter() + budget
    while len(times) < least or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def fastest(forms: Iterable[Work]) -> Work:
    """Tries each form of a peer's work, after a warm-up."""
    return min(forms, key=lambda work: (work(), work(), seconds(work, 0.2))[2])
