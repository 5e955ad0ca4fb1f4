"""The table as fixed blocks of rows. Each keeps its own rows of X; only Y-sized arrays leave it.

The blocks follow from the table's shape alone and their answers are added in row order, so the
result does not depend on the threads.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from seedbed.core.threads import Threads
from seedbed.glrm.problem import NO_ROWS, scratch
from seedbed.kernels.glrm import cells, complete, general, gram
from seedbed.kernels.glrm.lines import ROWS, padded
from seedbed.kernels.glrm.models import Penalty
from seedbed.kernels.target import TILE

_LEAST_CELLS, _LEAST_ROWS, _MOST_CELLS, _USUAL_BLOCKS = 1 << 16, 256, 1 << 22, 16
_NO_STARTS, _NO_PLACES = np.empty(0, np.int64), np.empty(0, np.int32)


class CompletePass(NamedTuple):
    factors: np.ndarray
    hessian: np.ndarray
    penalty: Penalty
    momentum: float
    work: tuple[int, int]
    wants_products: bool


class GeneralPass(NamedTuple):
    columns: np.ndarray
    features: np.ndarray
    scales: np.ndarray
    penalty: Penalty
    plan: general.Plan
    wants_values: bool
    wants_models: bool


class Block:
    """A run of rows. An X, once written, is never changed, so keeping one needs no copy."""

    def __init__(self, rows: Any, first: int, last: int, absent_are_gaps: bool) -> None:
        self.rows, self.first, self.height = rows, first, last - first
        width = rows.shape[1]
        if sparse.issparse(rows):
            form = cells.SPARSE_GAPS if absent_are_gaps else cells.SPARSE_ZEROS
            starts = rows.indptr[first : last + 1].astype(np.int64)
            begin, end = starts[0], starts[-1]
            places = rows.indices[begin:end].astype(np.int32, copy=False)
            stored = rows.data[begin:end].ctypes.data, starts - begin, places
        else:
            form = cells.DOUBLES if rows.dtype == np.float64 else cells.SINGLES
            stored = rows.ctypes.data + first * width * rows.itemsize, _NO_STARTS, _NO_PLACES
        self.cells = cells.Cells(form, self.height, *stored, np.zeros(width), np.ones(width))
        self.stays_sparse = form == cells.SPARSE_ZEROS

    def scale(self, shift: np.ndarray, factor: np.ndarray, is_shifted: bool) -> None:
        self.cells = cells.Cells(*self.cells[:5], shift, factor)
        self.stays_sparse = self.cells.form == cells.SPARSE_ZEROS and not is_shifted

    def begin(self, rank: int, x: np.ndarray | None) -> None:
        """Start from this block's rows of `x`, or from zero."""
        tiles = -(-self.height // ROWS)
        rows = np.zeros((tiles * ROWS, rank))
        if x is not None:
            rows[: self.height] = x[self.first : self.first + self.height]
            rows = np.ascontiguousarray(rows.reshape(tiles, ROWS, rank).transpose(0, 2, 1))
        self.x = self.previous = self.best = rows.reshape(tiles, rank, ROWS)
        self.cautions = np.ones(tiles * ROWS)

    def _advance(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tiles = np.empty_like(self.x), self.x, self.previous
        self.x, self.previous = tiles[:2]
        return tiles

    def undo(self) -> None:
        self.x = self.previous

    def keep_as_best(self) -> None:
        self.best = self.x

    def return_to_best(self) -> None:
        self.x = self.previous = self.best
        self.cautions = np.ones_like(self.cautions)

    def rescale(self, factors: np.ndarray) -> None:
        self.x, self.previous = self.x * factors[:, None], self.previous * factors[:, None]

    def write_x(self, out: np.ndarray) -> None:
        rows = self.x.transpose(0, 2, 1).reshape(-1, out.shape[1])
        out[self.first : self.first + self.height] = rows[: self.height]

    def powers(self, degree: int) -> tuple[np.ndarray]:
        """For each component, the sum of |x|^degree."""
        sums = (abs(self.x) ** degree).transpose(1, 0, 2).reshape(self.x.shape[1], -1)
        return (sums[:, : self.height].sum(axis=1),)

    def describe(self) -> np.ndarray:
        width = self.rows.shape[1]
        moments, step = np.empty((6, width)), min(ROWS, max(16, 4096 // width))
        cells.describe_columns(self.cells, moments, np.empty((step + 1) * padded(width)))
        return moments

    def gram(self, single: bool) -> tuple[np.ndarray]:
        width = self.rows.shape[1]
        side = -(-width // TILE) * TILE if single else padded(width)
        sums, room = np.empty((side, side)), scratch(3 * side + 2 if single else side + 1)
        (gram.write_single_gram if single else gram.write_gram)(self.cells, sums, room)
        return (sums,)

    def write_product(self, factors: np.ndarray, out: np.ndarray) -> None:
        width, stride = factors.shape
        own, room = out[self.first : self.first + self.height], stride + 1
        room += 0 if self.stays_sparse else width
        gram.multiply_rows(self.cells, self.stays_sparse, factors, own, scratch(room))

    def step_complete(self, asked: CompletePass) -> tuple[float, np.ndarray]:
        rank, (width, stride) = self.x.shape[1], asked.factors.shape
        products = np.empty((width + rank, stride)) if asked.wants_products else NO_ROWS
        room = scratch(complete.complete_lines(rank, 0 if self.stays_sparse else width))
        penalty = complete.step_complete(
            self.cells, self.stays_sparse, *asked[:3], self._advance(), *asked[3:5], products, room
        )
        return penalty, products

    def step_general(self, asked: GeneralPass) -> tuple[float, np.ndarray, np.ndarray]:
        values = np.empty((len(asked.columns), 2)) if asked.wants_values else NO_ROWS
        models = np.empty(asked.features.shape) if asked.wants_models else NO_ROWS
        tiles = self._advance() if asked.plan.stages else (self.x,) * 3
        dense_width = 0 if self.cells.form == cells.SPARSE_GAPS else self.rows.shape[1]
        room = scratch(general.general_lines(self.x.shape[1], dense_width))
        penalty = general.step_general(
            self.cells, *asked[:4], tiles, self.cautions, asked.plan, values, models, room
        )
        return penalty, values, models


def widened(vectors: np.ndarray) -> np.ndarray:
    wide = np.zeros((len(vectors), padded(vectors.shape[1])))
    wide[:, : vectors.shape[1]] = vectors
    return wide


def _block_height(height: int, width: int, stored: int) -> int:
    """A power of two of equal blocks, each large enough to be worth its Y-sized answer."""
    worthwhile = min((stored + 4 * height) // max(_LEAST_CELLS, 8 * width), height // _LEAST_ROWS)
    wanted = max(min(worthwhile, _USUAL_BLOCKS), stored // max(_MOST_CELLS, 64 * width), 1)
    return -(-height // (ROWS << (wanted.bit_length() - 1))) * ROWS


def _storable(rows: Any) -> Any:
    if sparse.issparse(rows):
        rows = sparse.csr_array(rows, dtype=np.float64, copy=True)
        rows.sum_duplicates()
        return rows
    is_single = rows.itemsize <= 2 or rows.dtype.newbyteorder("=") == np.float32
    return np.ascontiguousarray(rows, np.float32 if is_single else np.float64)


class Blocks:
    """Runs passes over blocks in main memory."""

    def __init__(self, rows: Any, threads: Threads, absent_are_gaps: bool = False) -> None:
        self.rows, self.threads = _storable(rows), threads
        self.is_sparse, (self.height, self.width) = sparse.issparse(rows), rows.shape
        self.absent_are_gaps = absent_are_gaps and self.is_sparse
        self.stored = int(self.rows.size)
        step = _block_height(self.height, self.width, self.stored)
        self.blocks = [
            Block(self.rows, first, min(first + step, self.height), absent_are_gaps)
            for first in range(0, self.height, step)
        ]

    def tell(self, method: Callable[..., Any], *arguments: Any) -> None:
        """Call a method that does little work."""
        for block in self.blocks:
            method(block, *arguments)

    def ask(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._map(self.blocks, method, arguments)

    def add_up(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """The sum of the blocks' answers, part by part. Few are held at once."""
        wave, sums = 4 * self.threads.count, None
        for first in range(0, len(self.blocks), wave):
            for answer in self._map(self.blocks[first : first + wave], method, arguments):
                if sums is None:
                    sums = list(answer)
                else:
                    for place, part in enumerate(answer):
                        sums[place] += part
        return sums or []

    def _map(self, blocks: list[Block], method: Callable[..., Any], arguments: Any) -> list[Any]:
        calls = [(block, *arguments) for block in blocks]
        return self.threads.map(method, calls, self.threads.usable(self.stored))

    def sparse_gram_product(self) -> Callable[[np.ndarray], np.ndarray]:
        """v -> A'Av in working units, for sparse rows whose absent cells are zeros."""
        rows, turned, scaled = self.rows, self.rows.T, self.blocks[0].cells
        shift, factor, is_shifted = scaled.shift, scaled.factor, scaled.shift.any()

        def product(vector: np.ndarray) -> np.ndarray:
            image = rows @ (vector * factor)
            if not is_shifted:
                return turned @ image * factor
            image -= (shift * factor * vector).sum()
            return (turned @ image - shift * image.sum()) * factor

        return product

    def rows_with_gaps(self) -> np.ndarray:
        return np.isnan(self.rows.sum(axis=1, dtype=np.float64))

    def take(self, chosen: np.ndarray | slice) -> Any:
        return self.rows[chosen]

    def times(self, factors: np.ndarray) -> np.ndarray:
        out = np.empty((self.height, factors.shape[1]))
        self.ask(Block.write_product, widened(factors), out)
        return out

    def x(self) -> np.ndarray:
        out = np.empty((self.height, self.blocks[0].x.shape[1]))
        self.ask(Block.write_x, out)
        return out
