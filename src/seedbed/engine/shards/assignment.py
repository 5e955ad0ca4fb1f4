"""Labels and sums for rows in main memory."""

import numpy as np

from seedbed.engine.passes import Description, Picks, Sums
from seedbed.engine.shards.cpu import RowStore, Search, whole_tiles
from seedbed.kernels import rows as row_kernels
from seedbed.kernels import totals
from seedbed.kernels.totals import Totals
from seedbed.kernels.vectors import OCTET

#: Running errors are measured afresh once they fall this far below their peak, as digits cancel.
_CANCELLED = 1e-6
#: What Python spends on one pass, whatever its size.
_PASS_CYCLES = 60_000


class CpuAssignment:
    def __init__(self, store: RowStore, n_clusters: int) -> None:
        self._store = store
        self._labels = np.zeros(whole_tiles(store.height), np.int32)
        self._booked = self._labels - 1  # where each row is counted in the totals
        self._points = store.points(np.zeros((n_clusters, store.width)))
        self._shift = np.empty(n_clusters)
        self._totals = Totals(
            np.zeros((n_clusters, 2, -(-store.width // OCTET) * OCTET)),
            np.zeros((n_clusters, totals.TALLIES)),
        )
        self._search: Search | None = None
        self._peak = 0.0
        self.work = 0.0

    def assign(self, centers: np.ndarray) -> Sums:
        points, shift = self._points, self._shift
        inertia = totals.follow_centers(centers, points.coordinates, self._totals, shift)
        self._peak = max(self._peak, inertia)
        if len(points.lengths):
            row_kernels.measure_lengths(points, np.flatnonzero(shift))
        if self._search is None:
            shift[:] = np.inf
            self._search = self._store.start_search(points, repeated=True)
        self.work += self._search.update(points, shift, self._labels)
        return self._book()

    def transfer(self, rows: np.ndarray, clusters: np.ndarray) -> Sums:
        assert self._search is not None
        self._labels[rows] = clusters
        self._search.forget(rows)
        return self._book()

    def _book(self) -> Sums:
        store, labels, booked = self._store, self._labels, self._booked
        moved = totals.count_moves(store.height, store.weights, labels, booked)
        cycles = moved * 5 * store.distance_cycles
        self.work += cycles + _PASS_CYCLES
        arguments = store.rows, store.weights, self._points, self._totals, labels, booked
        # Narrow rows are added up faster than a thread can pick out its own.
        parts = store.threads.usable(cycles) if store.distance_cycles > 20 else 1
        calls = [(*arguments, parts, part) for part in range(parts if moved else 0)]
        store.threads.map(totals.book_moves, calls, parts)
        booked[:] = labels
        errors = self._totals.tally[:, totals.ERROR]
        inertia = float(np.add.reduce(errors))
        if not self._peak * _CANCELLED <= inertia < np.inf:
            errors[:] = self.describe().errors
            inertia, self._peak = float(errors.sum()), 0.0
        self._peak = max(self._peak, inertia)
        return Sums(moved, inertia, self._totals)

    def renumber(self, order: np.ndarray) -> None:
        new_numbers = np.empty(len(order), np.int32)
        new_numbers[order] = np.arange(len(order))
        self._labels = new_numbers.take(self._labels)
        self._booked = self._labels.copy()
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

    def labels(self) -> np.ndarray:
        return self._labels[: self._store.height].copy()
