"""The state behind every seeding, on the card."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seedbed.engine.passes import Picks
from seedbed.engine.shards.gpu.card import explains_full_card, pieces, to_host
from seedbed.engine.shards.gpu.screen import Pairs
from seedbed.engine.shards.gpu.shard import GpuStore
from seedbed.kernels.gpu import turns

#: Candidates are listed as many at a time as should take this share of the room for pairs.
_FILL = 0.75


@explains_full_card
class GpuCover:
    pool_limit: int = turns.MOST_CANDIDATES.value

    def __init__(self, store: GpuStore) -> None:
        self.store, self.size = store, 0
        self.squares = store.card.empty(store.height).fill_(np.inf)
        self.owners = store.card.zeros(store.height, torch.int32)
        self.list_length = store.height / 2  # of a candidate, going by the latest ones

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
    """Its lists hold exact distances, so that trials and adoptions need not read the rows again."""

    def __init__(self, cover: GpuCover, points: np.ndarray) -> None:
        self._cover, self._card, self._points = cover, cover.store.card, points

    def _pairs(self, candidates: np.ndarray) -> Iterator[Pairs]:
        cover, total = self._cover, 0
        for pairs in cover.store.near(self._points[candidates], cover.squares):
            cover.list_length = (total := total + len(pairs.rows)) / len(candidates)
            yield pairs

    def _sorted(self, pairs: Pairs, count: int) -> _Lists:
        order, starts = self._card.grouped(pairs.points, count + 1)
        parts = pieces(2 * len(order), count * turns.ENTRIES.value)
        parts = min(max(parts, 1), turns.MOST_PARTS.value)
        return _Lists(pairs.rows[order], pairs.squares[order], starts, parts)

    def _whole_lists(self, candidates: np.ndarray) -> _Lists | None:
        """None if they do not fit, or are empty."""
        found, room = [], self._cover.store.pair_room
        for pairs in self._pairs(candidates):
            found.append(pairs)
            if (room := room - len(pairs.rows)) < 0:
                return None
        if not found:
            return None
        pairs = Pairs(*map(torch.cat, zip(*found, strict=True)))
        found.clear()
        return self._sorted(pairs, len(candidates))

    @cached_property
    def _lists_of_all(self) -> _Lists | None:
        return self._whole_lists(np.arange(len(self._points)))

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
        count = len(candidates)
        whole, trials = np.zeros(count), self._card.arange(count, torch.int32)
        for pairs in self._pairs(candidates) if count > 1 else ():
            lists = self._sorted(pairs, count)
            self._add_gains(lists, trials, gains := self._card.empty((count, lists.parts)))
            whole += to_host(gains).sum(axis=1)
        return int(candidates[whole.argmax()])

    def adopt(self, candidate: int) -> None:
        self._adopt(candidate, self._lists_of_all)

    def _adopt(self, candidate: int, whole: _Lists | None) -> None:
        """Without lists of the whole pool, it takes a pass."""
        card, pairs = self._card, self._pairs(np.array([candidate]))
        alone = card.put(np.array([candidate if whole else 0]), np.int32)
        for lists in [whole] if whole else (self._sorted(some, 1) for some in pairs):
            self._adopt_best(lists, alone, card.zeros(lists.parts), card.empty(2, torch.int32), 0)
        self._cover.size += 1

    def take_turns(
        self, rows: np.ndarray, hurdles: np.ndarray, trials: int, most: int
    ) -> list[int]:
        """What k-means++ would adopt. How many candidates are listed at once does not change it,
        since one that fails its hurdle now would fail it later too."""
        cover, waiting, adopted = self._cover, np.arange(len(rows)), list[int]()
        while len(waiting) >= trials and len(adopted) < most:
            fitting = int(_FILL * cover.store.pair_room / cover.list_length)
            some = waiting[: min(fitting, cover.pool_limit)]
            taken = self._listed_turns(some, rows[some], hurdles[some], trials, most - len(adopted))
            if not taken:
                self._adopt(winner := self.best_of(waiting[:trials]), None)
                taken = [[winner, waiting[trials - 1]]]
            adopted += [winner for winner, _ in taken]
            waiting = waiting[waiting > taken[-1][1]]
            waiting = waiting[cover.squares_of(rows[waiting]) > hurdles[waiting]]
        return adopted

    def _listed_turns(
        self, candidates: np.ndarray, rows: np.ndarray, hurdles: np.ndarray, trials: int, most: int
    ) -> list[list[int]]:
        """Each turn's winner and last trial, with no wait between turns; nothing without lists."""
        card, cover, count = self._card, self._cover, len(candidates)
        if count < trials or (lists := self._whole_lists(candidates)) is None:
            return []
        accepted, gains = card.arange(trials, torch.int32), card.empty((trials, lists.parts))
        winners = card.empty((min(most, count // trials), 2), torch.int32)
        drawn = card.put(rows, np.int64), card.put(hurdles), count
        for turn in range(len(winners)):
            self._add_gains(lists, accepted, gains)
            self._adopt_best(lists, accepted, gains, winners, turn)
            card.launch(turns.next_trials, 1, *drawn, cover.squares, accepted, trials)
        taken = [candidates[line].tolist() for line in to_host(winners) if line[0] < count]
        cover.size += len(taken)
        return taken
