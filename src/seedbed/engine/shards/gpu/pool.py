"""Candidate centres on the card. One pass maps the rows that each might bring closer."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from seedbed.engine.shards.gpu.card import explains_full_card, pieces
from seedbed.engine.shards.gpu.screen import exact_tiles
from seedbed.kernels.gpu import turns

if TYPE_CHECKING:
    from seedbed.engine.shards.gpu.cover import GpuCover

#: A map is cut into about this many parts, which up to so many programs each work on.
_PARTS, _ACROSS = 128, 8
_MAPPING_PROGRAMS = 1024


@explains_full_card
class GpuPool:
    def __init__(self, cover: GpuCover, points: np.ndarray) -> None:
        self._cover, self._store, self._card = cover, cover.store, cover.store.card
        self._given, self._words = points, 16 * pieces(cover.store.height, 512)

    @cached_property
    def _points(self) -> Tensor:
        return self._card.put(self._given, float)

    @cached_property
    def _maps(self) -> Tensor:
        store, card, screen, count = self._store, self._card, self._store.screen, len(self._given)
        bank, maps = (
            screen.encode(screen.plain(self._points)),
            card.empty((count, self._words), torch.int32),
        )
        maps[:, -12:] = 0  # past the last row
        held = 64 if count <= 64 else 128
        tiles = dict(DEPTH=screen.depth, ROWS=held, STEP=screen.step, num_warps=held // 16)
        tiles["num_stages"] = 2 if screen.step == 128 else 3  # smaller cards share only 99 kB
        for block in store.blocks():
            (halves, *measures), reached = store.records(block), self._cover.squares[block.span]
            limits = card.empty(height := len(reached), torch.float32)
            limiting = reached, *measures, screen.frame, store.width, limits, height
            card.launch(turns.write_limits, pieces(height, 1024), *limiting, DEPTH=screen.depth)
            across = pieces(count, held)
            grid = (
                across,
                min(pieces(height, turns.MAPPED.value), pieces(_MAPPING_PROGRAMS, across)),
            )
            out = maps.view(-1)[block.span.start // 32 :], self._words, height
            card.launch(
                turns.draw_maps, grid, halves, measures[0], limits, *bank[:2], count, *out, **tiles
            )
        return maps

    def _measured(self, candidate: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Runs of the rows on a candidate's map, and their squared distances to it."""
        card, words = self._card, self._words
        marked = card.empty(32 * words, torch.int8)
        card.launch(turns.unpack, pieces(words, 32), self._maps[candidate], words, marked)
        for places, rows in self._store.gathered(marked.nonzero()[:, 0]):
            labels = card.repeated(candidate, len(places), torch.int32)
            yield places, self._store.measure_block(rows, self._points, labels)

    def _gain(self, candidate: int) -> float:
        reached, masses = self._cover.squares, self._store.masses
        return sum(
            float(((reached[rows] - squares).clamp_(min=0) * masses[rows]).sum())
            for rows, squares in self._measured(candidate)
        )

    def best_of(self, candidates: np.ndarray) -> int:
        return (
            max(candidates.tolist(), key=self._gain) if len(candidates) > 1 else int(candidates[0])
        )

    def adopt(self, candidate: int) -> None:
        cover = self._cover
        for rows, squares in self._measured(int(candidate)):
            before = cover.squares[rows]
            cover.owners[rows] = cover.owners[rows].masked_fill_(squares < before, cover.size)
            cover.squares[rows] = torch.minimum(squares, before)
        cover.size += 1

    def take_turns(
        self, rows: np.ndarray, hurdles: np.ndarray, trials: int, most: int
    ) -> list[int]:
        """What k-means++ would adopt, with no wait between turns. Nothing if rows are streamed."""
        card, cover, store, words = self._card, self._cover, self._store, self._words
        if (whole := store.whole()) is None:
            return []
        drawn, most = card.put(rows, np.int64), min(most, len(rows) // trials)
        self._points = store.points_at(drawn)  # which saves their trip back to the card
        span = min(16 * pieces(words, 16 * _PARTS), turns.MOST_WORDS.value)
        grid = min(trials, _ACROSS), pieces(words, span)
        start = np.concatenate((np.zeros(turns.TRIED.value), np.arange(trials)))
        state, winners = card.put(start, np.int32), card.empty(most, torch.int32).fill_(-1)
        scratch = card.empty(grid[0] * grid[1] * span * 32, torch.int16)
        both = *whole, self._points, self._maps, words, span, scratch, cover.squares, state, trials
        trying = store.masses, store.masses.stride(0), card.empty(trials * grid[1])
        adopting = cover.owners, cover.size, winners, drawn, card.put(hurdles), len(rows)
        tiles = exact_tiles(store.width, few=store.width > 64)
        with card.recording() as repeat:
            if trials > 1:
                card.launch(turns.try_candidates, grid, *both, *trying, **tiles)
            card.launch(turns.adopt_winner, grid, *both, *adopting, **tiles)
        repeat(most - 1)
        adopted = [winner for winner in winners.tolist() if winner >= 0]
        cover.size += len(adopted)
        return adopted
