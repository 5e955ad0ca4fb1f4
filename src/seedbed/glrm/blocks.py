"""A run of the table as fixed blocks of rows, with its rows of X. Only Y-sized arrays leave it.

The blocks follow from the run's shape alone and their answers are added in row order, so the
result does not depend on the threads.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from seedbed.core.threads import Threads
from seedbed.engine.parts import Call
from seedbed.glrm.factor import Factor, Zeros
from seedbed.glrm.problem import NO_NUMBERS, NO_ROWS, Problem, Term, scratch
from seedbed.kernels.glrm import cells, complete, general, gram
from seedbed.kernels.glrm.lines import ROWS, padded
from seedbed.kernels.glrm.sweeps import feature_count, write_features
from seedbed.kernels.target import CONVERTS_HALVES, TILE

_LEAST_CELLS, _LEAST_ROWS, _MOST_CELLS, _USUAL_BLOCKS = 1 << 16, 256, 1 << 22, 16
_NO_STARTS, _NO_PLACES = np.empty(0, np.int64), np.empty(0, np.int32)
_FORMS = {"float64": cells.DOUBLES, "float32": cells.SINGLES, "uint8": cells.BYTES}
if CONVERTS_HALVES:  # otherwise a gap would be read as infinity
    _FORMS["float16"] = cells.HALVES
_FORM_OF = {np.dtype(name): form for name, form in _FORMS.items()}
_FREE = Term()


class CompletePass(NamedTuple):
    factors: np.ndarray
    hessian: np.ndarray
    momentum: float
    work: tuple[int, int]
    wants_products: bool


class GeneralPass(NamedTuple):
    y: np.ndarray
    cautions: np.ndarray  #: of Y's columns
    plan: general.Plan
    wants: int  #: 0 for only X's penalty, 1 for the columns' values too, 2 for their models
    convex_only: bool = False
    on_x: Term | None = None  #: in place of the problem's
    costs: np.ndarray = NO_NUMBERS  #: room for each row's objective, padded to whole tiles


class Block(NamedTuple):
    cells: cells.Cells
    rows: slice  #: to the end of its last tile
    tiles: slice


def widened(vectors: np.ndarray) -> np.ndarray:
    wide = np.zeros((len(vectors), padded(vectors.shape[1])))
    wide[:, : vectors.shape[1]] = vectors
    return wide


def _block_height(height: int, width: int, stored: int) -> int:
    """A power of two of equal blocks, each large enough to be worth its Y-sized answer."""
    worthwhile = min((stored + 4 * height) // max(_LEAST_CELLS, 8 * width), height // _LEAST_ROWS)
    wanted = max(min(worthwhile, _USUAL_BLOCKS), stored // max(_MOST_CELLS, 64 * width), 1)
    return -(-height // (ROWS << (wanted.bit_length() - 1))) * ROWS


def storable(rows: Any) -> Any:
    """Rows that kernels can read, copied only if they cannot read these."""
    if sparse.issparse(rows):
        rows = sparse.csr_array(rows, dtype=np.float64)
        if not (rows.has_canonical_format and rows.data.flags.c_contiguous):
            rows = rows.copy()
            rows.sum_duplicates()
        return rows
    if rows.dtype in _FORM_OF:
        return np.ascontiguousarray(rows)
    is_single = rows.itemsize <= 2 or rows.dtype.newbyteorder("=") == np.float32
    return np.ascontiguousarray(rows, np.float32 if is_single else np.float64)


class Blocks:
    """Rows in main memory: one part of a `Table`, or the whole of one."""

    is_parted = False
    problem: Problem | None = None
    factor: Factor | None = None
    found: np.ndarray  #: the X that was settled on, row by row

    def __init__(
        self, rows: Any, threads: Threads, absent_are_gaps: bool = False, first: int = 0
    ) -> None:
        self.first = first  #: the number of its first row in the whole table
        self._rows, self.threads = storable(rows), threads
        self.is_sparse, (self.height, self.width) = sparse.issparse(rows), rows.shape
        self.absent_are_gaps = absent_are_gaps and self.is_sparse
        self.stored, self.is_single = int(self._rows.size), self._rows.dtype.itemsize < 8
        self._step = _block_height(self.height, self.width, self.stored)
        self._scaling = self._as_given = np.zeros(self.width), np.ones(self.width)
        self.zeros: Zeros = np.zeros
        self._stays_sparse = self.is_sparse and not absent_are_gaps

    @property
    def rows(self) -> Any:
        return self._rows

    # As a whole table.

    def tell(self, call: Call, *arguments: Any) -> None:
        call(self, *arguments)

    def ask(self, call: Call, *arguments: Any) -> Iterator[Any]:
        yield call(self, *arguments)

    def add_up(self, call: Call, *arguments: Any) -> list[Any]:
        return list(call(self, *arguments))

    move = add_up

    def take(self, chosen: np.ndarray | slice) -> Any:
        return self.rows[chosen]

    def begin(self, rank: int, x: np.ndarray | None) -> None:
        if self.factor is None:
            self.factor = Factor(self.height, rank, self.zeros)
        self.factor.begin(x)

    def finish(self, rank: int) -> Any:
        self.factor = None
        return self.found

    def place(self, row: int) -> str:
        return f"row {row}"

    # As a part.

    def pose(self, problem: Problem) -> None:
        layout, self.problem = problem.layout, problem
        # Copies, since a read-only array would have the kernels compiled again.
        self._scaling = np.array(layout.shift), np.array(layout.factor)
        self._stays_sparse = self.is_sparse and not (self.absent_are_gaps or layout.shift.any())
        for stale in ("_blocks", "found"):
            self.__dict__.pop(stale, None)

    def on_x(self, method: Call, *arguments: Any) -> tuple[Any]:
        """Call a method of `Factor`."""
        return (method(self.factor, *arguments),)

    def settle(self) -> None:
        """Take the present X as the one found."""
        assert self.factor
        self.factor.write(self._room_for_found(self.factor.rank))

    def settle_on_product(self, factors: np.ndarray) -> float:
        """Take the rows times `factors` as the X found. Returns the sum of its magnitudes."""
        out, wide = self._room_for_found(factors.shape[1]), widened(factors)
        room = wide.shape[1] + 1 + (0 if self._stays_sparse else self.width)

        def run(block: Block) -> float:
            own = out[block.rows]
            return gram.multiply_rows(block.cells, self._stays_sparse, wide, own, scratch(room))

        return sum(self._map(run, self._blocks))

    def begin_from_found(self) -> None:
        self.begin(self.found.shape[1], self.found)

    def rows_with_gaps(self) -> np.ndarray:
        return np.isnan(self.rows.sum(axis=1, dtype=np.float64))

    def unscaled(self, block: Block) -> cells.Cells:
        return cells.Cells(*block.cells[:5], *self._as_given)

    def describe(self) -> np.ndarray:
        """The answers of `describe_columns`, for dense rows."""
        step = min(ROWS, max(16, 4096 // self.width))

        def run(block: Block) -> np.ndarray:
            moments, room = np.empty((6, self.width)), np.empty((step + 1) * padded(self.width))
            cells.describe_columns(self.unscaled(block), moments, room)
            return moments

        return np.array(self._map(run, self._blocks))

    def gram(self, single: bool) -> list[Any]:
        side = -(-self.width // TILE) * TILE if single else padded(self.width)

        def run(block: Block) -> tuple[np.ndarray]:
            sums, room = np.empty((side, side)), scratch(3 * side + 2 if single else side + 1)
            (gram.write_single_gram if single else gram.write_gram)(block.cells, sums, room)
            return (sums,)

        with np.errstate(invalid="ignore"):  # an overflow shows in the trace
            return self.add_blocks(run)

    def gram_times(self, vectors: np.ndarray) -> tuple[np.ndarray]:
        """A'A @ vectors."""
        count, asked = (
            vectors.shape[1],
            CompletePass(widened(vectors), NO_NUMBERS, 0.0, (0, 0), True),
        )

        def run(block: Block) -> tuple[float, np.ndarray]:
            unkept = np.empty((-(-block.cells.height // ROWS), count, ROWS))
            return self._step_complete(block, asked, _FREE, (unkept,) * 3)

        return (self.add_blocks(run)[1][: self.width, :count],)

    def step_complete(self, asked: CompletePass) -> list[Any]:
        assert self.factor and self.problem
        tiles, on_x = self.factor.advance(), self.problem.on_x
        return self.add_blocks(
            lambda block: self._step_complete(block, asked, on_x, _own(tiles, block))
        )

    def step_general(self, asked: GeneralPass) -> list[Any]:
        assert self.factor and self.problem
        y, factor, penalty = asked.y, self.factor, (asked.on_x or self.problem.on_x).compiled
        columns, features = (
            self._records(asked.convex_only),
            np.zeros((len(y), feature_count(factor.rank))),
        )
        columns["caution"] = asked.cautions
        write_features(np.require(y, requirements="W"), features)
        shared = columns, features, np.einsum("jk,jk->k", y, y), penalty
        tiles = factor.advance() if asked.plan.stages else (factor.x,) * 3
        lines = general.general_lines(factor.rank, 0 if self.absent_are_gaps else self.width)

        def run(block: Block) -> tuple[float, np.ndarray, np.ndarray]:
            values = np.empty((len(y), 2)) if asked.wants > 0 else NO_ROWS
            models = np.empty(features.shape) if asked.wants > 1 else NO_ROWS
            own = _own(tiles, block), factor.cautions[block.rows], asked.costs[block.rows]
            out = values, models, scratch(lines)
            return (
                general.step_general(block.cells, *shared, *own, asked.plan, *out),
                values,
                models,
            )

        return self.add_blocks(run)

    def working_columns(self) -> Iterator[np.ndarray]:
        """Dense rows in working units, a run of columns at a time."""
        (shift, factor), step = self._scaling, max(256, _LEAST_CELLS * 8 // self.height)
        for first in range(0, self.width, step):
            run = slice(first, first + step)
            values = self.rows[:, run] - shift[run]
            yield np.multiply(values, factor[run], out=values)

    def sparse_gram_product(self) -> Callable[[np.ndarray], np.ndarray]:
        """v -> A'Av in working units, for sparse rows whose absent cells are zeros."""
        rows, turned, (shift, factor) = self.rows, self.rows.T, self._scaling

        def product(vector: np.ndarray) -> np.ndarray:
            image = rows @ (vector * factor)
            if self._stays_sparse:
                return turned @ image * factor
            image -= (shift * factor * vector).sum()
            return (turned @ image - shift * image.sum()) * factor

        return product

    def _records(self, convex_only: bool) -> np.ndarray:
        assert self.problem
        layout = self.problem.layout
        return layout.records(True) if convex_only else layout.usual_records.copy()

    def _step_complete(
        self, block: Block, asked: CompletePass, on_x: Term, tiles: Any
    ) -> tuple[float, np.ndarray]:
        rank, (width, stride) = tiles[0].shape[1], asked.factors.shape
        products = np.empty((width + rank, stride)) if asked.wants_products else NO_ROWS
        room = scratch(complete.complete_lines(rank, 0 if self._stays_sparse else width))
        penalty = complete.step_complete(
            block.cells,
            self._stays_sparse,
            *asked[:2],
            on_x.compiled,
            tiles,
            *asked[2:4],
            products,
            room,
        )
        return penalty, products

    def _room_for_found(self, rank: int) -> np.ndarray:
        if not hasattr(self, "found"):
            self.found = self.zeros((self.height, rank), np.float64)
        return self.found

    @cached_property
    def _blocks(self) -> list[Block]:
        return [self._block(first) for first in range(0, self.height, self._step)]

    def _block(self, first: int) -> Block:
        rows, last = self.rows, min(first + self._step, self.height)
        if self.is_sparse:
            form = cells.SPARSE_GAPS if self.absent_are_gaps else cells.SPARSE_ZEROS
            starts = rows.indptr[first : last + 1].astype(np.int64)
            begin, end = starts[0], starts[-1]
            places = np.require(rows.indices[begin:end], np.int32, ["C", "W"])
            stored = rows.data[begin:end].ctypes.data, starts - begin, places
        else:
            form = _FORM_OF[rows.dtype]
            stored = rows.ctypes.data + first * self.width * rows.itemsize, _NO_STARTS, _NO_PLACES
        own, end = cells.Cells(form, last - first, *stored, *self._scaling), first + self._step
        return Block(own, slice(first, end), slice(first // ROWS, end // ROWS))

    def add_blocks(self, run: Callable[[Block], Any]) -> list[Any]:
        """The sum of the blocks' answers, place by place. Few are held at once."""
        blocks, wave, sums = self._blocks, 4 * self.threads.count, None
        for first in range(0, len(blocks), wave):
            for answer in self._map(run, blocks[first : first + wave]):
                if sums is None:
                    sums = list(answer)
                else:
                    for place, part in enumerate(answer):
                        sums[place] += part
        return sums or []

    def _map(self, run: Callable[[Block], Any], blocks: list[Block]) -> list[Any]:
        calls = [(block,) for block in blocks]
        return self.threads.map(run, calls, self.threads.usable(self.stored))


def _own(tiles: tuple[np.ndarray, ...], block: Block) -> tuple[np.ndarray, ...]:
    return tiles[0][block.tiles], tiles[1][block.tiles], tiles[2][block.tiles]
