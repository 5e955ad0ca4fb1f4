"""The pairs of rows that share a canopy."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from seedbed.canopy.rows import Measure
from seedbed.core.threads import Threads
from seedbed.kernels.canopy import sweep
from seedbed.kernels.canopy.dense import Groups
from seedbed.kernels.canopy.hits import Hits

_BLOCK = 1 << 18


def _groups(matrix: csr_array) -> Groups:
    return Groups(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False))


class Pairs:
    """Each pair (i, j) with i < j that shares a canopy, once, in order of i. None is stored.

    `len` counts them, iterating gives tuples, and `blocks` gives arrays.
    """

    def __init__(self, membership: csr_array, threads: Threads) -> None:
        self._by_row, self._by_canopy = _groups(membership), _groups(membership.tocsc())
        self._height, self._threads = membership.shape[0], threads

    def _unseen(self) -> np.ndarray:
        return np.full(self._height, -1, np.int32)

    @cached_property
    def _count(self) -> int:
        def run(begin: int, end: int) -> int:
            arguments = self._by_row, self._by_canopy, self._unseen(), np.empty((0, 2), np.int32)
            return sweep.list_pairs(*arguments, begin, end)[1]

        cycles = float(np.square(np.diff(self._by_canopy.starts), dtype=float).sum())
        return sum(self._threads.over_rows(run, self._height, 1, cycles))

    def __len__(self) -> int:
        return self._count

    def blocks(self) -> Iterator[np.ndarray]:
        """Arrays of shape (pairs, 2)."""
        row, seen = 0, self._unseen()
        while row < self._height:
            out = np.empty((_BLOCK + self._height, 2), np.int32)
            row, used = sweep.list_pairs(
                self._by_row, self._by_canopy, seen, out, row, self._height
            )
            if used:
                yield out[:used].copy()

    def __iter__(self) -> Iterator[tuple[int, int]]:
        for block in self.blocks():
            yield from zip(*block.T.tolist(), strict=True)

    def measured(self, rows: Measure) -> Iterator[Hits]:
        """The pairs with their distances under another measure of the same rows."""
        for block in self.blocks():
            left, right = np.ascontiguousarray(block.T)
            yield Hits(left, right, rows.between(left, right))
