"""A progress bar that appears only once work has proved long."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

# Seconds before the bar appears: quick calls print nothing and never import tqdm.
DELAY = 2.0


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """One bar at a time. Any thread may count work, but only the calling one draws."""

    def __init__(self, shown: bool | None) -> None:
        self._shown = shown
        self._due = time.monotonic() + DELAY
        self._caller = threading.get_ident()
        self._bar: Any = None
        self._stage, self._total, self._done = "", 0.0, 0.0
        self.check: Callable[[], None] | None = None
        """Called whenever work is counted. It raises to stop that work."""
        self._job: tuple[float, float] | None = None
        """Within `over`: where the current job's share of the bar starts, and its width."""

    def begin(self, stage: str, total: float) -> None:
        """Start a stage of about ``total`` units of work. The backends count in ordered pairs of rows."""
        if threading.get_ident() == self._caller:
            self.close()
            self._stage, self._total, self._done = self._stage if self._job else stage, float(total), 0.0

    def advance(self, amount: float) -> None:
        if self.check is not None:
            self.check()
        self._done += amount
        if self._total > 0 and threading.get_ident() == self._caller:
            start, width = self._job or (0.0, 1.0)
            self._show(start + width * min(1.0, self._done / self._total))

    def over[Job](self, stage: str, jobs: Iterable[Job], count: int) -> Iterator[Job]:
        """Yield ``jobs`` under one bar. Stages that begin within a job move the bar along that job's share."""
        self.begin(stage, 0)
        outer = self._job
        start, width = outer or (0.0, 1.0)
        try:
            for done, job in enumerate(jobs):
                self._job, self._total = (start + width * done / count, width / count), 0.0
                self.advance(0)
                self._show(self._job[0])
                yield job
        finally:
            self._job = outer
            self.close()

    def counting[Job](self, stage: str, results: Iterable[Job], count: int) -> Iterator[Job]:
        """Yield the ``results`` of work that is done elsewhere, as one stage."""
        self.begin(stage, count)
        for result in results:
            self.advance(1)
            yield result

    def _show(self, share: float) -> None:
        if time.monotonic() < self._due:
            return
        if self._bar is not None:
            self._bar.update(max(0.0, 100 * share - self._bar.n))
        elif self._shown or (self._shown is None and _is_watched()):
            from tqdm.auto import tqdm

            layout = "{l_bar}{bar}| {remaining} left"
            self._bar = tqdm(desc=self._stage, total=100, initial=100 * share, leave=False, bar_format=layout)

    def close(self) -> None:
        self._total = 0.0
        if self._bar is not None and self._job is None:
            self._bar.close()
            self._bar = None
