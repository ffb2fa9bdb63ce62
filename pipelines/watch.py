"""What a run shows on stderr, and how it hears Ctrl-C."""

import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tqdm import tqdm

from fnnet import Progress
from fnnet.metrics import Epoch
from pipelines.terms import worded
from pipelines.text import printable


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work, and what was reached is saved."""

    def __init__(self, message: str, number: int = signal.SIGINT) -> None:
        super().__init__(message)
        self.number = number


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Inside, the first SIGINT or SIGTERM only lands in the list. A second one acts as usual."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def note(number: int, _: Any) -> None:
        received.append(number)
        signal.signal(number, before[number])

    before: dict[int, Any] = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def say(*lines: str) -> None:
    """Lines of progress, above any bar. The work goes on if nobody reads them any more."""
    with suppress(OSError):
        for line in lines:
            tqdm.write(printable(worded(line)), file=sys.stderr)


def _epoch_line(epoch: Epoch, epochs: int) -> str:
    line = f"epoch {epoch.epoch:{len(str(epochs))}}/{epochs}"
    for part in ("train", "validation"):
        loss, error = getattr(epoch, f"{part}_loss"), getattr(epoch, f"{part}_error")
        line += "" if loss is None else f"  {part} loss {loss:.4f}"
        line += "" if error is None else f" error {error:6.2%}"
    return line + (f"  rate ×{epoch.rate_scale:g}" if epoch.rate_scale != 1 else "")


def shown(stream: Iterable[Progress], first: int, last: int, epochs: int, every: int) -> Iterator[Progress]:
    """Passes the stream on, with a bar on a terminal and a line after each `every` steps, which are whole epochs."""
    started = time.monotonic()
    with tqdm(
        total=last, initial=first, unit="step", leave=False, disable=None, smoothing=0.02, dynamic_ncols=True
    ) as bar:
        for progress in stream:
            bar.update()
            state = progress.state
            if progress.epoch_ended and (state.step % every == 0 or state.step == last):
                left = (time.monotonic() - started) / (state.step - first) * (last - state.step)
                say(_epoch_line(progress.history[-1], epochs) + (f"  ETA {tqdm.format_interval(left)}" if left else ""))
            elif state.step % 10 == 0 and state.tally.samples:
                bar.set_postfix_str(f"loss {state.tally.loss:.4f}", refresh=False)
            yield progress
