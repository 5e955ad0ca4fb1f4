"""One assignment over many parts. The totals are kept here, and follow the parts' changes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from seedbed.engine.merged.changes import Changes, zero_totals
from seedbed.engine.merged.labels import PartLabels
from seedbed.engine.merged.opening import by_part, locate
from seedbed.engine.passes import Description, Picks, Sums
from seedbed.engine.shards.assignment import PASS_CYCLES, most_close_calls
from seedbed.kernels import totals
from seedbed.kernels.merged.sums import ERROR_LOW
from seedbed.kernels.rows import Points
from seedbed.kernels.totals import COUNT, ERROR, Totals

if TYPE_CHECKING:
    from seedbed.engine.merged.engine import MergedEngine

#: A pass after few centres have moved still costs this share of a full one.
_LEAST_SHARE = 0.1
_NO_ROWS = np.empty(0, np.int32)


class MergedAssignment:
    """`work` counts passes and moved centres. What pruning saved would not survive a rebuild."""

    def __init__(self, engine: MergedEngine, n_clusters: int) -> None:
        self._engine, self._layout = engine, engine.layout
        self._keepers = engine.runner.keep(PartLabels, engine.scaling, None, each=engine.by_part)
        self._centers = np.zeros((n_clusters, engine.width))
        self._totals = zero_totals(n_clusters, engine.width)
        self._started = self._current = False
        self.work = 0.0

    def assign(self, centers: np.ndarray) -> Sums:
        engine, shift = self._engine, np.empty(len(centers))
        self._centers = self._centers.copy()  # a runner may still hold the last ones
        arguments = centers, Points(self._centers, np.empty((0, 2))), self._totals, shift
        totals.follow_centers(engine.threads, arguments, len(centers), 1, centers.size)
        if not self._started:
            shift[:] = np.inf
        self._charge(max(_LEAST_SHARE, np.count_nonzero(shift) / len(shift)))
        if self._current and not shift.any():
            return self._book(Changes.none(engine.width))
        changes = self._change(PartLabels.assign, shift)
        self._keepers.remake_by(PartLabels, engine.scaling, self._centers, each=engine.by_part)
        self._started = self._current = True
        return self._book(changes)

    def _charge(self, share: float) -> None:
        self.work += PASS_CYCLES + share * self._engine.pass_cycles(len(self._centers))

    def _change(self, call: Any, *arguments: Any) -> Changes:
        with self._layout.naming_files():
            return self._keepers.change_and_add_up(call, self._centers, *arguments)[0].tidied()

    def _add_up(self, call: Any, share: float) -> list[Any]:
        self._charge(share)
        with self._layout.naming_files():
            return self._keepers.add_up(call, self._centers)

    def _add(self, changes: Changes) -> float:
        sums, tally = self._totals
        changes.add_to(self._totals, changes.clusters)
        tally[:, ERROR] += tally[:, ERROR_LOW]
        tally[:, ERROR_LOW] = 0.0
        emptied = changes.clusters[tally[changes.clusters, COUNT] == 0]
        moves = tally[emptied, totals.MOVES]
        sums[emptied] = tally[emptied] = 0.0
        tally[emptied, totals.MOVES] = moves
        self._filled = tally[:, COUNT] > 0
        return totals.audit(self._totals, _NO_ROWS)

    def _book(self, changes: Changes) -> Sums:
        inertia = self._add(changes)
        if mended := math.isnan(inertia):
            cleared = np.flatnonzero(self._filled & (self._totals.tally[:, COUNT] == 0))
            inertia = self._add(self._change(PartLabels.book_again, cleared))
        if not inertia < np.inf:
            self._engine.refuse()
        return Sums(changes.moved, inertia, self._totals, mended)

    def transfer(self, rows: np.ndarray, clusters: np.ndarray) -> Sums:
        each, _ = self._layout.split(rows, clusters)
        changes, self._current = Changes.none(self._engine.width), False
        for (more,) in self._keepers.change(PartLabels.transfer, self._centers, each=each):
            changes += more
        return self._book(changes)

    def split(self, cluster: int, column: int, new: int) -> Sums:
        self._current = False
        return self._book(self._change(PartLabels.split, cluster, column, new))

    def renumber(self, order: np.ndarray) -> None:
        new_numbers = np.zeros(len(self._centers), np.int32)
        new_numbers[order] = np.arange(len(order))
        self._keepers.change_and_add_up(PartLabels.renumber, order, new_numbers)
        self._centers = self._centers[order]
        self._totals = Totals(self._totals.sums[order], self._totals.tally[order])
        self._current &= bool((np.diff(order) > 0).all())  # or ties may fall another way

    def describe(self) -> Description:
        sizes, weights, errors = self._add_up(PartLabels.describe, _LEAST_SHARE)
        if not np.add.reduce(errors) < np.inf:
            self._engine.refuse()
        return Description(sizes.astype(np.int64), weights, errors)

    def furthest(self, count: int) -> tuple[Picks, np.ndarray]:
        self._charge(_LEAST_SHARE)
        answers = self._keepers.ask(PartLabels.furthest, self._centers, count)
        return self._layout.furthest(answers, count)

    def members(self, clusters: np.ndarray, shares: np.ndarray) -> np.ndarray:
        if not len(clusters):
            return np.empty(0, np.int64)
        k = len(self._centers)
        masses = np.array(list(self._keepers.ask(PartLabels.weights_in, k, clusters)), float)
        masses[0, ~masses.any(axis=0)] = 1.0  # an empty cluster gets row 0
        parts, within = map(np.array, zip(*map(locate, masses.T, shares, strict=True), strict=True))
        each, back = by_part(parts, clusters, within)
        return np.concatenate(list(self._keepers.ask(PartLabels.members, k, each=each)))[back]

    def removal_costs(self) -> np.ndarray:
        return self._add_up(PartLabels.removal_costs, 1.0)[0]

    def close_calls(self) -> tuple[Picks, np.ndarray]:
        self._charge(2.0)
        engine, tally = self._engine, self._totals.tally.copy()
        most = most_close_calls(engine, len(tally))
        # Each part sends its share with much to spare, so that traffic does not grow with them.
        each = min(most, 16 + 4 * most * int(engine.runner.heights.max()) // engine.height)
        answers = self._keepers.ask(PartLabels.close_calls, self._centers, tally, each)
        return self._layout.furthest(answers, most)

    def widths(self) -> np.ndarray:
        least, most = np.full_like(self._centers, np.inf), np.full_like(self._centers, -np.inf)
        for lows, highs in self._keepers.ask(PartLabels.ranges, self._centers):
            least, most = np.minimum(least, lows), np.maximum(most, highs)
        return np.maximum(most - least, 0.0)

    def labels(self) -> Any:
        return self._keepers.collect(PartLabels.labels, dtype=np.int32)
