"""The labels and bounds of one part. Nothing as large as the centres is kept between calls.

Every answer depends on the labels and the arguments alone, never on the bounds, so a keeper that
is made again from the last centres answers as the lost one would have.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from seedbed.engine.merged.changes import Changes, zero_totals
from seedbed.engine.merged.margins import Margins, all_differ
from seedbed.engine.merged.opening import Resident, Scaling, opened, plain
from seedbed.engine.parts import Part
from seedbed.engine.passes import Picks
from seedbed.engine.shards.assignment import CpuAssignment, book, list_moves, room_for_moves
from seedbed.engine.shards.cpu import whole_tiles
from seedbed.kernels import moves
from seedbed.kernels.totals import COUNT, MOVES, Totals

#: Counts start from here, since a total whose count falls to zero is cleared.
_NEVER_EMPTY = 2.0**40
_BOUND_BYTES = 32


class PartLabels:
    def __init__(
        self, part: Part, scaling: Scaling, centers: np.ndarray | None, weights: np.ndarray | None
    ) -> None:
        self._part, self._scaling, self._weights = part, scaling, weights
        self._resident = Resident(part, scaling, weights)
        self._labels, self._booked = part.zeros((2, whole_tiles(part.height)), np.int32)
        self._booked[:] = -1
        self._search: Any = None
        self._margins: Margins | None = None
        self._drift: Any = 0.0  # of each centre, since the rows were last looked at
        if centers is not None:
            self.assign(centers, np.full(len(centers), np.inf))

    def assign(self, centers: np.ndarray, shift: np.ndarray) -> tuple[Changes]:
        centers, self._drift = plain(centers), self._drift + shift
        if self._margins and self._margins.hold(centers, self._drift):
            return (Changes.none(centers.shape[1]),)
        with self._resident.at_hand() as store:
            points = store.points(centers)
            self._search = self._search or store.start_search(points, repeated=True)
            self._search.update(points, self._drift, self._labels)
            self._search.rest()
            self._labels[store.blank_rows] = (centers[:, 0] < np.inf).argmax()
            changes = self._book(store, centers)
        self._drift, self._margins = 0.0, None
        if not changes.moved and all_differ(centers):
            near, far = self._search.two_least()
            self._margins = Margins(self.labels(), near, far, store, len(centers))
        return (changes,)

    def _book(self, store: Any, centers: np.ndarray) -> Changes:
        listed = room_for_moves(store.height)
        moved = list_moves(store, self._labels, self._booked, listed)
        if not moved:
            return Changes.none(store.width)
        totals = zero_totals(*centers.shape)
        totals.tally[:, COUNT] = _NEVER_EMPTY
        book(store, store.points(centers), totals, listed)
        totals.tally[:, COUNT] -= _NEVER_EMPTY
        clusters = np.flatnonzero(totals.tally[:, MOVES])
        if 2 * len(clusters) > len(centers):
            return Changes(moved, np.arange(len(centers)), totals)
        return Changes(moved, clusters, Totals(totals.sums[clusters], totals.tally[clusters]))

    def transfer(self, centers: np.ndarray, rows: np.ndarray, clusters: Any) -> tuple[Changes]:
        with self._resident.at_hand() as store:
            return (self._transfer(store, plain(centers), rows, clusters),)

    def _transfer(
        self, store: Any, centers: np.ndarray, rows: np.ndarray, clusters: Any
    ) -> Changes:
        self._labels[rows], self._margins = clusters, None
        self._search.forget(rows)
        return self._book(store, centers)

    def split(self, centers: np.ndarray, cluster: int, column: int, new: int) -> tuple[Changes]:
        with self._resident.at_hand() as store:
            above = store.column(column) > centers[cluster, column]
            rows = np.flatnonzero(above & (self.labels() == cluster))
            return (self._transfer(store, plain(centers), rows, new),)

    def book_again(self, centers: np.ndarray, clusters: np.ndarray) -> tuple[Changes]:
        again = np.isin(self._booked[: self._part.height], clusters)
        if not again.any():
            return (Changes.none(centers.shape[1]),)
        self._booked[: self._part.height][again] = -1
        with self._resident.at_hand() as store:
            return (self._book(store, plain(centers)),)

    def renumber(self, order: np.ndarray, new_numbers: np.ndarray) -> tuple[()]:
        self._labels[:] = self._booked[:] = new_numbers.take(self._labels)
        self._search.renumber(order)
        if np.ndim(self._drift):
            self._drift = self._drift[order]
        if self._margins:
            self._margins.renumber(order)
        return ()

    @contextmanager
    def _view(self, centers: np.ndarray) -> Iterator[_View]:
        """A new shard, since the form and the groups of the resident one have a history."""
        with opened(self._part, self._scaling, self._weights) as store:
            store.spare_bytes = _BOUND_BYTES * store.height
            yield _View(store, self._labels, plain(centers))

    def describe(self, centers: np.ndarray) -> tuple[np.ndarray, ...]:
        with self._view(centers) as view:
            return tuple(view.describe())

    def furthest(self, centers: np.ndarray, count: int) -> tuple[Picks, np.ndarray, np.ndarray]:
        with self._view(centers) as view:
            picks, labels = view.furthest(count)
        return picks, labels, picks.squares

    def removal_costs(self, centers: np.ndarray) -> tuple[np.ndarray]:
        with self._view(centers) as view:
            return (view.removal_costs(),)

    def close_calls(self, centers: np.ndarray, tally: np.ndarray, most: int) -> tuple[Any, ...]:
        with self._view(centers) as view:
            picks, near = view.promising(tally, most)
        return picks._replace(squares=near), self._labels[picks.rows], picks.squares

    def ranges(self, centers: np.ndarray) -> np.ndarray:
        with self._view(centers) as view:
            return view.ranges()

    def weights_in(self, n_clusters: int, clusters: np.ndarray) -> np.ndarray:
        weights = self._resident.store.weights
        return np.bincount(self.labels(), weights if len(weights) else None, n_clusters)[clusters]

    def members(self, n_clusters: int, clusters: np.ndarray, shares: np.ndarray) -> np.ndarray:
        left, found = np.full(n_clusters, -1.0), np.zeros(n_clusters, np.int64)
        left[clusters] = shares * self.weights_in(n_clusters, clusters)
        weights = self._resident.store.weights
        moves.find_members(self._part.height, weights, self._labels, left, found)
        return self._part.first + found[clusters]

    def labels(self) -> np.ndarray:
        return self._labels[: self._part.height].copy()


class _View(CpuAssignment):
    """Labels that are already known, for the passes that only look at them."""

    def __init__(self, store: Any, labels: np.ndarray, centers: np.ndarray) -> None:
        self._store, self._labels, self._points = store, labels, store.points(centers)
        self._shift, self.work = np.full(len(centers), np.inf), 0.0

    def _two_least(self) -> tuple[np.ndarray, np.ndarray]:
        search = self._store.start_search(self._points, repeated=True)
        search.update(self._points, self._shift, np.zeros_like(self._labels))
        return search.two_least()
