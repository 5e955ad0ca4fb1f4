"""Sparse rows in main memory. Only centres are ever dense."""

import numpy as np
from scipy.sparse import csr_array

from seedbed.core.threads import Threads
from seedbed.engine.passes import Assignment, Cover, Engine, SizeLimits
from seedbed.engine.shards.assignment import CpuAssignment
from seedbed.engine.shards.cover import CpuCover
from seedbed.engine.shards.cpu import LARGEST_VALUE, FullSearch, RowStore, Search
from seedbed.kernels import rows, sparse
from seedbed.kernels.cover import Lists, Reach
from seedbed.kernels.rows import Points, SparseRows
from seedbed.kernels.vectors import OCTET


def _empty_table(points: Points) -> np.ndarray:
    count, width = points.coordinates.shape
    table = np.zeros((width + 1, -(-count // OCTET) * OCTET))
    table[width] = np.inf
    return table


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

    def column(self, column: int) -> np.ndarray:
        return self._matrix[:, [column]].toarray()[:, 0]

    def points(self, coordinates: np.ndarray) -> Points:
        points = Points(coordinates, np.empty((len(coordinates), 2)))
        rows.measure_lengths(points, np.arange(len(coordinates)))
        return points

    def pass_cycles(self, n_clusters: int) -> float:
        screening = n_clusters * (1 + self._entries_per_row / 3)
        return self.height * (screening + self.distance_cycles) + n_clusters * self.width

    def start_search(self, points: Points, repeated: bool) -> Search:
        few_rows = not repeated and self.height * self.distance_cycles < 2 * self.width
        if few_rows or self.is_small(len(points.coordinates)):
            return FullSearch(self)
        return _TableSearch(self, points)

    def survey(self, points: Points, reach: Reach, chosen: np.ndarray, lists: Lists) -> None:
        count, table = len(points.coordinates), _empty_table(points)
        sparse.fill_table(points, np.arange(count), table)

        def run(begin: int, end: int) -> None:
            shape = count, lists.block_height + OCTET
            hits = np.empty(shape, np.int32), np.empty(shape), np.empty(count, np.int64)
            bounds = np.empty(table.shape[1])
            sparse.survey_sparse(self.rows, table, reach, lists, bounds, *hits, begin, end)

        self.threads.over_rows(run, self.height, lists.block_height, self.pass_cycles(count))

    def _find_unusable(self) -> tuple[int, int, float] | None:
        matrix = self._matrix
        entries = np.flatnonzero(~(np.abs(matrix.data) <= LARGEST_VALUE))
        if not len(entries):
            return None
        row = np.searchsorted(matrix.indptr, entries[0], side="right") - 1
        return int(row), int(matrix.indices[entries[0]]), float(matrix.data[entries[0]])


class _TableSearch(FullSearch):
    """Screens every centre for every row, through a table of the centres by column."""

    def __init__(self, store: RowStore, points: Points) -> None:
        super().__init__(store)
        self._table, self._refill = _empty_table(points), False

    def update(self, points: Points, shift: np.ndarray, labels: np.ndarray) -> float:
        if self._refill:
            self._table = _empty_table(points)
        store, table = self._store, self._table
        sparse.fill_table(points, np.flatnonzero(shift + self._refill), table)
        self._refill, cycles = False, store.pass_cycles(len(shift))
        finite = store.threads.over_rows(
            lambda begin, end: sparse.find_nearest_sparse(
                store.rows,
                points,
                table,
                labels,
                self._two_least,
                np.empty(table.shape[1]),
                begin,
                end,
            ),
            store.height,
            16,
            cycles,
        )
        if not all(finite):
            store.refuse()
        return cycles

    def renumber(self, order: np.ndarray) -> None:
        self._refill = True
