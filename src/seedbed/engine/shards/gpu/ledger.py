"""Each cluster's totals. They are added up on the card, and only the tally crosses after a pass."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from seedbed.engine.passes import Sums
from seedbed.engine.shards.gpu.card import Card, pieces, pinned, to_host
from seedbed.engine.shards.gpu.screen import Rows
from seedbed.kernels import totals
from seedbed.kernels.gpu import counters, moves, sums
from seedbed.kernels.totals import TALLIES, Totals
from seedbed.kernels.vectors import OCTET

#: Moves are cut into about this many slots besides one for each cluster, unless they are few.
_SPARE_SLOTS, _LEAST_STRETCH = 2048, 128
#: The cells of the sort's tables, unless that would leave too few segments to share the work.
_TABLE_CELLS, _LEAST_SEGMENTS = 1 << 21, 32
_MOST_PROGRAMS = 4096
_NO_ROWS = np.empty(0, np.int32)


class _TotalsOnCard:
    """Stands for `Totals`, and fetches the sums if they are asked for."""

    def __init__(self, on_card: Tensor, tally: np.ndarray) -> None:
        self.on_card, self.tally = on_card, tally

    @cached_property
    def sums(self) -> np.ndarray:
        return to_host(self.on_card)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.sums, self.tally))


class _SumsOnCard(Sums):
    def move_to_means(self, centers: np.ndarray, chosen: np.ndarray) -> float:
        return totals.move_to_means(Totals(*self.totals), chosen, centers)

    def pooled(self) -> Sums:
        whole = to_host(cast(_TotalsOnCard, self.totals).on_card.sum(0, keepdim=True))
        tally = np.add.reduce(self.totals.tally, keepdims=True)
        return Sums(self.moved, self.inertia, Totals(whole, tally))


def _parts(report: Any, n_clusters: int) -> tuple[Any, Any, Any]:
    """The counters, the tally and the centres' squared steps, which cross in one copy."""
    begin, end = counters.SIZE.value, counters.SIZE.value + n_clusters * TALLIES
    return report[: begin // 2], report[begin:end].reshape(n_clusters, TALLIES), report[end:]


class Ledger:
    def __init__(self, card: Card, n_clusters: int, width: int) -> None:
        size = counters.SIZE.value + n_clusters * (TALLIES + 1)
        self._card, self._report, self._mirror = card, card.zeros(size), pinned((size,))
        self.sums = card.zeros((n_clusters, 2, OCTET * pieces(width, OCTET)))
        counts, self.tally, self.squares = _parts(self._report, n_clusters)
        host_counts, self.host_tally, self.host_squares = _parts(self._mirror.numpy(), n_clusters)
        self.counters, self._host_counters = counts.view(torch.int32), host_counts.view(np.int32)
        self._tally_alone = Totals(np.empty((n_clusters, 2, 0)), self.host_tally)

    def receive(self) -> list[int]:
        """Wait for the card, and return its counters."""
        self._mirror.copy_(self._report)
        return self._host_counters.tolist()

    def audit(self) -> float:
        """As `totals.audit`. If that clears a cluster, `send` tells the card."""
        return totals.audit(self._tally_alone, _NO_ROWS)

    def send(self) -> None:
        self._report.copy_(self._mirror)

    def answer(self, moved: int, inertia: float, mended: bool) -> Sums:
        found = cast(Totals, _TotalsOnCard(self.sums, self.host_tally))
        return _SumsOnCard(moved, inertia, found, mended)

    def book(
        self,
        rows: Rows,
        weights: Tensor,
        points: Tensor,
        labels: Tensor,
        booked: Tensor,
        most_doubts: int = 0,
    ) -> None:
        """Move each row from the cluster it is booked in, if any, to that of its label.

        Nothing is done if the counters show more than `most_doubts` rows in doubt.
        """
        card, count, width, weighed = (
            self._card,
            len(self.sums),
            rows.width,
            (weights, weights.stride(0)),
        )
        slots = count + min(_SPARE_SLOTS, 2 * len(labels) // _LEAST_STRETCH)
        entries, shares, owners = self._sort(weighed, labels, booked, most_doubts, slots)
        step = 1 if width == 1 else 16 if width <= 16 else 64
        parts, tiles = pieces(width, step), dict(ROWS=min(256, 1024 // step), STEP=step)
        found = [card.empty((slots, size)) for size in (2 * width, TALLIES, parts)]
        adding = *rows, *weighed, points, self.counters, entries, shares, owners, *found
        card.launch(
            sums.add_slots, (parts, min(slots, pieces(_MOST_PROGRAMS, parts))), *adding, **tiles
        )
        tiles = dict(ROWS=2, STEP=512) if width > 256 else tiles
        whole = self.sums, self.sums.shape[2], self.tally
        card.launch(sums.add_clusters, count, shares, *found, parts, width, *whole, **tiles)

    def _sort(
        self,
        weighed: tuple[Tensor, int],
        labels: Tensor,
        booked: Tensor,
        most_doubts: int,
        slots: int,
    ) -> tuple[Tensor, Tensor, Tensor]:
        card, count, height = self._card, len(self.sums), len(labels)
        most = min(moves.MOST_SEGMENTS.value, max(_TABLE_CELLS // count, _LEAST_SEGMENTS))
        span = moves.BATCH.value * pieces(height, moves.BATCH.value * most)
        segments = pieces(height, span)
        lengths = (
            2 * height,
            segments,
            count * segments,
            2 * height,
            count * moves.SHARE.value,
            slots,
        )
        listed, sizes, cursors, entries, shares, owners = (
            card.empty(n, torch.int32) for n in lengths
        )
        counts = card.zeros(count * segments, torch.int32)
        listing = labels, booked, *weighed, self.counters, most_doubts, height, span
        card.launch(moves.list_moves, segments, *listing, listed, sizes, counts, num_warps=8)
        sharing = counts, cursors, segments, self.counters, _SPARE_SLOTS, _LEAST_STRETCH
        card.launch(moves.share_out, count, *sharing, shares, owners)
        placing = labels, booked, span, listed, sizes, cursors, entries
        card.launch(moves.place, segments, *placing, num_warps=2)
        return entries, shares, owners
