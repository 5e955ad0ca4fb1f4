"""The seam between the canopy algorithms and rows under a distance.

A back end supplies `take`, `within` and `between`. The rest has a default built on those.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Self

import numpy as np

from seedbed.core.threads import Threads
from seedbed.kernels.canopy.dense import Groups
from seedbed.kernels.canopy.hits import Hits

#: Batches grow until they find about this many hits, and are cut back at many times that.
BATCH_HITS = 1 << 20
_FIRST_ROOM, _PAIRS_AT_ONCE = 1 << 15, 1 << 20

Search = Callable[[Hits, int, int], tuple[int, int, int]]


class Crowded(Exception):
    """A search found too many hits to hold. Ask about fewer queries at a time."""


def room_for(count: int) -> Hits:
    return Hits(np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count))


def joined(parts: list[Hits]) -> Hits:
    if len(parts) == 1:
        return parts[0]
    return Hits(*map(np.concatenate, zip(room_for(0), *parts, strict=True)))


def only(hits: Hits, chosen: np.ndarray | slice) -> Hits:
    return Hits(*(part[chosen] for part in hits))


def starts_of(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))


class Pace:
    """The size of the next batch. No result depends on it."""

    def __init__(self, limit: int) -> None:
        self.limit, self.size = limit, min(limit, 32)

    def follow(self, hits: int) -> None:
        self.size = max(1, min(self.limit, int(self.size * min(4, BATCH_HITS / (hits + 1)))))

    def back_off(self) -> None:
        self.size = max(1, self.size // 8)


class Measure(ABC):
    """A distance between rows. A blank row (no text, no direction) is infinitely far from all."""

    #: Whether a distance costs a call into Python, so that samples should be small.
    slow = False

    def __init__(self, height: int, threads: Threads, blank: np.ndarray | None = None) -> None:
        self.height, self.threads = height, threads
        self.blank = np.zeros(height, bool) if blank is None else blank
        #: Exact distances computed so far.
        self.measured = 0

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self:
        """Some of the rows, in memory."""

    @abstractmethod
    def _between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray: ...

    def between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The distance of each pair."""
        left, right = np.ascontiguousarray(left, np.int32), np.ascontiguousarray(right, np.int32)
        real = ~(self.blank[left] | self.blank[right]) if self.blank.any() else slice(None)
        left, right, out = left[real], right[real], np.full(len(left), np.inf)
        out[real] = self._between(left, right)
        self.measured += len(left)
        return out

    def across(self, left: Groups, right: Groups, weights: np.ndarray) -> np.ndarray:
        """The weighted sum, and the greatest, of the distances across each pair of groups."""
        widths = np.diff(right.starts)
        firsts, out = starts_of(np.diff(left.starts) * widths), np.zeros((2, len(widths)))
        for begin, end in pairwise([*range(0, firsts[-1], _PAIRS_AT_ONCE), firsts[-1]]):
            places = np.arange(begin, end)
            group = np.searchsorted(firsts, places, side="right") - 1
            down, along = np.divmod(places - firsts[group], widths[group])
            one = left.members[left.starts[group] + down]
            other = right.members[right.starts[group] + along]
            distances = self.between(one, other)
            np.add.at(out[0], group, distances * weights[one] * weights[other])
            np.maximum.at(out[1], group, distances)
        return out


class Rows(Measure):
    """Rows that can also be searched by radius."""

    #: The most queries that one search should have.
    batch_limit = 1 << 15
    #: Queries that cost about as much as starting a search does.
    least_batch = 32

    @abstractmethod
    def within(self, queries: Rows, radius: float, wanted: np.ndarray) -> Hits:
        """The wanted rows nearer than `radius` to each query. Neither may be blank."""

    def means(self, clusters: np.ndarray, weights: np.ndarray) -> Rows | None:
        """A row for each cluster, no further apart than the clusters' rows are on average."""
        return None

    def close_pairs(self, radius: float, leading: np.ndarray | None = None) -> Iterator[Hits]:
        """Each pair nearer than `radius`, once; if given, only those with a row in `leading`."""
        wanted, pace = ~self.blank, Pace(self.batch_limit)
        waiting = np.flatnonzero(wanted if leading is None else wanted & leading).astype(np.int32)
        # Pairs inside a batch are found twice, so it stays a small share of the rows.
        pace.limit = min(pace.limit, max(self.least_batch, self.height // 16))
        pace.size = min(pace.limit, self.least_batch)
        while len(waiting):
            batch = waiting[: pace.size]
            try:
                hits = self.within(self.take(batch), radius, wanted)
            except Crowded:
                pace.back_off()
                continue
            pace.follow(len(hits.rows))
            wanted[batch], waiting = False, waiting[len(batch) :]
            hits = hits._replace(queries=batch[hits.queries])
            yield only(hits, wanted[hits.rows] | (hits.queries < hits.rows))

    def _collect(self, prepare: Callable[[], Search], units: int, cycles: float) -> Hits:
        """Run a search kernel over its units, with more room whenever it stops short."""
        allowed = [16 * BATCH_HITS + self.height]

        def run(begin: int, end: int) -> tuple[list[Hits], int]:
            search, parts, size, measured = prepare(), [], _FIRST_ROOM, 0
            while begin < end:
                room = room_for(size)
                begin, used, count = search(room, begin, end)
                parts.append(only(room, slice(used)))
                size, measured = min(4 * size, BATCH_HITS + self.height), measured + count
                allowed[0] -= used
                if allowed[0] < 0:
                    raise Crowded
            return parts, measured

        answers = self.threads.over_rows(run, units, 1, cycles) if units else []
        self.measured += sum(measured for _, measured in answers)
        return joined([part for parts, _ in answers for part in parts])
