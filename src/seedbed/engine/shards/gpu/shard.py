"""Rows that the GPU measures. They stay on the card if they fit, and otherwise stream through."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from seedbed.core.threads import Threads
from seedbed.engine.passes import Picks
from seedbed.engine.shards.cpu import LARGEST_VALUE, AtHand, exact_cycles
from seedbed.engine.shards.dense import DenseShard
from seedbed.engine.shards.gpu.card import Card, explains_full_card, pieces, to_host
from seedbed.engine.shards.gpu.ledger import Ledger
from seedbed.engine.shards.gpu.screen import (
    Bank,
    Pairs,
    Records,
    Rows,
    Screen,
    depth_of,
    exact_tiles,
    plain_rows,
)
from seedbed.engine.shards.screens import evenly
from seedbed.engine.shards.weighed import NO_WEIGHTS
from seedbed.kernels.gpu import counters, draws, exact

NATIVE_DTYPES = (torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.float64)
#: Places in a block, and in a list of its moves, must fit in 32 bits.
_MOST_ROWS = 1 << 25
#: The size of a block that is copied or encoded for each pass, and of a run widened to float64.
_BLOCK_BYTES = 128 << 20
#: What labels, bounds, distances and a pass's scratch take for each row.
_STATE_BYTES = 64
#: Work is counted in the host's cycles. This is a pass's launches and waits, and is enough that
#: restarts never run side by side on threads, which have CUDA streams of their own.
PASS_CYCLES = 3e6
#: What a pair of a row and a point takes, at most, while it is measured or sorted.
_PAIR_BYTES = 48
_FRAME_ROWS = 63
#: Blocks are in whole multiples of this many rows, as the words of a pool's maps are.
_WHOLE = 128


class Block(NamedTuple):
    span: slice
    rows: Rows


@explains_full_card
class GpuStore(AtHand):
    """The passes that keep no state. `cells` is a tensor on the card or an array on the host.

    `hand_back` turns an answer with an entry for each row into the kind of array the user gave.
    """

    def __init__(
        self,
        card: Card,
        cells: Any,
        weights: np.ndarray | None,
        threads: Threads,
        column_factors: np.ndarray | None = None,
        hand_back: Callable[[Tensor], Any] = to_host,
    ) -> None:
        self.card, self.threads, self.hand_back = card, threads, hand_back
        self.height, self.width = cells.shape
        self.distance_cycles = exact_cycles(self.width)  # on the host
        self._factors, self.ones = column_factors, card.empty(self.width).fill_(1)
        self._by_column = self.ones if column_factors is None else card.put(column_factors)
        self._by_row = card.repeated(1, self.height)
        self.blank: Tensor | None = None
        self._weigh(weights)
        self._settle(cells)
        #: The latest search's launches, by its ledger. Only one is kept, as it holds its scratch.
        self.recorded: WeakKeyDictionary[Ledger, tuple[Any, ...]] = WeakKeyDictionary()
        self._exact_tiles = exact_tiles(self.width)

    def _weigh(self, weights: np.ndarray | None) -> None:
        card, self.weights = self.card, NO_WEIGHTS if weights is None else weights
        self.masses = card.repeated(1, self.height) if weights is None else card.put(weights, float)
        self.has_weight = None if weights is None or weights.all() else self.masses > 0

    def _settle(self, cells: Any) -> None:
        """Keep the rows, and then their records, on the card while a quarter of it stays free."""
        card, on_host = self.card, isinstance(cells, np.ndarray)
        dtype = getattr(torch, cells.dtype.name, None) if on_host else cells.dtype
        widened = torch.float32 if cells.dtype.itemsize <= 2 else torch.float64
        self._dtype = dtype if dtype in NATIVE_DTYPES else widened
        row_bytes, record_bytes = self.width * self._dtype.itemsize, 2 * depth_of(self.width) + 8
        self._cells: Any = cells if on_host else cells.to(self._dtype).contiguous()
        free = card.free_bytes()
        spare = 0.75 * free / self.height - _STATE_BYTES - on_host * row_bytes
        #: What the memory promise leaves beside the records, if the card can spare that.
        self.spare_bytes = (64 << 20) + min(self.height * (2 * self.width + 16), free // 8)
        self._step = max(1, _BLOCK_BYTES // max(row_bytes, record_bytes) // _WHOLE) * _WHOLE
        if on_host and spare >= 0:
            whole = card.empty(cells.shape, self._dtype)
            for span, rows in self.blocks():
                whole[span] = rows.cells
            self._cells = whole
        self._stored: dict[int, Records] | None = {} if spare >= record_bytes else None
        if self._stored is not None:
            self._step = _MOST_ROWS

    def blocks(self) -> Iterator[Block]:
        spans = [slice(first, first + self._step) for first in range(0, self.height, self._step)]
        runs: Iterator[Any] = (self._cells[span] for span in spans)
        if isinstance(self._cells, np.ndarray):
            runs = self.card.stream_in(runs, self._dtype)
        for span, cells in zip(spans, runs, strict=True):
            by_row = self._by_row[span]
            yield Block(span, Rows(cells, self._by_column, by_row, by_row.stride(0), self.width))

    def whole(self) -> Rows | None:
        """All the rows, if they are on the card."""
        if isinstance(self._cells, np.ndarray):
            return None
        return Rows(self._cells, self._by_column, self._by_row, self._by_row.stride(0), self.width)

    def gathered(self, rows: Tensor) -> Iterator[tuple[Tensor, Rows]]:
        """These rows, in runs."""
        for run in rows.split(max(1, _BLOCK_BYTES // (8 * self.width))) if len(rows) else ():
            cells, places = self._gather(run)
            yield places, Rows(cells, self._by_column, self._by_row[places], 1, self.width)

    def is_one_block(self) -> bool:
        """Whether every pass finds the rows and their records in the same memory."""
        return self._stored is not None and self.height <= self._step

    @cached_property
    def screen(self) -> Screen:
        sample = self.take(evenly(self.height, _FRAME_ROWS))
        if not np.abs(sample).max() < 1e154:
            self.refuse()
        return Screen(self.card, sample)

    def records(self, block: Block) -> Records:
        stored = {} if self._stored is None else self._stored
        if block.span.start not in stored:
            stored[block.span.start] = self.screen.encode(block.rows)
        return stored[block.span.start]

    def runs(self) -> Iterator[tuple[slice, Tensor]]:
        """Runs of rows as they were given, small enough to widen."""
        step = max(1, _BLOCK_BYTES // (8 * self.width))
        for span, rows in self.blocks():
            for first in range(0, len(rows.cells), step):
                run = rows.cells[first : first + step]
                yield slice(span.start + first, span.start + first + len(run)), run

    def working(self, cells: Tensor, rows: slice | Tensor) -> Tensor:
        values = cells * self._by_column  # in float64, as the factors are
        return values * self._by_row[rows][:, None] if self._by_row.stride(0) else values

    def _gather(self, rows: np.ndarray | Tensor) -> tuple[Tensor, Tensor]:
        places = self.card.put(rows, np.int64) if isinstance(rows, np.ndarray) else rows
        if isinstance(self._cells, np.ndarray):
            wanted = rows if isinstance(rows, np.ndarray) else to_host(rows)
            return self.card.put(
                self._cells[wanted], str(self._dtype).removeprefix("torch.")
            ), places
        return self._cells[places], places

    def points_at(self, rows: np.ndarray | Tensor) -> Tensor:
        return self.working(*self._gather(rows))

    def take(self, rows_wanted: np.ndarray) -> np.ndarray:
        return to_host(self.points_at(rows_wanted))

    def subset(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Any:
        cells, places = self._gather(rows)
        part = type(self)(self.card, cells, weights, self.threads, self._factors)
        part._by_row = self._by_row[places]
        return part

    def with_unit_rows(self) -> Any:
        squares, unit = self._squares_from(np.zeros(self.width)), copy.copy(self)
        vars(unit).pop("screen", None)
        unit._stored = None if self._stored is None else {}
        unit._by_row = torch.where(squares > 0, squares.sqrt().reciprocal(), 0.0)
        unit.blank_rows = to_host((squares == 0).nonzero()[:, 0])
        if len(unit.blank_rows):
            weights = self.weights_of(np.arange(self.height))
            weights[unit.blank_rows] = 0.0
            unit._weigh(weights)
            unit.blank = squares == 0
        return unit

    def on_host(self) -> DenseShard:
        """The same rows, for the two steps that are sequential by nature."""
        dtype = torch.float32 if self._dtype == torch.bfloat16 else self._dtype
        cells = np.concatenate([to_host(run.to(dtype)) for _, run in self.runs()])
        by_row = to_host(self._by_row) if self._by_row.stride(0) else None
        weights = self.weights if len(self.weights) else None
        return DenseShard(cells, weights, self.threads, 0, by_row, self._factors)

    def column_on_card(self, column: int) -> Tensor:
        values = self.card.empty(self.height)
        for span, rows in self.blocks():
            values[span] = rows.cells[:, column]
        return values * self._by_column[column] * self._by_row

    def column(self, column: int) -> np.ndarray:
        return to_host(self.column_on_card(column))

    def _find_unusable(self) -> tuple[int, int, float] | None:
        for span, run in self.runs():
            faults = (~(run.to(torch.float64).abs() <= LARGEST_VALUE)).nonzero()
            if len(faults):
                row, column = faults[0].tolist()
                return span.start + row, column, float(run[row, column])
        return None

    def measure_block(self, rows: Rows, points: Tensor, labels: Tensor) -> Tensor:
        out, height = self.card.empty(len(labels)), len(labels)
        measuring = *rows, points, labels, labels.stride(0), out, height
        self._launch_exact(exact.own_squares, height, *measuring)
        return out

    def _launch_exact(self, kernel: Any, count: int, *given: Any) -> None:
        tiles = self._exact_tiles
        self.card.launch(kernel, pieces(count, tiles["ROWS"]), *given, **tiles)

    def finite(self, parts: list[Tensor]) -> Tensor:
        squares = parts[0] if len(parts) == 1 else torch.cat(parts)
        if not bool((squares < np.inf).all()):
            self.refuse()
        return squares

    def measure(self, points: Tensor, labels: Tensor) -> Tensor:
        """Each row's squared distance to the point that its label names."""
        return self.finite(
            [self.measure_block(rows, points, labels[s]) for s, rows in self.blocks()]
        )

    def _squares_from(self, point: np.ndarray) -> Tensor:
        first = self.card.repeated(0, self.height, torch.int32)
        return self.measure(self.card.put(point[None], float), first)

    def squares_to(self, centers: np.ndarray, labels: Any) -> np.ndarray:
        return to_host(self.measure(self.card.put(centers, float), self.card.put(labels, np.int32)))

    def spread(self, point: np.ndarray) -> float:
        return float((self._squares_from(point) * self.masses).sum())

    def label_block(self, block: Block, bank: Bank) -> tuple[Tensor, Tensor, int]:
        """The labels, bounds below the runners-up, and how many rows were in doubt."""
        height, counts = len(block.rows.cells), self.card.zeros(counters.SIZE.value, torch.int32)
        labels, bounds = (self.card.empty(height, of) for of in (torch.int32, torch.float32))
        finish = self.screen.label(block.rows, self.records(block), bank, labels, bounds, counts)
        found = counts.tolist()
        if finish(found[counters.DOUBTFUL]):
            found = counts.tolist()
        if found[counters.FAULT]:
            self.refuse()
        return labels, bounds, found[counters.DOUBTFUL]

    def label_blocks(self, points: Tensor) -> Iterator[tuple[Rows, Tensor]]:
        bank = self.screen.bank(points)
        for block in self.blocks():
            labels = self.label_block(block, bank)[0]
            if self.blank is not None:
                labels.masked_fill_(self.blank[block.span], 0)
            yield block.rows, labels

    def closest(self, centers: np.ndarray) -> tuple[Tensor, Tensor]:
        """Each row's label and its squared distance, in one pass."""
        points, labels, squares = self.card.put(centers, float), [], []
        for rows, own in self.label_blocks(points):
            labels.append(own)
            squares.append(self.measure_block(rows, points, own))
        return torch.cat(labels), self.finite(squares)

    def cost(self, centers: np.ndarray) -> float:
        return float((self.closest(centers)[1] * self.masses).sum())

    def lengths_to(self, centers: np.ndarray, labels: np.ndarray | None) -> Any:
        if labels is None:
            return self.hand_back(self.closest(centers)[1].sqrt())
        points, named = self.card.put(centers, float), self.card.put(labels, np.int32)
        return self.hand_back(self.measure(points, named).sqrt())

    def nearest(self, centers: np.ndarray) -> Any:
        points = self.card.put(centers, float)
        return self.hand_back(torch.cat([labels for _, labels in self.label_blocks(points)]))

    def near(self, points: np.ndarray, reach: Tensor) -> Iterator[Pairs]:
        """Each pair whose squared distance is under its row's `reach`, by row and then by point."""
        bank = self.screen.bank(self.card.put(points, float))
        for block in self.blocks():
            searching = block.rows, self.records(block), bank, reach[block.span]
            for pairs in self.screen.near(
                *searching, min(self.spare_bytes // _PAIR_BYTES, 2**30) // 2
            ):
                yield pairs._replace(rows=pairs.rows + block.span.start)

    def distances(self, centers: np.ndarray, dtype: np.dtype) -> Any:
        card, points, count = self.card, self.card.put(centers, float), len(centers)
        shape, kind = (self.height, count), getattr(torch, dtype.name)
        # The answer for rows from the host goes back there in runs, so it may outgrow the card.
        out: Any = np.empty(shape, dtype) if self.hand_back is to_host else card.empty(shape, kind)
        step, fault = max(1, _BLOCK_BYTES // (8 * count) // 16) * 16, card.zeros(1, torch.int32)
        for span, rows in self.blocks():
            for first in range(0, len(rows.cells), step):
                run = slice(first, first + step)
                part = rows._replace(cells=rows.cells[run], by_row=rows.by_row[run])
                found = card.empty((len(part.cells), count), kind)
                measuring = *part, points, count, found, fault, len(found)
                self._launch_exact(exact.all_distances, found.numel(), *measuring)
                out[span][run] = to_host(found) if self.hand_back is to_host else found
        if int(fault):
            self.refuse()
        return out if self.hand_back is to_host else self.hand_back(out)

    def moments(self, center: np.ndarray) -> tuple[float, np.ndarray]:
        middle, found = self.card.put(center[: self.width]), self.card.zeros((2, self.width))
        for span, run in self.runs():
            gaps = self.working(run, span) - middle
            weighted = gaps * self.masses[span][:, None]
            found += torch.stack((weighted.sum(0), (weighted * gaps).sum(0)))
        whole, sums = float(self.masses.sum()), np.zeros((3, len(center)))
        sums[0], sums[1:, : self.width] = whole, to_host(found)
        if not np.isfinite(sums).all():
            self.refuse()
        return whole, sums

    def pass_cycles(self, n_clusters: int) -> float:
        return PASS_CYCLES + self.screen.cycles(self.height, n_clusters)

    def weighted_rows(self, chosen: Tensor, span: slice) -> Tensor:
        """The places in a block of the chosen rows that have weight."""
        if self.has_weight is not None:
            chosen = chosen & self.has_weight[span]
        return chosen.nonzero()[:, 0]

    def add_by_label(self, labels: Tensor, values: Tensor, count: int) -> np.ndarray:
        """Each label's weight, its weighted sum of `values`, and its rows that have weight."""
        ledger, origin = Ledger(self.card, count, 1), self.card.zeros(count)
        for first in range(0, self.height, _MOST_ROWS):
            span = slice(first, first + _MOST_ROWS)
            column = plain_rows(values[span, None], self.ones)
            nowhere = self.card.empty(len(column.cells), torch.int32).fill_(-1)
            ledger.counters.zero_()
            ledger.book(column, self.masses[span], origin, labels[span], nowhere)
        ledger.receive()
        found = ledger.answer(0, 0.0, False)
        return np.stack((found.weights, found.totals.sums[:, :, 0].sum(axis=1), found.counts))

    def pick_furthest(self, squares: Tensor, count: int) -> Picks:
        if self.has_weight is not None:
            squares = torch.where(self.has_weight, squares, 0.0)
        cut = float(squares.topk(count, sorted=False).values.min()) if count < self.height else 0.0
        found = (squares > cut).nonzero()[:, 0]
        if cut:
            found = torch.cat((found, (squares == cut).nonzero()[: count - len(found), 0]))
        rows, values = to_host(found), to_host(squares[found])
        order = np.argsort(-values, kind="stable")
        rows = rows[order]
        return Picks(rows, self.take(rows), self.weights_of(rows), values[order])

    def draw_on_card(self, values: Tensor, shares: np.ndarray) -> np.ndarray:
        """The rows at these shares of the weighted values, or none if those are all zero."""
        card, weighted = self.card, (values, self.masses, self.masses.stride(0), self.height)
        runs, rows = (
            card.empty(pieces(self.height, draws.RUN.value)),
            card.empty(len(shares), torch.int64),
        )
        card.launch(draws.add_runs, len(runs), *weighted, runs)
        card.launch(draws.draw, len(rows), *weighted, runs, card.put(shares, float), rows)
        if (found := to_host(rows))[0] == draws.UNUSABLE.value:
            self.refuse()
        return found[found != draws.NOTHING.value]
