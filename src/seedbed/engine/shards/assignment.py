"""Labels and sums for rows in main memory."""

import math
from typing import Any

import numpy as np

from seedbed.engine.passes import Description, Picks, SizeLimits, Sums
from seedbed.engine.shards.cpu import RowStore, Search, aligned_zeros, whole_tiles
from seedbed.engine.shards.limited import LimitedSearch
from seedbed.kernels import moves, totals
from seedbed.kernels.rows import Points
from seedbed.kernels.totals import Moves, Totals
from seedbed.kernels.vectors import OCTET

#: What Python spends on one pass, whatever its size.
PASS_CYCLES = 60_000
_PICKED_CELLS = 4_000_000


def room_for_moves(height: int) -> Moves:
    batches = np.empty(-(-height // totals.BATCH), np.int64)
    return Moves(np.empty((height, 3), np.int32), batches, np.full(1, height))


def list_moves(store: RowStore, labels: np.ndarray, booked: np.ndarray, listed: Moves) -> int:
    listed.total[0], arguments = 0, (store.weights, labels, booked, listed)
    totals.list_moves(store.threads, arguments, store.height, totals.BATCH, 2 * store.height)
    return listed.total.item()


def _move_cycles(store: RowStore) -> int:
    return int(20 + 3 * store.distance_cycles)


def book(store: RowStore, points: Points, sums: Totals, listed: Moves) -> None:
    """Move the listed rows between their clusters' totals."""
    cycles = listed.total.item() * _move_cycles(store)
    parts = store.threads.usable(cycles)
    booking = store.rows, store.weights, points, sums, listed, parts
    totals.book_moves(store.threads, booking, parts, 1, cycles)


def promise_of_moving(near: Any, far: Any, weights: Any, own: Any, lightest: float) -> Any:
    """Leaving saves d / (1 - w / W), and joining costs at least d / (1 + w / the least W)."""
    return near / (1 - weights / own).clip(1e-9) - far / (1 + weights / lightest)


def most_close_calls(store: Any, k: int) -> int:
    """Each will be measured against every centre, so take what one pass would cost."""
    most = 256 + int(store.pass_cycles(k) / (k * store.distance_cycles))
    return min(most, 1 + _PICKED_CELLS // store.width)


class CpuAssignment:
    def __init__(self, store: RowStore, n_clusters: int, limits: SizeLimits | None) -> None:
        self._store, self._limits = store, limits
        self._labels = np.zeros(whole_tiles(store.height), np.int32)
        self._booked = self._labels - 1  # where each row is counted in the totals
        self._moves = room_for_moves(store.height)
        self._points = store.points(np.zeros((n_clusters, store.width)))
        self._shift = np.empty(n_clusters)
        self._totals = Totals(
            aligned_zeros(n_clusters, 2, -(-store.width // OCTET) * OCTET),
            aligned_zeros(n_clusters, totals.TALLIES),
        )
        self._search: Search | None = None
        self.work = 0.0

    def assign(self, centers: np.ndarray) -> Sums:
        points, shift = self._points, self._shift

        arguments = centers, points, self._totals, shift
        totals.follow_centers(self._store.threads, arguments, len(centers), 1, centers.size)
        if self._search is None:
            shift[:] = np.inf
            self._search = (
                self._store.start_search(points, repeated=True)
                if self._limits is None
                else LimitedSearch(self._store, self._limits)
            )
        self.work += self._search.update(points, shift, self._labels)
        if len(self._store.blank_rows) and self._limits is None:
            self._labels[self._store.blank_rows] = (centers[:, 0] < np.inf).argmax()
        return self._book()

    def transfer(self, rows: np.ndarray, clusters: np.ndarray) -> Sums:
        assert self._search is not None
        self._labels[rows] = clusters
        self._search.forget(rows)
        return self._book()

    def _book(self) -> Sums:
        moved, inertia = self._book_moves()
        mended = math.isnan(inertia)
        if mended:
            _, inertia = self._book_moves()
        if not inertia < np.inf:
            self._store.refuse()
        return Sums(moved, inertia, self._totals, mended)

    def _book_moves(self) -> tuple[int, float]:
        store, moves = self._store, self._moves
        each, inertia = _move_cycles(store), np.empty(1)
        state = self._labels, self._booked, self._points, self._totals, moves, each, inertia
        cycles = 2 * store.height + each * moves.total.item()  # if as many move as last time
        totals.keep_books(
            store.threads, (store.rows, store.weights, *state), store.height, 1, cycles
        )
        moved = moves.total.item()
        self.work += moved * each + PASS_CYCLES
        return moved, inertia.item()

    def renumber(self, order: np.ndarray) -> None:
        new_numbers = np.zeros(len(self._shift), np.int32)
        new_numbers[order] = np.arange(len(order))
        self._labels = new_numbers.take(self._labels)
        self._booked, self._shift = self._labels.copy(), self._shift[: len(order)]
        self._points = self._store.points(self._points.coordinates[order])
        self._totals = Totals(self._totals.sums[order], self._totals.tally[order])
        assert self._search is not None
        self._search.renumber(order)

    def _squares(self) -> np.ndarray:
        store = self._store
        self.work += store.height * store.distance_cycles
        return store.measure(self._points, self._labels, np.empty(store.height))

    def _add_by_label(self, values: np.ndarray) -> np.ndarray:
        sums = np.zeros((3, len(self._shift)))
        totals.add_by_label(self._labels, self._store.weights, values, sums)
        return sums

    def describe(self) -> Description:
        sizes, weights, errors = self._add_by_label(self._squares())
        if not np.add.reduce(errors) < np.inf:
            self._store.refuse()
        return Description(sizes.astype(np.int64), weights, errors)

    def furthest(self, count: int) -> tuple[Picks, np.ndarray]:
        picks = self._store.pick_furthest(self._squares(), count)
        return picks, self._labels[picks.rows]

    def members(self, clusters: np.ndarray, shares: np.ndarray) -> np.ndarray:
        store, count = self._store, len(self._shift)
        left, found = np.full(count, -1.0), np.zeros(count, np.int64)
        left[clusters] = shares * self._totals.tally[clusters, totals.WEIGHT]
        moves.find_members(store.height, store.weights, self._labels, left, found)
        return found[clusters]

    def _two_least(self) -> tuple[np.ndarray, np.ndarray]:
        assert self._search is not None
        self._search.forget(slice(None))
        labels = self._labels.copy()
        self.work += self._search.update(self._points, np.zeros(len(self._shift)), labels)
        self.work += 10 * self._store.height + 10 * PASS_CYCLES  # and acting on the answer
        return self._search.two_least()

    def removal_costs(self) -> np.ndarray:
        near, far = self._two_least()
        return self._add_by_label(far - near)[2]

    def promising(self, tally: np.ndarray, most: int) -> tuple[Picks, np.ndarray]:
        """Close calls, with what each may save in place of its square; and those squares."""
        store, (near, far) = self._store, self._two_least()
        sizes = np.where(tally[:, totals.COUNT] > 0, tally[:, totals.WEIGHT], np.nan)
        weights = store.weights if len(store.weights) else 1.0
        own = sizes.take(self._labels[: store.height])
        promise = np.fmax(promise_of_moving(near, far, weights, own, np.nanmin(sizes)), 0.0)
        picks = store.pick_furthest(promise, most)
        return picks, near[picks.rows]

    def close_calls(self) -> tuple[Picks, np.ndarray]:
        store, k = self._store, len(self._shift)
        picks, near = self.promising(self._totals.tally, most_close_calls(store, k))
        self.work += len(picks.rows) * k * store.distance_cycles
        return picks._replace(squares=near), self._labels[picks.rows]

    def ranges(self) -> np.ndarray:
        store = self._store
        ranges = np.full((2, len(self._shift), store.width), np.inf)
        ranges[1] = -np.inf
        moves.widen_ranges(store.rows, store.weights, self._labels, np.zeros(store.width), ranges)
        return ranges

    def widths(self) -> np.ndarray:
        least, most = self.ranges()
        return np.maximum(most - least, 0.0)

    def split(self, cluster: int, column: int, new: int) -> Sums:
        above = self._store.column(column) > self._points.coordinates[cluster, column]
        rows = np.flatnonzero(above & (self._labels[: len(above)] == cluster))
        return self.transfer(rows, np.full(len(rows), new))

    def labels(self) -> np.ndarray:
        return self._labels[: self._store.height].copy()
