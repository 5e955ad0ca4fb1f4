"""The state behind every seeding, on the card."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seedbed.engine.passes import Picks
from seedbed.engine.shards.gpu.card import explains_full_card, pieces, to_host
from seedbed.engine.shards.gpu.screen import Pairs
from seedbed.engine.shards.gpu.shard import GpuStore
from seedbed.kernels.gpu import sums

#: A pool lists at most this many pairs for each row, and takes at most this share of the card,
#: at so many bytes a pair while they are sorted. One that needs more is still right, but slower.
_ROOM, _SHARE, _PAIR_BYTES = 8, 1 / 8, 64
_ENTRIES: int = sums.ENTRIES.value
_MOST_PARTS = 128


@explains_full_card
class GpuCover:
    pool_limit = 512

    def __init__(self, store: GpuStore) -> None:
        self.store, self.size = store, 0
        self.squares = store.card.empty(store.height).fill_(np.inf)
        self.owners = store.card.zeros(store.height, torch.int32)
        self.room = min(_ROOM * store.height, _SHARE * store.card.total_bytes() / _PAIR_BYTES)

    def add(self, points: np.ndarray) -> None:
        store = self.store
        if len(points) == 1:
            labels = store.card.repeated(0, store.height, torch.int32)
            squares = store.measure(store.card.put(points, float), labels)
        else:
            labels, squares = store.closest(points)
        self.owners = torch.where(squares < self.squares, labels + self.size, self.owners)
        self.squares, self.size = torch.minimum(squares, self.squares), self.size + len(points)

    def survey(self, points: np.ndarray) -> "GpuPool":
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


class _Lists(NamedTuple):
    """For each candidate, the rows that it would bring closer, and how close."""

    rows: Tensor
    squares: Tensor
    starts: Tensor
    edges: np.ndarray  #: `starts`, on the host


@explains_full_card
class GpuPool:
    """Its lists hold exact distances, so trials never read the rows again."""

    def __init__(self, cover: GpuCover, points: np.ndarray) -> None:
        self._cover, self._card, self._points = cover, cover.store.card, points
        self._lists: list[_Lists] | None = None
        found, total = [], 0
        for pairs in cover.store.near(points, cover.squares):
            found.append(pairs)
            if (total := total + len(pairs.rows)) > cover.room:
                return
        joined = [Pairs(*map(torch.cat, zip(*found, strict=True)))] if found else []
        found.clear()
        self._lists = [self._sorted(pairs, len(points)) for pairs in joined]

    def _sorted(self, pairs: Pairs, count: int) -> _Lists:
        points, order = pairs.points.to(torch.int16).sort(stable=True)
        starts = torch.searchsorted(points, self._card.arange(count + 1, torch.int16))
        return _Lists(pairs.rows[order], pairs.squares[order], starts, to_host(starts))

    def _lists_for(self, candidates: np.ndarray) -> Iterator[tuple[_Lists, np.ndarray]]:
        """Lists that hold these candidates, and their numbers there. Without room, it is a pass."""
        if self._lists is not None:
            yield from ((lists, candidates) for lists in self._lists if len(lists.rows))
            return
        for pairs in self._cover.store.near(self._points[candidates], self._cover.squares):
            if len(pairs.rows):
                yield self._sorted(pairs, len(candidates)), np.arange(len(candidates))

    def best_of(self, candidates: np.ndarray) -> int:
        if len(candidates) == 1:
            return int(candidates[0])
        card, masses, whole = self._card, self._cover.store.masses, np.zeros(len(candidates))
        for lists, numbers in self._lists_for(candidates):
            longest = int((lists.edges[numbers + 1] - lists.edges[numbers]).max())
            grid = len(numbers), min(1 + longest // _ENTRIES, _MOST_PARTS)
            gains, state = card.empty(grid), (self._cover.squares, masses, masses.stride(0))
            card.launch(
                sums.add_gains, grid, *lists[:3], card.put(numbers, np.int32), *state, gains
            )
            whole += to_host(gains).sum(axis=1)
        return int(candidates[whole.argmax()])

    def adopt(self, candidate: int) -> None:
        cover = self._cover
        for lists, (number,) in self._lists_for(np.array([candidate])):
            begin, end = lists.edges[number : number + 2].tolist()
            if begin < end:
                adopting = *lists[:2], begin, end, cover.squares, cover.owners, cover.size
                self._card.launch(sums.adopt, pieces(end - begin, _ENTRIES), *adopting)
        cover.size += 1
