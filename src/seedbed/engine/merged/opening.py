"""From a part to a shard, and from row numbers to parts."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from seedbed.engine.gathering import firsts_of
from seedbed.engine.parts import Each, Part, Runner
from seedbed.engine.passes import Picks
from seedbed.engine.runners.memory import in_memory
from seedbed.engine.shards.cpu import UnusableCell
from seedbed.engine.shards.dense import DenseShard


class Scaling(NamedTuple):
    column_factors: np.ndarray | None
    unit_rows: bool


def plain(array: Any) -> Any:
    """What came over a network may be read-only or unaligned, which kernels are not built for."""
    return None if array is None else np.require(array, requirements=("C", "W", "A"))


@contextmanager
def opened(part: Part, scaling: Scaling, weights: np.ndarray | None = None) -> Iterator[Any]:
    """A shard of the part's rows. Its errors count rows from the first of all."""
    try:
        factors = plain(scaling.column_factors)
        yield in_memory(part.rows(), plain(weights), part.threads, factors, scaling.unit_rows)
    except UnusableCell as error:
        raise UnusableCell(part.first + error.args[0], *error.args[1:]) from None


class Resident:
    """A shard that lasts from call to call, but has its rows only while they are `at_hand`."""

    def __init__(self, part: Part, scaling: Scaling, weights: np.ndarray | None) -> None:
        self.part, self._scaling, self._weights = part, scaling, weights
        self.store: Any = None

    @contextmanager
    def at_hand(self) -> Iterator[Any]:
        known = self.store is not None
        scaling = self._scaling
        if known and isinstance(self.store, DenseShard):  # which remembers its factors
            scaling = Scaling(None, False)
        with opened(self.part, scaling, None if known else self._weights) as fresh:
            if known:
                self.store.hold(fresh)
            else:
                self.store = fresh
                fresh.room, fresh.spare_bytes = self.part.zeros, self.part.spare_bytes
                if isinstance(fresh, DenseShard):
                    fresh.roam()
            try:
                yield self.store
            finally:
                self.store.let_go()


class Layout:
    """Which rows each part has."""

    def __init__(self, runner: Runner) -> None:
        self._place = runner.place
        self.starts = firsts_of(runner)

    @contextmanager
    def naming_files(self) -> Iterator[None]:
        try:
            yield
        except UnusableCell as error:
            row, *rest = error.args
            raise UnusableCell(row if isinstance(row, str) else self._place(row), *rest) from None

    def slices(self, values: np.ndarray | None) -> Each:
        """For every part, its share of an array with an entry for each row."""
        ends = zip(self.starts[:-1], self.starts[1:], strict=True)
        return {n: (None if values is None else values[a:b],) for n, (a, b) in enumerate(ends)}

    def split(self, rows: np.ndarray, *besides: np.ndarray) -> tuple[Each, np.ndarray]:
        """For the parts that have any, these rows by their numbers there. See `by_part`."""
        parts = np.searchsorted(self.starts, rows, "right") - 1
        return by_part(parts, rows - self.starts[parts], *besides)

    def furthest(self, answers: Iterable[tuple[Picks, Any, Any]], count: int) -> tuple[Picks, Any]:
        """The best of each part's picks, labels and scores. Of equals, the earliest."""
        best: list[np.ndarray] = []
        for start, (picks, *rest) in zip(self.starts[:-1], answers, strict=True):
            found = [picks.rows + start, *picks[1:], *rest]
            best = (
                [np.concatenate(pair) for pair in zip(best, found, strict=True)] if best else found
            )
            order = np.argsort(-best[-1], kind="stable")[:count]
            best = [values[order] for values in best]
        return Picks(*best[:4]), best[4]


def by_part(parts: np.ndarray, *arrays: np.ndarray) -> tuple[Each, np.ndarray]:
    """Each part's entries, and the indices that put its joined answers back in their order."""
    order = np.argsort(parts, kind="stable")
    numbers, firsts = np.unique(parts[order], return_index=True)
    runs = zip(numbers.tolist(), np.split(order, firsts[1:]), strict=False)
    return {n: tuple(array[run] for array in arrays) for n, run in runs}, np.argsort(order)


def locate(masses: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part that holds each share of all the masses, and the share of that part's."""
    ends = np.cumsum(masses)
    targets = shares * ends[-1]
    parts = np.minimum(np.searchsorted(ends, targets, "right"), np.flatnonzero(masses)[-1])
    within = (targets - np.append(0.0, ends)[parts]) / masses[parts]
    return parts, within.clip(0, np.nextafter(1, 0))
