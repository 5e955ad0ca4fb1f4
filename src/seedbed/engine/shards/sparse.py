"""Sparse rows in main memory. Only centres are ever dense."""

from typing import Self

import numpy as np
from scipy.sparse import csr_array

from seedbed.core.threads import Threads
from seedbed.engine.passes import Assignment, Cover, Engine, SizeLimits
from seedbed.engine.shards.assignment import CpuAssignment
from seedbed.engine.shards.cover import CpuCover
from seedbed.engine.shards.cpu import LARGEST_VALUE, FullSearch, RowStore, Search, aligned_zeros
from seedbed.kernels import rows, sparse
from seedbed.kernels.cover import Lists, Reach
from seedbed.kernels.rows import Points, SparseRows
from seedbed.kernels.vectors import OCTET


class _Table:
    """Points by column, in `cells[column, point]`. The last line is their squared lengths."""

    def __init__(self, points: Points, threads: Threads) -> None:
        count, width = points.coordinates.shape
        self._threads, self.lanes = threads, -(-count // OCTET) * OCTET
        self.cells = aligned_zeros(width + 1, self.lanes)
        self.cells[width] = np.inf
        self._filled = np.zeros((count, -(-width // OCTET)), np.uint8)
        self.fill(points, np.arange(count))

    def fill(self, points: Points, chosen: np.ndarray) -> None:
        width, lengths = len(self.cells) - 1, points.lengths[chosen, 0]
        arguments = points, chosen, self.cells, self._filled
        sparse.fill_table(self._threads, arguments, width, 64 * OCTET, width * len(chosen))
        self.cells[width, chosen] = np.where(lengths < np.inf, lengths, np.inf)


class SparseShard(RowStore):
    """`matrix` is canonical float64 CSR, and is only ever read."""

    def __init__(
        self, matrix: csr_array, weights: np.ndarray | None, threads: Threads, spare_bytes: int
    ) -> None:
        self._matrix = matrix
        starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
        super().__init__(
            SparseRows(starts, columns, matrix.data, *matrix.shape), weights, threads, spare_bytes
        )
        self._entries_per_row = matrix.nnz / max(1, self.height)
        self.distance_cycles = 20 + 8 * self._entries_per_row

    def start_assignment(self, n_clusters: int, limits: SizeLimits | None = None) -> Assignment:
        return CpuAssignment(self, n_clusters, limits)

    def start_cover(self, n_clusters: int) -> Cover:
        return CpuCover(self)

    def subset(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Engine:
        return SparseShard(self._matrix[rows], weights, self.threads, self.spare_bytes // 4)

    def with_unit_rows(self) -> Engine:
        factors, weights = self._unit_factors()
        matrix = self._matrix
        values = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
        scaled = csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
        shard = SparseShard(scaled, weights, self.threads, self.spare_bytes)
        shard.blank_rows = np.flatnonzero(factors == 0)
        return shard

    def let_go(self) -> None:
        del self._matrix, self.rows

    def hold(self, fresh: Self) -> None:
        self._matrix, self.rows = fresh._matrix, fresh.rows

    def column(self, column: int) -> np.ndarray:
        return self._matrix[:, [column]].toarray()[:, 0]

    def points(self, coordinates: np.ndarray) -> Points:
        points = Points(coordinates, np.empty((len(coordinates), 2)))
        rows.measure_lengths(points, np.arange(len(coordinates)))
        return points

    def pass_cycles(self, n_clusters: int) -> float:
        return self.height * (60 + n_clusters * (0.5 + self._entries_per_row / 3))

    def start_search(self, points: Points, repeated: bool) -> Search:
        few_rows = not repeated and self.height * self.distance_cycles < 2 * self.width
        if few_rows or self.is_small(len(points.coordinates)):
            return FullSearch(self)
        return _TableSearch(self)

    def survey(self, points: Points, reach: Reach, chosen: np.ndarray, lists: Lists) -> None:
        count, table = len(points.coordinates), _Table(points, self.threads).cells

        height, cycles = lists.block_height, self.pass_cycles(count)
        scratch = 12 * table.shape[1] * (height + 2 * OCTET)
        sparse.survey_sparse(
            self.threads, (self.rows, table, reach, lists), self.height, height, cycles, scratch
        )

    def _find_unusable(self) -> tuple[int, int, float] | None:
        matrix = self._matrix
        entries = np.flatnonzero(~(np.abs(matrix.data) <= LARGEST_VALUE))
        if not len(entries):
            return None
        row = np.searchsorted(matrix.indptr, entries[0], side="right") - 1
        return int(row), int(matrix.indices[entries[0]]), float(matrix.data[entries[0]])


class _TableSearch:
    """Screens all centres through a table by column, for the rows that one bound cannot settle."""

    def __init__(self, store: SparseShard) -> None:
        self._store = store
        self._table: _Table | None = None
        self._reach = store.room((2, store.height), np.float64)
        self._reach[:] = 0.0

    def update(self, points: Points, shift: np.ndarray, labels: np.ndarray) -> float:
        store, stale = self._store, np.flatnonzero(shift)
        if self._table is None:
            self._table = _Table(points, store.threads)
        else:
            self._table.fill(points, stale)
        screened, cycles = np.zeros(1, np.int64), store.pass_cycles(len(shift))
        arguments = store.rows, points, self._table.cells, shift, labels, self._reach, screened
        if not sparse.find_nearest_sparse(
            store.threads, arguments, store.height, 16, cycles, 8 * self._table.lanes
        ):
            store.refuse()
        return cycles * screened.item() / store.height + 4 * len(stale) * store.width

    def forget(self, rows: np.ndarray | slice) -> None:
        self._reach[1, rows] = 0.0

    def renumber(self, order: np.ndarray) -> None:
        self._table = None

    def rest(self) -> None:
        self._table = None

    def two_least(self) -> tuple[np.ndarray, np.ndarray]:
        return np.square(self._reach[0]), np.square(self._reach[1])
