"""An array or a CSR matrix as a source, for when working on it whole would take too much memory."""

import functools
import mmap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from seedbed.core.errors import InputError
from seedbed.engine.runners.room import give_back_pages, size_of

_STATE_BYTES = 72


def check_indices(matrix: Any) -> None:
    """SciPy builds a matrix from any indices, and kernels would follow them."""
    try:
        parts = matrix.data, matrix.indices, matrix.indptr
        sparse.csr_array(parts, matrix.shape).check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"the sparse matrix is damaged: {error}") from None


def needed_whole(rows: Any) -> int:
    """The most that a fit in memory adds. Mapped pages count, once they are read."""
    if not isinstance(rows, np.ndarray):
        return 24 * rows.nnz + _STATE_BYTES * rows.shape[0]
    mapped = rows.nbytes * isinstance(rows, np.memmap)
    return mapped + rows.size * max(4, rows.itemsize) + _STATE_BYTES * len(rows)


class _Slice(NamedTuple):
    height: int
    read: Callable[[], Any]

    def check(self) -> None:
        """There is no file of ours to watch."""


class Slices:
    def __init__(self, rows: Any) -> None:
        if sparse.issparse(rows):
            check_indices(rows)
        self._rows = rows
        self.sample = self._read(0, 0)

    def _read(self, start: int, stop: int) -> Any:
        rows = self._rows[start:stop]
        if not isinstance(rows, np.memmap):
            return rows
        copied, base = np.array(rows, order="C"), rows.base
        while isinstance(base, np.ndarray):
            base = base.base
        # A copy-on-write map would lose the user's changes with its pages.
        if isinstance(base, mmap.mmap) and rows.mode != "c":
            give_back_pages(base)
        return copied

    def cut(self, most_bytes: int) -> list[Any]:
        height = self._rows.shape[0]
        step = max(1, int(most_bytes) * height // size_of(self._rows))
        spans = [(start, min(start + step, height)) for start in range(0, height, step)]
        return [_Slice(b - a, functools.partial(self._read, a, b)) for a, b in spans]

    def place(self, row: int) -> str:
        return f"row {row}"
