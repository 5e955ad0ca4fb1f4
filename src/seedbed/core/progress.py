"""Progress events, and the plain listener behind `verbose=True`."""

import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from seedbed.core.marks import NO_MARK, Mark, Trail, TrailMark

#: The pace is taken over this many events or this many seconds, whichever is more.
_PACE_EVENTS, _PACE_SECONDS = 5, 2.0


class Progress(NamedTuple):
    stage: str  #: "seeding", "lloyd", "refine" or "choosing k"
    done: int
    total: int  #: an upper limit: a stage may finish sooner
    inertia: float | None = None
    #: Until this stage reaches its limit, at its recent pace. None before there is a pace.
    seconds_left: float | None = None

    def time_left(self) -> str:
        """Such as "up to 3 min left"; empty if that is unknown or under a second."""
        if (seconds := self.seconds_left or 0) < 1:
            return ""
        if seconds < 5400:
            return f"up to {f'{seconds:.0f} s' if seconds < 90 else f'{seconds / 60:.0f} min'} left"
        return f"up to {seconds / 3600:.1f} h left"


#: A listener that returns True asks the fit to stop as soon as it has a usable model.
Listener = Callable[[Progress], bool | None]


class Monitor:
    """Passes events to the listeners, and remembers whether one asked to stop."""

    def __init__(self, *listeners: Listener) -> None:
        self.listeners, self.stopped = listeners, False
        self.trail: Trail | None = None  #: given a checkpoint
        self._stage, self._recent = "", deque[tuple[float, int]]()

    def report(
        self,
        stage: str,
        done: int,
        total: int,
        inertia: float | None = None,
        steps_left: float | None = None,
    ) -> None:
        """`steps_left` is for a stage whose real limit is not `total`."""
        if not self.listeners:
            return
        pace = self._seconds_each(stage, done)
        steps = max(0, total - done if steps_left is None else steps_left)
        event = Progress(stage, done, total, inertia, None if pace is None else pace * steps)
        for listener in self.listeners:
            self.stopped |= bool(listener(event))

    def _seconds_each(self, stage: str, done: int) -> float | None:
        now, recent = time.monotonic(), self._recent
        if stage != self._stage or done <= recent[-1][1]:
            self._stage = stage
            recent.clear()
        recent.append((now, done))
        while len(recent) > _PACE_EVENTS and now - recent[1][0] > _PACE_SECONDS:
            recent.popleft()
        return (now - recent[0][0]) / (done - recent[0][1]) if len(recent) > 1 else None

    def mark(self, name: str, *holders: Any) -> Mark:
        """A loop's place on the trail. On resuming, the holders are put back as they were there.

        A holder is a random generator, or has `state` and `restore`.
        """
        if self.trail is None or self.stopped:
            return NO_MARK
        return TrailMark(self.trail, name, holders, lambda: self.stopped)

    def once(
        self, name: str, compute: Callable[[], Any], *holders: Any, whole: bool = False
    ) -> Any:
        """What `compute` gives, or gave before. A `whole` stage has no marks within it."""
        mark, trail = self.mark(name, *holders), self.trail
        if mark.saved:
            return mark.saved[0]
        self.trail = None if whole else trail
        try:
            value = compute()
        finally:
            self.trail = trail
        mark.reach(value)
        return value


class Printer:
    """Prints to standard error the start of each stage, then a line every so often."""

    def __init__(self, seconds_apart: float = 0.5) -> None:
        self._seconds_apart, self._stage, self._printed_at = seconds_apart, "", 0.0

    def __call__(self, event: Progress) -> None:
        now = time.monotonic()
        if event.stage != self._stage or now - self._printed_at >= self._seconds_apart:
            self._stage, self._printed_at = event.stage, now
            inertia = "" if event.inertia is None else f"inertia {event.inertia:.6g}"
            parts = f"{event.stage} {event.done}/{event.total}", inertia, event.time_left()
            print(", ".join(filter(None, parts)), file=sys.stderr)
