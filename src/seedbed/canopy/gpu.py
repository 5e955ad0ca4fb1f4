"""Dense rows on a GPU, under the Euclidean or the cosine distance. Batches settle on the host."""

from typing import Any

import numpy as np
import torch

from seedbed.canopy.dense import ScreenedRows
from seedbed.canopy.rows import BATCH_HITS, Crowded, Rows, joined, only
from seedbed.engine.shards.gpu.card import explains_full_card, to_host
from seedbed.engine.shards.gpu.screen import plain_rows
from seedbed.kernels.canopy.hits import COSINE, Hits, sum_limit

_CELLS_AT_ONCE = 1 << 23


@explains_full_card
class GpuRows(ScreenedRows):
    store: Any
    across = Rows.across

    def _finished(self, squares: np.ndarray) -> np.ndarray:
        return squares * 0.5 if self.kind == COSINE else np.sqrt(squares)

    def _between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        store, out = self.store, np.empty(len(left))
        step = max(1, _CELLS_AT_ONCE // store.width)
        for run in (slice(first, first + step) for first in range(0, len(out), step)):
            rows = plain_rows(store.points_at(left[run]), store.ones)
            each = store.card.arange(len(rows.cells), torch.int32)
            out[run] = to_host(store.measure_block(rows, store.points_at(right[run]), each))
        return self._finished(out)

    def within(self, queries: Any, radius: float, wanted: np.ndarray) -> Hits:
        store, parts, room = self.store, [], 16 * BATCH_HITS + self.height
        reach = store.card.zeros(self.height)
        reach.masked_fill_(store.card.put(wanted), sum_limit(self.kind, radius))
        for pairs in store.near(queries.points(), reach):
            self.measured, room = self.measured + len(pairs.rows), room - len(pairs.rows)
            if room < 0:
                raise Crowded
            rows, points, squares = map(to_host, pairs)
            hits = Hits(points, rows, self._finished(squares))
            parts.append(only(hits, hits.distances < radius))
        return joined(parts)
