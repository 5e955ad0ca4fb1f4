"""Walking through a grid of settings, side by side and within limits."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.progress import Listener, Monitor
from seedbed.core.threads import Threads

Settings = dict[str, Any]

#: Without a limit on models or seconds, a larger grid is refused.
MOST_COMBINATIONS = 100_000
_BATCH = 512
#: Larger inputs are fitted one at a time on all threads, so that memory is that of one fit.
_MOST_CELLS_SIDE_BY_SIDE = 10_000_000
#: On smaller ones Python takes most of a fit's time, and threads would only queue for it.
_LEAST_CELLS_SIDE_BY_SIDE = 20_000


class Grid:
    """The combinations of a dict of lists, or of several such dicts. None is made until needed."""

    def __init__(self, grid: Any) -> None:
        parts = list(grid) if isinstance(grid, list | tuple) else [grid]
        if not parts or not all(isinstance(part, Mapping) for part in parts):
            raise InputError(f"the grid must be a dict of lists, or a list of them; got {grid!r}")
        self._parts = [{name: _values(name, part[name]) for name in part} for part in parts]
        self._sizes = [math.prod(map(len, part.values())) for part in self._parts]
        self.size = sum(self._sizes)
        self.names = list(dict.fromkeys(itertools.chain(*self._parts)))

    def __getitem__(self, place: int) -> Settings:
        """The last name changes fastest."""
        part = 0
        while place >= self._sizes[part]:
            place, part = place - self._sizes[part], part + 1
        settings: Settings = dict.fromkeys(self._parts[part])
        for name, values in reversed(self._parts[part].items()):
            place, choice = divmod(place, len(values))
            settings[name] = values[choice]
        return settings

    def walk(self, random: np.random.Generator | None, limited: bool) -> Iterator[Settings]:
        """Every combination once: in order, or shuffled if there is a random stream."""
        if self.size > (most := 2**62 if limited else MOST_COMBINATIONS):
            advice = "" if limited else " without a limit on models or seconds"
            raise InputError(
                f"the grid has {self.size:,} combinations; the most is {most:,}{advice}"
            )
        places = range(self.size) if random is None else _shuffled(self.size, random)
        return map(self.__getitem__, places)

    def values(self, name: str, default: Any) -> Iterator[Any]:
        return (value for part in self._parts for value in part.get(name, [default]))


def _values(name: Any, values: Any) -> Any:
    if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray) or not len(values):
        raise InputError(f"the grid needs a list of values for {name!r}; got {values!r}")
    return values.tolist() if isinstance(values, np.ndarray) and values.ndim == 1 else values


def _shuffled(size: int, random: np.random.Generator) -> Iterator[int]:
    """Fisher and Yates's shuffle, storing only the places that were swapped."""
    swapped: dict[int, int] = {}
    for place in range(size):
        other = int(random.integers(place, size))
        yield swapped.get(other, other)
        swapped[other] = swapped.pop(place, place)


def identity(value: Any) -> Any:
    """A key, equal for equal settings. Arrays, tables and functions equal only themselves."""
    if isinstance(value, Mapping):
        return frozenset((name, identity(each)) for name, each in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(identity, value))
    return value if isinstance(value, str | int | float | np.generic | None) else (id(value), ...)


def differ(values: Iterable[Any]) -> bool:
    return any(identity(one) != identity(other) for one, other in itertools.pairwise(values))


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self.at = math.inf if seconds is None else time.monotonic() + seconds

    @property
    def has_passed(self) -> bool:
        return time.monotonic() >= self.at

    def after(self, listener: Listener | None) -> Listener:
        """A callback that calls the listener, and ends the fit when the time is up."""
        return lambda event: bool(listener and listener(event)) or self.has_passed


class Trial(NamedTuple):
    number: int
    settings: Settings
    outcome: Any  #: None if it failed
    error: str | None
    seconds: float


def fits_at_once(X: Any, threads: Threads) -> int:
    cells = X.nnz if hasattr(X, "nnz") else math.prod(getattr(X, "shape", (len(X),)))
    side_by_side = _LEAST_CELLS_SIDE_BY_SIDE <= cells <= _MOST_CELLS_SIDE_BY_SIDE
    return threads.usable(math.inf) if side_by_side else 1


def run_trials(
    combinations: Iterator[Settings],
    attempt: Callable[[int, Settings], Any],
    at_once: int,
    most_models: int,
    deadline: Deadline,
    monitor: Monitor,
) -> list[Trial]:
    """Attempt each until `most_models` have succeeded. Only a deadline makes timing matter."""
    numbered, successes, lock = enumerate(combinations), 0, threading.Lock()
    trials: list[Trial] = []

    def is_over() -> bool:
        return monitor.stopped or deadline.has_passed

    def run(number: int, settings: Settings) -> Trial | None:
        nonlocal successes
        if number and is_over():
            return None
        began, outcome, error = time.perf_counter(), None, None
        try:
            outcome = attempt(number, settings)
        except InputError as failure:
            error = str(failure)
        except Exception as failure:
            error = f"{type(failure).__name__}: {failure}"
        with lock:
            successes += error is None
            monitor.report("searching", successes, most_models)
        return Trial(number, settings, outcome, error, time.perf_counter() - began)

    while not (trials and is_over()):
        if not (batch := list(itertools.islice(numbered, min(_BATCH, most_models - successes)))):
            break
        trials += filter(None, Threads().map(run, batch, at_once))
    return trials
