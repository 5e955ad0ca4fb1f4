"""One cover over many parts.

A pool's candidates are tried and adopted here, and the parts hear of the new centres together,
when the next draw needs them. So a pool costs a few passes however many centres it yields.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from seedbed.engine.merged.opening import Resident, Scaling, by_part, locate, plain
from seedbed.engine.parts import Call, Part
from seedbed.engine.passes import Picks, Pool
from seedbed.engine.runners.memory import in_memory
from seedbed.engine.shards.cover import pool_limit
from seedbed.engine.shards.weighed import NO_WEIGHTS

if TYPE_CHECKING:
    from seedbed.engine.merged.engine import MergedEngine

#: The rows on which candidates are compared.
_JUDGES_PER_CENTER, _LEAST_JUDGES = 32, 8192


class PartCover:
    """The squared distances of one part's rows to the nearest of the centres so far."""

    def __init__(self, part: Part, scaling: Scaling, weights: np.ndarray | None) -> None:
        self._resident, self._first = Resident(part, scaling, weights), part.first
        self._squares = part.zeros(part.height, np.float64)
        self._owners = part.zeros(part.height, np.int32)

    def add(self, points: np.ndarray, known: int) -> float:
        """Returns the part's cost."""
        with self._resident.at_hand() as store:
            measured, labels = store.points(plain(points)), np.zeros(store.height, np.int32)
            if len(points) > 1:
                labels = store.label(measured)
            squares = store.measure(measured, labels, np.empty(store.height))
        closer = squares < self._squares if known else True
        np.copyto(self._squares, squares, where=closer)
        np.copyto(self._owners, labels + known, where=closer)
        return float(np.add.reduce(self._squares * (store.weights if len(store.weights) else 1)))

    def draw(self, shares: np.ndarray) -> np.ndarray:
        store = self._resident.store
        return self._first + store.draw_by(self._squares, store.weights, plain(shares))

    def furthest(self, count: int) -> tuple[Picks, np.ndarray, np.ndarray]:
        with self._resident.at_hand() as store:
            picks = store.pick_furthest(self._squares, count)
        return picks, self._owners[picks.rows], picks.squares

    def squares_of(self, rows: np.ndarray) -> np.ndarray:
        return self._squares[rows]

    def owners_of(self, rows: np.ndarray) -> np.ndarray:
        return self._owners[rows]

    def weights_owned(self, size: int) -> tuple[np.ndarray]:
        weights = self._resident.store.weights
        return (np.bincount(self._owners, weights if len(weights) else None, size).astype(float),)


class MergedCover:
    def __init__(self, engine: MergedEngine, n_clusters: int) -> None:
        self._engine, self._layout = engine, engine.layout
        self._keepers = engine.runner.keep(PartCover, engine.scaling, each=engine.by_part)
        self._judges = min(
            engine.sample_room(), max(_LEAST_JUDGES, _JUDGES_PER_CENTER * n_clusters)
        )
        self._n_clusters, self.pool_limit = n_clusters, pool_limit(engine.width)
        self._size, self._costs = 0, NO_WEIGHTS
        self._adopted: list[np.ndarray] = []  # and not yet sent to the parts
        self._watched: _Watched | None = None

    def add(self, points: np.ndarray) -> None:
        self._adopted.append(points.copy())
        self._send()

    def adopt(self, point: np.ndarray) -> None:
        self._adopted.append(point[None])
        if self._watched:
            self._watched.add(point)

    def _send(self) -> None:
        if self._adopted:
            points, self._adopted, self._watched = np.concatenate(self._adopted), [], None
            with self._layout.naming_files():
                self._costs = np.array([*self._keepers.change(PartCover.add, points, self._size)])
            self._size += len(points)
            if not self._costs.sum() < np.inf:
                self._engine.refuse()

    def survey(self, points: np.ndarray) -> Pool:
        self._send()
        rows, taken = self._engine.last_taken
        self._watched = None
        if np.array_equal(taken, points):  # the candidates' own distances will be asked for
            self._watched = _Watched(rows, taken, self.squares_of(rows))
        return _MergedPool(self, points)

    def judge(self, points: np.ndarray) -> Pool:
        """The pool over rows drawn by cost, which estimates every gain without bias."""
        engine = self._engine
        if engine.height <= self._judges:
            rows = np.arange(engine.height)
            weights, squares = engine.weights_of(rows), self.squares_of(rows)
        else:
            drawn = self.draw((np.arange(self._judges) + 0.5) / self._judges)
            rows, counts = np.unique(drawn if len(drawn) else [0], return_counts=True)
            squares = self.squares_of(rows)
            weights = counts * (self.mean_square() / np.where(squares > 0, squares, 1.0))
        cover: Any = engine.subset(rows, weights).start_cover(self._n_clusters)
        cover.begin_from(squares)
        return cover.survey(points)

    def draw(self, shares: np.ndarray) -> np.ndarray:
        self._send()
        if not (self._costs.any() and len(shares)):
            return np.empty(0, np.int64)
        each, back = by_part(*locate(self._costs, shares))
        return np.concatenate(list(self._keepers.ask(PartCover.draw, each=each)))[back]

    def mean_square(self) -> float:
        self._send()
        weights = self._engine.weights
        return float(self._costs.sum() / (weights.sum() if len(weights) else self._engine.height))

    def furthest(self, count: int) -> Picks:
        self._send()
        picks, _ = self._layout.furthest(self._keepers.ask(PartCover.furthest, count), count)
        self._engine.last_taken = picks.rows, picks.points
        return picks

    def squares_of(self, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.empty(0)
        if self._watched and np.isin(rows, self._watched.rows).all():
            return self._watched.squares[np.searchsorted(self._watched.rows, rows)]
        return self._look_up(PartCover.squares_of, rows)

    def owners_of(self, rows: np.ndarray) -> np.ndarray:
        """The number of each row's nearest centre."""
        return self._look_up(PartCover.owners_of, rows)

    def _look_up(self, call: Call, rows: np.ndarray) -> np.ndarray:
        self._send()
        each, back = self._layout.split(rows)
        return np.concatenate(list(self._keepers.ask(call, each=each)))[back]

    def weights_owned(self) -> np.ndarray:
        self._send()
        return self._keepers.add_up(PartCover.weights_owned, self._size)[0]


class _Watched:
    """A few rows whose distances are kept up to date here."""

    def __init__(self, rows: np.ndarray, points: np.ndarray, squares: np.ndarray) -> None:
        self.rows, places = np.unique(rows, return_index=True)
        self._shard, self.squares = in_memory(points[places]), squares[places]

    def add(self, point: np.ndarray) -> None:
        squares = self._shard.squares_to(point[None], np.zeros(len(self.rows), np.int32))
        np.minimum(self.squares, squares, out=self.squares)


class _MergedPool:
    def __init__(self, cover: MergedCover, points: np.ndarray) -> None:
        self._cover, self._points = cover, points.copy()
        self._judged: Pool | None = None

    def best_of(self, candidates: np.ndarray) -> int:
        if len(candidates) == 1:
            return int(candidates[0])
        self._judged = self._judged or self._cover.judge(self._points)
        return self._judged.best_of(candidates)

    def adopt(self, candidate: int) -> None:
        if self._judged:
            self._judged.adopt(candidate)
        self._cover.adopt(self._points[candidate])
