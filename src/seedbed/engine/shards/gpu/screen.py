"""The half-precision screen: its frame and records, and the searches made with them."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seedbed.engine.shards.gpu.card import Card, pieces
from seedbed.kernels.gpu import centers, counters, exact, screen

#: The widest records that stay on chip while the centres pass.
_HELD = 128
#: A typical row's largest coordinate is about 2 to this power: 9 bits under the clamp.
_TYPICAL_POWER = 6
#: The bits that one step of a search by radius sets or clears.
_MOST_MARKS = 1 << 29
#: Enough programs to fill a card, for a kernel that alone knows how much work it has.
_PROGRAMS = 1024
#: With no more centres than this, reading a row to test its bound costs as much as a search.
_FEW_CENTERS = 256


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
    """The centres that moved most, how many they are, and in the frame how far any other moved."""

    centers: Tensor
    number: Tensor
    drift: Tensor


class Pairs(NamedTuple):
    rows: Tensor
    points: Tensor
    squares: Tensor


def depth_of(width: int) -> int:
    return max(16, 1 << (width - 1).bit_length()) if width <= _HELD else 64 * pieces(width, 64)


def exact_tiles(width: int, few: bool = False) -> dict[str, int]:
    """For kernels that measure in float64. With `few` rows, only the wait for loads counts."""
    if few:
        return dict(ROWS=16, OCTETS=4 if width < 32 else 8 if width <= 64 else 16)
    return dict(ROWS=64, OCTETS=2 if width < 32 else 4)


class Screen:
    """`sample` holds a few rows, which place the frame. No result depends on them."""

    def __init__(self, card: Card, sample: np.ndarray) -> None:
        origin = np.sort(sample, axis=0)[len(sample) // 2]
        gaps = np.sort(np.abs(sample - origin).max(axis=1))
        typical = float(gaps[len(gaps) // 2] or gaps[-1] or np.abs(origin).max() or 1.0)
        self.scale = 2.0 ** min(_TYPICAL_POWER - math.frexp(typical)[1], 400)
        self._card, self.frame = card, card.put(np.append(origin, self.scale))
        self.ones, self.depth = card.empty(len(origin)).fill_(1), depth_of(len(origin))
        self.step, self.tile, warps = (self.depth, 64, 4) if self.depth <= _HELD else (64, 128, 8)
        self._tiles = dict(
            DEPTH=self.depth, ROWS=128, STEP=self.step, TILE=self.tile, num_warps=warps
        )

    def cycles(self, height: int, n_centers: int) -> float:
        """A guess, in which reading a record costs as much as screening it against 200 centres."""
        return height * (n_centers + 200) * (self.depth + 64) / 1e5

    def _room(self, count: int) -> Records:
        card = self._card
        halves = card.empty((count, self.depth), torch.float16)
        return Records(halves, card.empty(count, torch.float32), card.empty(count, torch.float32))

    def room_for_bank(self, count: int) -> Records:
        room = self._room(self.tile * pieces(count, self.tile))
        if len(room.halves) > count:
            room.halves[count:], room.lengths[count:] = 0.0, screen.ABSENT.value
        return room

    def encode(self, rows: Rows, room: Records | None = None) -> Records:
        height, step = len(rows.cells), min(self.depth, 32)
        out, each = room or self._room(height), 1024 // step
        encoding, tiles = (*rows, self.frame, *out, height), dict(ROWS=each, STEP=step)
        self._card.launch(screen.encode, pieces(height, each), *encoding, DEPTH=self.depth, **tiles)
        return out

    def plain(self, points: Tensor) -> Rows:
        return plain_rows(points, self.ones)

    def bank(self, points: Tensor) -> Bank:
        room = self.room_for_bank(len(points))
        return Bank(points, self.encode(self.plain(points), room))

    def usual_movers(self, n_centers: int) -> int:
        """About an eighth of the centres, or 0 if bounds cannot save work."""
        return self.tile * max(1, round(n_centers / 8 / self.tile)) * (n_centers > _FEW_CENTERS)

    def movers(self, shifts: Tensor) -> Movers | None:
        card, count = self._card, len(shifts)
        if not (usual := self.usual_movers(count)):
            return None
        ranked, grid = card.empty(count, torch.int32), pieces(count, centers.RANKED.value)
        found = Movers(ranked, card.empty(1, torch.int32), card.empty(1, torch.float32))
        card.launch(centers.choose_movers, grid, shifts, count, usual, *found, TILE=self.tile)
        return found

    def most_marked(self, bank: Bank) -> int:
        return max(1, _MOST_MARKS // len(bank.records.halves) // 16) * 16

    def label(
        self,
        rows: Rows,
        records: Records,
        bank: Bank,
        labels: Tensor,
        bounds: Tensor,
        counts: Tensor,
        movers: Movers | None = None,
    ) -> Callable[[int], bool]:
        """Correct the labels and bounds without waiting, if few enough rows are left in doubt.

        The call that it returns takes their number, decides any past `most_marked`, and says
        whether there were some.
        """
        card, height, tiles, unsettled = self._card, len(labels), self._tiles, None
        both, doubtful = (*records, *bank.records), card.empty(height, torch.int32)
        grid, room = pieces(height, tiles["ROWS"]), self.most_marked(bank)
        if movers is not None:
            unsettled = card.empty(height, torch.int32)
            sifting = *both, *movers, labels, bounds, unsettled, counts, height
            card.launch(screen.sift, grid, *sifting, **tiles)
        searching = len(bank.points), -self.tile, unsettled, labels, bounds, doubtful, counts
        card.launch(screen.search, grid, *both, *searching, height, **tiles)

        def decide(listed: Tensor) -> None:
            marks = self._mark(records, bank, bounds, listed, counts[counters.DOUBTFUL.value :])
            marked, few = (marks, marks.shape[1], listed, counts), exact_tiles(rows.width, few=True)
            deciding = *rows, bank.points, self.frame, *marked, len(listed), labels, bounds
            programs = min(pieces(len(listed), few["ROWS"]), 2 * _PROGRAMS)
            card.launch(exact.decide, programs, *deciding, **few)

        def decide_the_rest(doubts: int) -> bool:
            for first in range(room, doubts, room):
                decide(doubtful[first : min(first + room, doubts)])
            return doubts > room

        decide(doubtful[:room])
        return decide_the_rest

    def near(
        self, rows: Rows, records: Records, bank: Bank, reach: Tensor, most: int
    ) -> Iterator[Pairs]:
        """The pairs that are within `reach`, of which about `most` are measured at a time."""
        card, radii = self._card, (reach.sqrt() * self.scale).to(torch.float32)
        reachable, tiles = (reach > 0).nonzero()[:, 0].to(torch.int32), exact_tiles(rows.width)
        waiting = list(reachable.split(self.most_marked(bank))) if len(reachable) else []
        unlimited = card.empty(1, torch.int32).fill_(len(reach))
        while waiting:
            listed = waiting.pop(0)
            sizes = card.empty(len(listed), torch.int32)
            marks = self._mark(records, bank, radii, listed, unlimited, sizes)
            ends = sizes.cumsum(0)
            total = int(ends[-1])
            if total > most and len(listed) > 1:
                waiting[:0] = listed.chunk(2 * pieces(total, most))
            elif total:
                places = card.empty(total, torch.int32), card.empty(total, torch.int32)
                found = Pairs(*places, card.empty(total))
                marked = marks, marks.shape[1], listed, len(listed), ends - sizes
                grid = pieces(len(listed), tiles["ROWS"])
                card.launch(exact.list_marked, grid, *rows, bank.points, *marked, *found, **tiles)
                kept = (found.squares < reach[found.rows]).nonzero()[:, 0]
                if len(kept):
                    yield Pairs(*(part[kept] for part in found))

    def _mark(
        self,
        records: Records,
        bank: Bank,
        radii: Tensor,
        listed: Tensor,
        n_listed: Tensor,
        sizes: Tensor | None = None,
    ) -> Tensor:
        room, grid = len(bank.records.halves), (pieces(len(listed), self._tiles["ROWS"]), 1)
        if sizes is None:  # the list is probably far shorter than it could be
            across = min(room // self.tile, 8)
            grid = min(grid[0], _PROGRAMS // 2 // across), across
        marks = self._card.empty((len(listed), room // 32), torch.int32)
        marking = *records, *bank.records[:2], len(bank.points), radii, marks, room // 32
        self._card.launch(
            screen.mark, grid, *marking, listed, n_listed, len(listed), sizes, **self._tiles
        )
        return marks
