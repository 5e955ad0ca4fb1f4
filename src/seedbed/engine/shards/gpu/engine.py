"""The GPU's rows as an `Engine`."""

import numpy as np

from seedbed.engine.passes import Assignment, Cover, SizeLimits
from seedbed.engine.shards.dense import DenseShard
from seedbed.engine.shards.gpu.assignment import GpuAssignment
from seedbed.engine.shards.gpu.cover import GpuCover
from seedbed.engine.shards.gpu.shard import GpuStore


class GpuShard(GpuStore):
    _halved: tuple[np.ndarray, DenseShard] | None = None

    def start_assignment(self, n_clusters: int, limits: SizeLimits | None = None) -> Assignment:
        if limits is None:
            return GpuAssignment(self, n_clusters)
        return self.on_host().start_assignment(n_clusters, limits)

    def start_cover(self, n_clusters: int) -> Cover:
        return GpuCover(self)

    def halve(
        self, rows: np.ndarray, weights: np.ndarray, spans: np.ndarray, shares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sample = np.sort(rows)
        if self._halved is None or not np.array_equal(self._halved[0], sample):
            self._halved = sample, self.subset(sample).on_host()
        places = sample.searchsorted(rows)
        answer = self._halved[1].halve(places, weights, spans, shares)
        rows[:] = sample[places]
        return answer
