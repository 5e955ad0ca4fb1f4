"""Dense rows: a tree if they are narrow, and otherwise the engine's screen."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from seedbed.canopy.rows import BATCH_HITS, Crowded, Pace, Rows
from seedbed.engine.shards.cpu import NO_WEIGHTS, whole_tiles
from seedbed.engine.shards.dense import DenseShard
from seedbed.kernels.canopy import dense, tree
from seedbed.kernels.canopy.dense import STRIP, Groups
from seedbed.kernels.canopy.hits import MANHATTAN, Hits, sum_limit
from seedbed.kernels.cover import Lists, Reach
from seedbed.kernels.vectors import OCTET

_BATCH_BYTES = 16 << 20


def dense_rows(store: Any, kind: int, blank: np.ndarray | None = None) -> VectorRows:
    """`store` is a dense shard, whose rows are already of unit length for a cosine."""
    return (TreeRows if store.width < OCTET else ScreenedRows)(store, kind, blank)


class VectorRows(Rows):
    def __init__(self, store: DenseShard, kind: int, blank: np.ndarray | None) -> None:
        super().__init__(store.height, store.threads, blank)
        self.store, self.kind = store, kind

    def _like(self, points: np.ndarray, blank: np.ndarray) -> VectorRows:
        return dense_rows(DenseShard(points, None, self.threads, _BATCH_BYTES), self.kind, blank)

    def take(self, rows: np.ndarray) -> VectorRows:
        return self._like(self.store.take(rows.astype(np.int64)), self.blank[rows])

    def points(self) -> np.ndarray:
        return self.store.take(np.arange(self.height))

    def means(self, clusters: np.ndarray, weights: np.ndarray) -> VectorRows:
        # Each distance here is convex in the difference of two rows.
        shares = weights / np.bincount(clusters, weights)[clusters]
        blank = np.bincount(clusters, self.blank) > 0
        return self._like(
            csr_array((shares, (clusters, np.arange(self.height)))) @ self.points(), blank
        )

    def _between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        store, out = self.store, np.empty(len(left))

        def run(begin: int, end: int) -> None:
            spare = store.points(np.empty((1, store.width)))
            dense.measure_pairs(store.rows, self.kind, left, right, spare, out, begin, end)

        self.threads.over_rows(run, len(out), 1, 2 * len(out) * store.distance_cycles)
        return out

    def across(self, left: Groups, right: Groups, weights: np.ndarray) -> np.ndarray:
        store, out = self.store, np.empty((2, len(left.starts) - 1))
        count = int(np.diff(left.starts) @ np.diff(right.starts))
        arguments = store.rows, self.kind, weights, left, right

        def run(begin: int, end: int) -> None:
            strip, point = np.zeros((store.width + 1, STRIP)), np.empty(store.width)
            dense.measure_groups(*arguments, strip, point, out, begin, end)

        self.threads.over_rows(
            run, out.shape[1], 1, (count + 16 * out.size) * (4 + store.width / 4)
        )
        self.measured += count
        return out


class ScreenedRows(VectorRows):
    def __init__(self, store: DenseShard, kind: int, blank: np.ndarray | None) -> None:
        super().__init__(store, kind, blank)
        self.batch_limit = max(1, min(1024, _BATCH_BYTES // (8 * store.width)))
        self._room: tuple[np.ndarray, np.ndarray] | None = None

    def within(self, queries: Any, radius: float, wanted: np.ndarray) -> Hits:
        store, points = self.store, self.store.points(queries.points())
        # The screen bounds Euclidean distances, which are too far under Manhattan's to help.
        screened = self.kind != MANHATTAN and not store.is_small(queries.height)
        if screened and self._room is None:
            # A small job does not repay a trial of the screens.
            store.prepare_surveys(
                min(self.batch_limit, max(self.height // 64, queries.height // 4, 1))
            )
            each = min(self.batch_limit, max(4, 8 * BATCH_HITS // self.height))
            shape = -(-self.height // store.block_height), store.block_height * each
            self._room = np.empty(shape, np.int32), np.empty(shape)
        height = store.block_height if screened else max(16, 32768 // store.width)
        spans = np.full((queries.height, -(-self.height // height), 2), -1, np.int32)
        members, floors = self._room or (np.empty((0, 0), np.int32), np.empty((0, 0)))
        lists = Lists(spans, members, floors, height)
        doubts = queries.height * np.count_nonzero(wanted)
        if screened:
            squares = np.zeros(whole_tiles(self.height))
            squares[: self.height][wanted] = sum_limit(self.kind, radius)
            reach = Reach(squares, np.empty(0, np.int32), NO_WEIGHTS)
            store.survey(points, reach, points.coordinates[:0], lists)
            doubts = np.where(spans[..., 0] < 0, height, spans[..., 1] - spans[..., 0]).sum()
        search = partial(dense.confirm_lists, store.rows, points, self.kind, radius, wanted, lists)
        return self._collect(lambda: search, spans.size // 2, float(doubts) * store.distance_cycles)


class TreeRows(VectorRows):
    @cached_property
    def _tree(self) -> tree.Tree:
        columns = np.zeros((self.store.width, self.height + OCTET))
        columns[:, : self.height] = self.points().T
        room = 1 + 8 * self.height // tree.LEAF
        order, nodes = np.arange(self.height, dtype=np.int32), np.zeros((room, 4), np.int32)
        tree.build(built := tree.Tree(columns, order, nodes, np.zeros((room, 2, OCTET))))
        return built

    def _search(
        self, points: np.ndarray, skips: np.ndarray, radius: float, wanted: np.ndarray
    ) -> Hits:
        padded = np.zeros((len(points), OCTET))
        padded[:, : self.store.width] = points
        goal = self.kind, radius, sum_limit(self.kind, radius)
        search = partial(tree.search, self._tree, padded, skips, *goal, wanted)
        return self._collect(lambda: search, len(points), len(points) * (1000 + self.height**0.6))

    def within(self, queries: Any, radius: float, wanted: np.ndarray) -> Hits:
        return self._search(queries.points(), np.zeros(queries.height, np.int64), radius, wanted)

    def close_pairs(self, radius: float, leading: np.ndarray | None = None) -> Iterator[Hits]:
        if leading is not None or self.blank.any():
            yield from super().close_pairs(radius, leading)
            return
        # In the tree's own order each row looks only ahead, and at memory that is in the cache.
        begin, pace, wanted = 0, Pace(self.batch_limit), ~self.blank
        while begin < self.height:
            end = min(begin + pace.size, self.height)
            points = self._tree.columns[:, begin:end].T
            try:
                hits = self._search(points, np.arange(begin + 1, end + 1), radius, wanted)
            except Crowded:
                pace.back_off()
                continue
            pace.follow(len(hits.rows))
            yield hits._replace(queries=self._tree.order[begin:end].take(hits.queries))
            begin = end
