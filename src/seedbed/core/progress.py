"""Progress events, and the plain listener behind `verbose=True`."""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    stage: str  #: "seeding", "lloyd", "refine" or "choosing k"
    done: int
    total: int  #: an upper limit: a stage may finish sooner
    inertia: float | None = None


#: A listener that returns True asks the fit to stop as soon as it has a usable model.
Listener = Callable[[Progress], bool | None]


class Monitor:
    """Passes events to the listeners, and remembers whether one asked to stop."""

    def __init__(self, *listeners: Listener) -> None:
        self.listeners, self.stopped = listeners, False

    def report(self, stage: str, done: int, total: int, inertia: float | None = None) -> None:
        for listener in self.listeners:
            self.stopped |= bool(listener(Progress(stage, done, total, inertia)))


class Printer:
    """Prints to standard error the start of each stage, then a line every so often."""

    def __init__(self, seconds_apart: float = 0.5) -> None:
        self._seconds_apart, self._stage, self._printed_at = seconds_apart, "", 0.0

    def __call__(self, event: Progress) -> None:
        now = time.monotonic()
        if event.stage != self._stage or now - self._printed_at >= self._seconds_apart:
            self._stage, self._printed_at = event.stage, now
            inertia = "" if event.inertia is None else f", inertia {event.inertia:.6g}"
            print(f"{event.stage} {event.done}/{event.total}{inertia}", file=sys.stderr)
