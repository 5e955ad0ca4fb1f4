"""Sparse rows, searched through an inverted index."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from seedbed.canopy.rows import Rows, Search, starts_of
from seedbed.core.threads import Threads
from seedbed.kernels.canopy import sparse
from seedbed.kernels.canopy.hits import COSINE, EUCLIDEAN, JACCARD, Hits, sum_limit
from seedbed.kernels.canopy.sparse import Entries, Goal, Indexed, Scratch
from seedbed.kernels.rows import SparseRows

#: The share of the needed cosine that a search leaves to the columns it skips.
_SKIPPED = 0.6


def sparse_rows(matrix: Any, kind: int, threads: Threads) -> IndexedRows:
    """Jaccard asks only which cells are not zero."""
    matrix = csr_array(matrix, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if kind == JACCARD:
        matrix.data[:] = 1.0
    if kind == COSINE:
        sizes = np.diff(matrix.indptr)
        firsts, sizes = matrix.indptr[:-1][sizes > 0], sizes[sizes > 0]
        matrix.data /= np.repeat(np.sqrt(np.add.reduceat(matrix.data**2, firsts)), sizes)
    return IndexedRows(matrix, kind, threads)


class IndexedRows(Rows):
    """`matrix` is canonical. Queries may have fewer columns than it has."""

    least_batch = 512

    def __init__(self, matrix: csr_array, kind: int, threads: Threads) -> None:
        sizes = np.diff(matrix.indptr)
        super().__init__(len(sizes), threads, sizes == 0 if kind in (COSINE, JACCARD) else None)
        self.matrix, self.kind, self._longest = matrix, kind, int(sizes.max(initial=0))
        starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
        self._exact = SparseRows(starts, columns, matrix.data, *matrix.shape)

    def take(self, rows: np.ndarray) -> IndexedRows:
        return IndexedRows(self.matrix[rows], self.kind, self.threads)

    def _between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        out = np.empty(len(left))
        task = partial(sparse.measure_pairs, self._exact, self.kind, left, right, out)
        self.threads.over_rows(task, len(out), 1, len(out) * 20 * self.matrix.nnz / self.height)
        return out

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Each column's place, from the rarest. Those that no row has share the first."""
        counts = np.bincount(self.matrix.indices, minlength=self.matrix.shape[1])
        used, ranks = np.flatnonzero(counts), np.zeros(len(counts), np.int32)
        ranks[used[np.argsort(counts[used], kind="stable")]] = np.arange(1, len(used) + 1)
        return ranks

    def _ranked(self, ranks: np.ndarray) -> Indexed:
        parts = self.matrix.data.copy(), ranks[self.matrix.indices], self.matrix.indptr
        ranked = csr_array(parts, (self.height, len(ranks) + 1))
        ranked.sort_indices()
        weights, tails = np.empty((2, ranked.nnz), np.float32)
        entries = Entries(self._exact.starts, ranked.indices.astype(np.uint32), weights, tails)
        sparse.fill_entries(ranked.data, entries, lengths := np.empty(self.height))
        return Indexed(self._exact, entries, lengths)

    @cached_property
    def _index(self) -> tuple[Indexed, Entries]:
        indexed = self._ranked(self._ranks)
        starts, ranks, weights, tails = indexed.entries
        order = np.argsort(ranks.astype(np.int64) << 32 | ~tails.view(np.uint32))
        rows = np.repeat(np.arange(self.height, dtype=np.uint32), np.diff(starts))
        firsts = starts_of(np.bincount(ranks, minlength=1))
        return indexed, Entries(firsts, rows[order], weights[order], tails[order])

    def _goal(self, radius: float) -> Goal:
        margin = (self._longest + 32) * 2.0**-22
        if self.kind not in (COSINE, JACCARD):
            return Goal(self.kind, radius, 0.0, 0.0, sum_limit(EUCLIDEAN, radius), margin)
        alike = max(1 - radius, 0.0)
        # Sets with a Jaccard similarity of t have a cosine of at least 2t / (1 + t).
        cosine = (2 * alike / (1 + alike) if self.kind == JACCARD else alike) - margin
        rest = max(cosine * _SKIPPED, cosine - 0.25, 0.0)
        return Goal(self.kind, radius, cosine, rest, np.inf, margin)

    def within(self, queries: Any, radius: float, wanted: np.ndarray) -> Hits:
        (indexed, postings), goal = self._index, self._goal(radius)
        asked, lengths = queries._ranked(self._ranks), np.diff(postings.starts)

        def prepare() -> Search:
            sums, spread = np.zeros(self.height, np.float32), np.zeros(len(lengths), np.float32)
            scratch = Scratch(sums, spread, np.empty(self.height + 1, np.uint32))
            return partial(sparse.search, indexed, postings, asked, goal, wanted, scratch)

        scans = queries.height * (1000 if goal.cosine > 0 else 4 * self.height)
        return self._collect(prepare, queries.height, scans + lengths[asked.entries.keys].sum())
