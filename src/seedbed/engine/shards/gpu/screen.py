"""The half-precision screen: its frame and records, and the searches made with them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seedbed.engine.shards.gpu.card import Card, pieces
from seedbed.kernels.gpu import exact, screen

#: The widest records that stay on chip while the centres pass.
_HELD = 128
#: A typical row's largest coordinate is about 2 to this power: 9 bits under the clamp.
_TYPICAL_POWER = 6
#: The bits that one step of a search by radius sets or clears.
_MOST_MARKS = 1 << 29
EXACT_ROWS: int = exact.ROWS.value


class Rows(NamedTuple):
    """A block of rows, as kernels take them."""

    cells: Tensor
    by_column: Tensor
    by_row: Tensor
    row_step: int
    width: int


def plain_rows(cells: Tensor, ones: Tensor) -> Rows:
    return Rows(cells, ones, ones, 0, cells.shape[1])


class Records(NamedTuple):
    halves: Tensor
    lengths: Tensor
    errors: Tensor


class Bank(NamedTuple):
    """Centres in float64, and as records in whole tiles."""

    points: Tensor
    records: Records


class Movers(NamedTuple):
    """The centres that moved most, and in the frame's units how far any other did."""

    centers: Tensor
    number: int
    drift: float


class Pairs(NamedTuple):
    rows: Tensor
    points: Tensor
    squares: Tensor


def depth_of(width: int) -> int:
    return max(16, 1 << (width - 1).bit_length()) if width <= _HELD else 64 * pieces(width, 64)


class Screen:
    """`sample` holds a few rows, which place the frame. No result depends on them."""

    def __init__(self, card: Card, sample: np.ndarray) -> None:
        origin = np.sort(sample, axis=0)[len(sample) // 2]
        gaps = np.sort(np.abs(sample - origin).max(axis=1))
        typical = float(gaps[len(gaps) // 2] or gaps[-1] or np.abs(origin).max() or 1.0)
        self.scale = 2.0 ** min(_TYPICAL_POWER - math.frexp(typical)[1], 400)
        self._card, self._frame = card, card.put(np.append(origin, self.scale))
        self._ones, self.depth = card.empty(len(origin)).fill_(1), depth_of(len(origin))
        step, self.tile, warps = (self.depth, 64, 4) if self.depth <= _HELD else (64, 128, 8)
        self._tiles = dict(DEPTH=self.depth, ROWS=128, STEP=step, TILE=self.tile, num_warps=warps)

    def cycles(self, height: int, n_centers: int) -> float:
        """A guess, in which reading a record costs as much as screening it against 200 centres."""
        return height * (n_centers + 200) * (self.depth + 64) / 1e5

    def encode(self, rows: Rows, room: int | None = None) -> Records:
        card, height, step = self._card, len(rows.cells), min(self.depth, 32)
        size = room or height
        out = Records(
            card.empty((size, self.depth), torch.float16),
            card.empty(size, torch.float32),
            card.empty(size, torch.float32),
        )
        if size > height:
            out.halves[height:], out.lengths[height:] = 0.0, screen.ABSENT.value
        tiles = dict(DEPTH=self.depth, ROWS=1024 // step, STEP=step)
        grid = pieces(height, tiles["ROWS"])
        card.launch(screen.encode, grid, *rows, self._frame, *out, height, **tiles)
        return out

    def bank(self, points: Tensor) -> Bank:
        room = self.tile * pieces(len(points), self.tile)
        return Bank(points, self.encode(plain_rows(points, self._ones), room))

    def movers(self, shift: np.ndarray) -> Movers | None:
        """About an eighth of the centres, or None if bounds cannot save work."""
        most = max(round(len(shift) / 8 / self.tile), len(shift) > 2 * self.tile)
        count = self.tile * min(most, pieces(int(np.count_nonzero(shift)), self.tile))
        order = np.argsort(-shift, kind="stable")
        drift = float(shift[order[count]]) * self.scale * (1 + 2.0**-20) + 2.0**-60
        if len(shift) <= 16 or not drift < 2.0**60:
            return None
        return Movers(self._card.put(order[: count + 1], np.int32), count, drift)

    def label(
        self,
        rows: Rows,
        records: Records,
        bank: Bank,
        labels: Tensor,
        bounds: Tensor,
        fault: Tensor,
        movers: Movers | None = None,
    ) -> tuple[int, int]:
        """Correct the labels and bounds. Returns how many rows were screened, and left in doubt."""
        card, height, tiles = self._card, len(labels), self._tiles
        counts, doubtful = card.zeros(8, torch.int32), card.empty(height, torch.int32)
        both, grid, unsettled = (*records, *bank.records), pieces(height, tiles["ROWS"]), None
        if movers is not None:
            unsettled = card.empty(height, torch.int32)
            sifting = *both, *movers, labels, bounds, unsettled, counts, height
            card.launch(screen.sift, grid, *sifting, **tiles)
        searching = len(bank.points), unsettled, counts, labels, bounds, doubtful, counts[4:]
        card.launch(screen.search, grid, *both, *searching, height, **tiles)
        screened, doubts = counts.tolist()[::4]
        for listed in self._runs(doubtful[:doubts], bank):
            marks, _ = self._mark(records, bank, listed, bounds)
            marked = marks, marks.shape[1], listed, len(listed)
            deciding = *rows, bank.points, self._frame, *marked, labels, bounds, fault
            card.launch(exact.decide, pieces(len(listed), EXACT_ROWS), *deciding)
        return height if movers is None else screened, doubts

    def near(
        self, rows: Rows, records: Records, bank: Bank, reach: Tensor, most: int
    ) -> Iterator[Pairs]:
        """The pairs that are within `reach`, of which about `most` are measured at a time."""
        card, radii = self._card, (reach.sqrt() * self.scale).to(torch.float32)
        waiting = self._runs((reach > 0).nonzero()[:, 0].to(torch.int32), bank)
        while waiting:
            listed = waiting.pop(0)
            marks, sizes = self._mark(records, bank, listed, radii)
            ends = sizes.cumsum(0)
            total = int(ends[-1])
            if total > most and len(listed) > 1:
                waiting[:0] = listed.chunk(2 * pieces(total, most))
            elif total:
                places = card.empty(total, torch.int32), card.empty(total, torch.int32)
                found = Pairs(*places, card.empty(total))
                marked = marks, marks.shape[1], listed, len(listed), ends - sizes
                grid = pieces(len(listed), EXACT_ROWS)
                card.launch(exact.list_marked, grid, *rows, bank.points, *marked, *found)
                kept = (found.squares < reach[found.rows]).nonzero()[:, 0]
                if len(kept):
                    yield Pairs(*(part[kept] for part in found))

    def _runs(self, listed: Tensor, bank: Bank) -> list[Tensor]:
        step = max(1, _MOST_MARKS // len(bank.records.halves) // 16) * 16
        return [listed[first : first + step] for first in range(0, len(listed), step)]

    def _mark(
        self, records: Records, bank: Bank, listed: Tensor, radii: Tensor
    ) -> tuple[Tensor, Tensor]:
        card, count, words = self._card, len(listed), len(bank.records.halves) // 32
        marks, sizes = card.empty((count, words), torch.int32), card.empty(count, torch.int32)
        marking = *records, *bank.records[:2], len(bank.points), listed, count, radii
        grid = pieces(count, self._tiles["ROWS"])
        card.launch(screen.mark, grid, *marking, marks, words, sizes, **self._tiles)
        return marks, sizes
