"""Hiding a share of the cells. The same ones are hidden however the rows are cut into parts."""

import copy
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse

from seedbed.core.errors import InputError
from seedbed.engine.parts import Part, Runner
from seedbed.glrm.blocks import Blocks, storable

_MOST_DENSE_CELLS = 1 << 28


def _stored(part: Part) -> tuple[int, int]:
    return part.first, storable(part.rows()).nnz


class Hiding:
    def __init__(self, share: float, random: np.random.Generator) -> None:
        if not isinstance(random.bit_generator, np.random.PCG64):  # which can skip ahead
            random = np.random.default_rng(random.integers(2**63))
        self._share, self._random = share, random
        #: The stored cells before each part of a sparse table, by the part's first row.
        self._stored_before = {0: 0}

    def count_stored(self, runner: Runner) -> None:
        """Needed where absent cells are gaps."""
        firsts, counts = zip(*runner.ask(_stored), strict=True)
        self._stored_before = dict(zip(firsts, accumulate(counts, initial=0), strict=False))

    def _drawn(self, shape: Any, before: int, dtype: Any) -> np.ndarray:
        random: Any = copy.deepcopy(self._random)
        steps, rest = divmod(before, 8 // np.dtype(dtype).itemsize)
        random.bit_generator.advance(int(steps))
        random.random(rest, dtype)
        return random.random(shape, dtype) < self._share

    def split(self, blocks: Blocks) -> tuple[Any, Any]:
        """The rows without the hidden cells, and with only those."""
        if blocks.absent_are_gaps:
            rows = blocks.rows
            hidden = self._drawn(blocks.stored, self._stored_before[blocks.first], np.float64)
            shown, held = (np.where(gone, np.nan, rows.data) for gone in (hidden, ~hidden))
            return (
                sparse.csr_array((shown, rows.indices, rows.indptr), rows.shape),
                sparse.csr_array((held, rows.indices, rows.indptr), rows.shape),
            )
        if blocks.is_sparse and blocks.height * blocks.width > _MOST_DENSE_CELLS:
            raise InputError(
                f"hiding cells among sparse zeros needs the table in full, and the limit for that "
                f"is {_MOST_DENSE_CELLS:,} cells; pass a sample of the rows"
            )
        cells = blocks.rows.toarray() if blocks.is_sparse else blocks.rows
        hidden, gap = (
            self._drawn(cells.shape, blocks.first * blocks.width, np.float32),
            np.float16("nan"),
        )
        return np.where(hidden, gap, cells), np.where(hidden, cells, gap)

    def shown(self, part: Part, absent_are_gaps: bool) -> Any:
        return self.split(Blocks(part.rows(), part.threads, absent_are_gaps, part.first))[0]
