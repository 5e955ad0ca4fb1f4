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
from seedbed.kernels.gpu import turns

#: A pool lists at most this many pairs for each row, and takes at most this share of the card,
#: at so many bytes a pair while they are sorted. One that needs more is still right, but slower.
_ROOM, _SHARE, _PAIR_BYTES = 12, 1 / 8, 64


@explains_full_card
class GpuCover:
    pool_limit: int = turns.MOST_CANDIDATES.value

    def __init__(self, store: GpuStore) -> None:
        self.store, self.size = store, 0
        self.squares = store.card.empty(store.height).fill_(np.inf)
        self.owners = store.card.zeros(store.height, torch.int32)
        afforded = _SHARE * store.card.total_bytes() / _PAIR_BYTES
        self.room = min(_ROOM * store.height, afforded, 2**30)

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
    parts: int  #: how many programs share a list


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
        order, starts = self._card.grouped(pairs.points, count + 1)
        parts = pieces(2 * len(order), count * turns.ENTRIES.value)
        parts = min(max(parts, 1), turns.MOST_PARTS.value)
        return _Lists(pairs.rows[order], pairs.squares[order], starts, parts)

    def _lists_for(self, candidates: np.ndarray) -> Iterator[tuple[_Lists, Tensor]]:
        """Lists that hold these candidates, and their numbers there. Without room, it is a pass."""
        if self._lists is not None:
            yield from ((lists, self._card.put(candidates, np.int32)) for lists in self._lists)
            return
        numbers = self._card.arange(len(candidates), torch.int32)
        for pairs in self._cover.store.near(self._points[candidates], self._cover.squares):
            yield self._sorted(pairs, len(candidates)), numbers

    def _add_gains(self, lists: _Lists, trials: Tensor, gains: Tensor) -> None:
        cover, masses = self._cover, self._cover.store.masses
        state = cover.squares, masses, masses.stride(0)
        self._card.launch(turns.add_gains, tuple(gains.shape), *lists[:3], trials, *state, gains)

    def _adopt_best(
        self, lists: _Lists, trials: Tensor, gains: Tensor, winners: Tensor, turn: int
    ) -> None:
        cover = self._cover
        choice = trials, cover.squares, len(trials), gains, winners, turn
        owning = cover.owners, cover.size + turn
        self._card.launch(turns.adopt_best, lists.parts, *lists[:3], *choice, *owning)

    def best_of(self, candidates: np.ndarray) -> int:
        whole = np.zeros(len(candidates))
        for lists, trials in self._lists_for(candidates) if len(candidates) > 1 else ():
            self._add_gains(lists, trials, gains := self._card.empty((len(trials), lists.parts)))
            whole += to_host(gains).sum(axis=1)
        return int(candidates[whole.argmax()])

    def adopt(self, candidate: int) -> None:
        winners = self._card.empty(1, torch.int32)
        for lists, alone in self._lists_for(np.array([candidate])):
            self._adopt_best(lists, alone, self._card.zeros(lists.parts), winners, 0)
        self._cover.size += 1

    def take_turns(
        self, rows: np.ndarray, hurdles: np.ndarray, trials: int, most: int
    ) -> list[int]:
        """What k-means++ would adopt, with one wait for the card; or nothing, without lists."""
        card, cover = self._card, self._cover
        if not self._lists or len(rows) > cover.pool_limit:
            return []
        (lists,), accepted = self._lists, card.arange(trials, torch.int32)
        winners = card.empty(min(most, len(rows) // trials), torch.int32)
        gains = card.empty((trials, lists.parts))
        drawn = card.put(rows, np.int64), card.put(hurdles), len(rows)
        for turn in range(len(winners)):
            self._add_gains(lists, accepted, gains)
            self._adopt_best(lists, accepted, gains, winners, turn)
            card.launch(turns.next_trials, 1, *drawn, cover.squares, accepted, trials)
        adopted = [winner for winner in winners.tolist() if winner < len(rows)]
        cover.size += len(adopted)
        return adopted
