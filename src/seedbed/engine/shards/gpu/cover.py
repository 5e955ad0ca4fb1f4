"""The state behind every seeding, on the card."""

import numpy as np
import torch

from seedbed.engine.passes import Picks
from seedbed.engine.shards.gpu.card import explains_full_card, to_host
from seedbed.engine.shards.gpu.pool import GpuPool
from seedbed.engine.shards.gpu.shard import GpuStore
from seedbed.kernels.gpu import turns


@explains_full_card
class GpuCover:
    def __init__(self, store: GpuStore) -> None:
        self.store, self.size = store, 0
        self.squares = store.card.empty(store.height).fill_(np.inf)
        self.owners = store.card.zeros(store.height, torch.int32)
        maps = 8 * store.spare_bytes // store.height
        self.pool_limit: int = min(max(maps, 16), turns.MOST_CANDIDATES.value)

    def add(self, points: np.ndarray) -> None:
        store = self.store
        if len(points) == 1:
            labels = store.card.repeated(0, store.height, torch.int32)
            squares = store.measure(store.card.put(points, float), labels)
        else:
            labels, squares = store.closest(points)
        self.owners = torch.where(squares < self.squares, labels + self.size, self.owners)
        self.squares, self.size = torch.minimum(squares, self.squares), self.size + len(points)

    def survey(self, points: np.ndarray) -> GpuPool:
        return GpuPool(self, points)

    def draw(self, shares: np.ndarray) -> np.ndarray:
        return self.store.draw_on_card(self.squares, shares)

    def mean_square(self) -> float:
        return float((self.squares * self.store.masses).sum() / self.store.masses.sum())

    def furthest(self, count: int) -> Picks:
        return self.store.pick_furthest(self.squares, count)

    def squares_of(self, rows: np.ndarray) -> np.ndarray:
        return to_host(self.squares[self.store.card.put(rows, np.int64)])

    def weights_owned(self) -> np.ndarray:
        return self.store.add_by_label(self.owners, self.squares, self.size)[0]
