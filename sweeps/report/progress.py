"""Progress on standard error: redrawn in place on a terminal, and as occasional plain lines elsewhere."""

import sys
import time
from collections import Counter
from types import TracebackType
from typing import TYPE_CHECKING, Self

from .terminal import judged_key, status_counts
from .text import Stored, count, duration, mean_and_spread, printable

if TYPE_CHECKING:
    from rich.live import Live


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def progress_lines(summary: Stored, workers: int, seconds_left: float | None) -> list[str]:
    statuses: Counter[str] = sum(map(Counter, summary["statuses"].values()), Counter())
    done = summary["trials"] - statuses.pop("unfinished", 0)
    parts = [f"{done:,}/{summary['trials']:,} trials done" + (f" ({status_counts(statuses)})" if done else "")]
    parts.append(count(workers, "worker") if workers else "waiting for a worker")
    if workers and seconds_left is not None:
        parts.append(f"about {duration(max(1, seconds_left / workers))} left")
    best = ((name, mean_and_spread(result, judged_key(summary))) for name, result in summary["families"].items())
    return [", ".join(parts), *(f"best {name} {score}" for name, score in best)]


class Progress:
    def __init__(self) -> None:
        self._live: Live | None = None
        self._began = time.monotonic()
        self._next_line = self._began + 5

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live

            self._live = Live(console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False)
            self._live.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._live:
            self._live.stop()

    def show(self, lines: list[str]) -> None:
        now = time.monotonic()
        if self._live:
            from rich.text import Text

            self._live.update(Text(printable(f"[{duration(now - self._began)}] " + "\n  ".join(lines))), refresh=True)
        elif now >= self._next_line:
            say(f"[{duration(now - self._began)}] " + "; ".join(lines))
            self._next_line = now + min(60.0, max(5.0, (now - self._began) / 10))
