"""The sweep over rows that a runner holds in parts.

Whether a listed row becomes a centre depends only on the rows before it. So each round fetches the
next listed rows, sweeps them in memory, and takes their centres to the parts. A row's label is a
centre nearer than `tight`, so `loose` plays no part until the members are asked for.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from seedbed.canopy.rows import Measure, Rows
from seedbed.canopy.sweep import make_canopies, place_rows
from seedbed.canopy.thresholds import Thresholds
from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.engine.gathering import firsts_of, stacked, take_rows
from seedbed.engine.parts import Part, Runner

#: A round fetches at most this share of the rows, since they are searched twice.
_ROUND_SHARE, _LEAST_ROUND = 1 / 8, 256
#: Of the memory allowed, for a round's rows as they are fetched, and for all the centres.
_FETCHED_SHARE, _CENTERS_SHARE = 1 / 24, 1 / 3
_BINS = 512


class View(Protocol):
    """*Items* are what a metric reads: a matrix, or an array of strings or other objects."""

    def items(self, part: Part) -> Any: ...

    def rows(self, items: Any, threads: Threads) -> Rows: ...

    def whole(self, part: Part) -> tuple[Any, Rows]:
        """Both, with an error that gives the number of a faulty row among all rows."""


class Swept(NamedTuple):
    centers: np.ndarray
    items: Any  #: of the centres
    labels: Any
    distances: Any


def _size(items: Any) -> int:
    if sparse.issparse(items):
        return 12 * items.nnz + 8 * items.shape[0]
    if items.dtype == object:  # a letter gives a trigram, with its place in an index
        return sum(100 + 12 * len(each) if isinstance(each, str) else 1000 for each in items)
    return int(items.nbytes)


class _Listing:
    """A part's share of the list. A row's *turn* is its place there."""

    def __init__(self, part: Part, view: View) -> None:
        self._part, self._view, (items, rows) = part, view, view.whole(part)
        self._blanks, self._facts = np.flatnonzero(rows.blank), (_size(items), rows.slow)
        kinds = bool, np.int64, np.int32, np.float64
        self._listed, self._turns, self._labels, self._distances = (
            part.zeros(part.height, kind) for kind in kinds
        )
        self._listed[:], self._turns[:] = ~rows.blank, part.first + np.arange(part.height)
        self._labels[:], self._distances[:] = -1, np.inf

    def facts(self) -> tuple[np.ndarray, int, bool]:
        return self._part.first + self._blanks, *self._facts

    def reorder(self, turns: np.ndarray) -> None:
        self._turns[:] = turns

    def count_listed(self, edges: np.ndarray) -> tuple[np.ndarray]:
        bins = np.searchsorted(edges, self._turns[self._listed], "right")
        return (np.bincount(bins, minlength=len(edges)),)

    def listed_before(self, turn: int) -> tuple[np.ndarray, np.ndarray, Any] | None:
        if not len(chosen := np.flatnonzero(self._listed & (self._turns < turn))):
            return None
        return self._turns[chosen], self._part.first + chosen, self._view.items(self._part)[chosen]

    def enrol(self, centers: Any, first: int, tight: float, only_listed: bool) -> tuple[int]:
        """Meet the centres of the canopies numbered from `first`. Returns the rows still listed."""
        view, threads = self._view, self._part.threads
        chosen = np.flatnonzero(self._listed) if only_listed else np.arange(self._part.height)
        if not len(chosen):
            return (0,)
        items = view.items(self._part)
        rows = view.rows(items if len(chosen) == self._part.height else items[chosen], threads)
        met = place_rows(rows, view.rows(centers, threads), Thresholds(tight, tight), only_listed)
        closer = met.distances < self._distances[chosen]
        chosen = chosen[closer]
        self._labels[chosen], self._distances[chosen] = (
            first + met.labels[closer],
            met.distances[closer],
        )
        self._listed[chosen] = False
        return (int(np.count_nonzero(self._listed)),)

    def isolate_blanks(self, first: int) -> None:
        self._labels[self._blanks] = first + np.arange(len(self._blanks))
        self._distances[self._blanks] = 0.0

    def labels(self) -> np.ndarray:
        return self._labels

    def distances(self) -> np.ndarray:
        return self._distances


class PartedRows(Measure):
    def __init__(self, runner: Runner, view: View) -> None:
        self._runner, self._view, self._listings = runner, view, runner.keep(_Listing, view)
        self._firsts = firsts_of(runner)
        super().__init__(int(self._firsts[-1]), runner.threads)
        blanks, sizes, slow = zip(*self._listings.ask(_Listing.facts), strict=True)
        self._blanks, self.slow = np.concatenate(blanks), slow[0]
        self.blank[self._blanks], self._row_bytes = True, sum(sizes) / self.height

    def _items(self, numbers: np.ndarray) -> Any:
        return take_rows(self._runner, numbers, self._view.items)

    def take(self, rows: np.ndarray) -> Any:
        numbers, places = np.unique(rows, return_inverse=True)
        return self._view.rows(self._items(numbers)[places], self.threads)

    def _between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if not len(left):
            return np.empty(0)
        numbers, places = np.unique(np.concatenate((left, right)), return_inverse=True)
        return self.take(numbers).between(*np.split(places, 2))

    def sweep(
        self, order: np.ndarray | None, tight: float, only_listed: bool, limit: float
    ) -> Swept:
        """As `make_canopies`, without the membership. No `order` is the rows' own."""
        listings, centers, items, count = self._listings, [], [], 0
        if order is not None:
            turns = np.empty(self.height, np.min_scalar_type(self.height))
            turns[order] = np.arange(self.height, dtype=turns.dtype)
            shares = enumerate(np.split(turns, self._firsts[1:-1]))
            list(listings.change(_Listing.reorder, each={at: (share,) for at, share in shares}))
        size = min(limit * _FETCHED_SHARE / (self._row_bytes + 64), self.height * _ROUND_SHARE)
        for numbers, batch in self._rounds(max(int(size), _LEAST_ROUND)):
            rows, within = self._view.rows(batch, self.threads), Thresholds(tight, tight)
            found = make_canopies(
                rows, np.arange(rows.height), within, True, np.inf, numbers
            ).centers
            centers.append(numbers[found])
            items.append(batch[found])
            if (count + len(found)) * self._row_bytes > limit * _CENTERS_SHARE:
                raise InputError(
                    f"tight={tight:.4g} makes over {count + len(found):,} canopies, whose centres "
                    f"do not fit in the limit of {limit / 1e9:.3g} GB; raise tight, or memory_limit"
                )
            (left,) = listings.change_and_add_up(
                _Listing.enrol, items[-1], count, tight, only_listed
            )
            count += len(found)
            if not left:
                break
        if len(self._blanks):
            before = np.searchsorted(self._blanks, self._firsts[:-1]).tolist()
            each = {at: (count + earlier,) for at, earlier in enumerate(before)}
            list(listings.change(_Listing.isolate_blanks, each=each))
            items.append(self._items(self._blanks))
        return Swept(
            np.concatenate([*centers, self._blanks]),
            stacked(items),
            listings.collect(_Listing.labels, dtype=np.int32),
            listings.collect(_Listing.distances, dtype=np.float64),
        )

    def _rounds(self, size: int) -> Iterator[tuple[np.ndarray, Any]]:
        """The numbers and items of up to `size` rows from the head of the list, in their turn."""
        start = 0
        while start < self.height:
            edges = start + np.unique(
                np.geomspace(1, self.height - start, _BINS).round().astype(int)
            )
            counts = self._listings.add_up(_Listing.count_listed, edges)[0].cumsum()
            last = np.searchsorted(counts, size, "right") - 1
            start = int(edges[last])
            if counts[last]:
                answers = filter(None, self._listings.ask(_Listing.listed_before, start))
                turns, numbers, items = map(stacked, zip(*answers, strict=True))
                order = np.argsort(turns)
                yield numbers[order], items[order]
