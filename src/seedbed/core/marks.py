"""How far a fit has come, in a form from which it can go on.

A resumed fit runs the same code from the top. Each loop asks for its mark, and skips to where
that mark was last reached. Marks are known by the order in which they are asked for, and reaching
one forgets those asked for since, so the trail is about as long as the loops are deep.
"""

from collections.abc import Callable
from typing import Any

import numpy as np


def frozen(value: Any) -> Any:
    """A copy made of lists, dicts, arrays and plain values."""
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, list | tuple | set):
        return [frozen(each) for each in value]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return value.copy()
    return frozen(value.state()) if hasattr(value, "state") else value


def thaw(holder: Any, state: Any) -> None:
    if isinstance(holder, np.random.Generator):
        holder.bit_generator.state = state
    else:
        holder.restore(state)


class Mark:
    """This one belongs to no trail, and keeps nothing."""

    #: The values that were last reached, if the fit is resuming.
    saved: list[Any] | None = None

    def reach(self, *values: Any) -> None:
        """Call it after an `assign`, at the end of a turn of the loop."""


NO_MARK = Mark()


class Trail:
    def __init__(self, entries: list[Any], on_reach: Callable[[], None]) -> None:
        self.entries, self.on_reach = entries, on_reach
        self.next = 0


class TrailMark(Mark):
    def __init__(
        self, trail: Trail, name: str, holders: tuple[Any, ...], stopped: Callable[[], bool]
    ) -> None:
        self._stopped = stopped
        self._trail, self._name, self._holders, self._place = trail, name, holders, trail.next
        trail.next += 1
        if self._place >= len(trail.entries) or trail.entries[self._place][0] != name:
            trail.entries[self._place :] = [[name]]
        elif reached := frozen(trail.entries[self._place][1:]):
            states, self.saved = reached
            for holder, state in zip(holders, states, strict=True):
                thaw(holder, state)

    def reach(self, *values: Any) -> None:
        if not self._stopped():  # what follows a stop is no part of the full fit
            trail = self._trail
            trail.entries[self._place :] = [frozen([self._name, self._holders, values])]
            trail.next = self._place + 1
            trail.on_reach()
