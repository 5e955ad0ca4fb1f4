"""Each cluster's totals: added up on the card, and mirrored on the host for the algorithms."""

import torch
from torch import Tensor

from seedbed.engine.shards.gpu.card import Card, pieces, pinned
from seedbed.engine.shards.gpu.screen import Rows
from seedbed.kernels.gpu import sums
from seedbed.kernels.totals import MOVES, TALLIES, Totals
from seedbed.kernels.vectors import OCTET

#: Moves are cut into about this many slots besides one for each cluster, unless they are few.
_SLOTS, _LEAST_STRETCH = 2048, 256


class Ledger:
    def __init__(self, card: Card, n_clusters: int, width: int) -> None:
        shapes = (n_clusters, 2, OCTET * pieces(width, OCTET)), (n_clusters, TALLIES)
        self._card, self._mirror = card, [pinned(shape) for shape in shapes]
        self.sums, self._tally = (card.zeros(shape) for shape in shapes)
        self.totals = Totals(*(part.numpy() for part in self._mirror))
        self.receive(whole=True)

    def send(self) -> None:
        """Give the card the host's changes to the tally. Leave it alone until `receive`."""
        self._tally.copy_(self._mirror[1], non_blocking=True)

    def receive(self, whole: bool = False) -> None:
        """Fetch the tally, and the sums of all clusters or of those that rows joined or left."""
        if whole:
            self._mirror[0].copy_(self.sums, non_blocking=True)
        else:
            self._card.copy_changed(self.sums, self._mirror[0], self._tally[:, MOVES])
        self._mirror[1].copy_(self._tally)  # which waits for both

    def book(
        self,
        rows: Rows,
        weights: Tensor,
        points: Tensor,
        moved: Tensor,
        joining: Tensor,
        leaving: Tensor | None = None,
    ) -> None:
        """Add the `moved` rows to the clusters they join, and take them from any they leave."""
        if not len(moved):
            return
        card, count, width = self._card, len(self.sums), rows.width
        clusters = joining if leaving is None else torch.cat((leaving, joining))
        order, starts = card.grouped(clusters, count)
        stretch = max(_LEAST_STRETCH, len(order) // _SLOTS)
        slots = count + len(order) // stretch
        parts = card.empty((slots, 2, width)), card.empty((slots, TALLIES))
        step = 1 if width == 1 else 16 if width <= 16 else 32
        tiles = dict(ROWS=min(256, 512 // step), STEP=step)
        moves = order, moved, len(moved), len(order) - len(moved), starts, count, stretch
        weighted = *rows, weights, weights.stride(0), points
        card.launch(sums.add_slots, slots, *weighted, *moves, *parts, **tiles)
        totals = self.sums, self.sums.shape[2], self._tally
        card.launch(sums.add_clusters, count, starts, stretch, *parts, width, *totals, **tiles)
