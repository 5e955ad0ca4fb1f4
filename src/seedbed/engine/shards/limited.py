"""The search that keeps cluster sizes within limits."""

import numpy as np

from seedbed.engine.passes import SizeLimits
from seedbed.engine.shards.cpu import RowStore
from seedbed.kernels import flow
from seedbed.kernels.flow import Edges, Market, Paths
from seedbed.kernels.rows import Points
from seedbed.kernels.target import TILE
from seedbed.kernels.vectors import OCTET

_PATHS_AT_ONCE = 64  # between chances for Ctrl-C


class LimitedSearch:
    """Prices last from pass to pass, so few rows have to be carried once the centres settle."""

    def __init__(self, store: RowStore, limits: SizeLimits) -> None:
        self._store, self._limits, k = store, limits, len(limits.least)
        self._prices, self._solved = np.zeros(k + 1), False
        self._squares = np.empty(store.height)
        room = k, k, 4 + store.height // (k * k)
        self._edges = Edges(
            np.empty(room),
            np.empty(room, np.int32),
            np.empty((k, k), np.int64),
            np.empty((k, k)),
            np.empty(store.height),
            np.empty(store.height, np.int32),
        )

    def update(self, points: Points, shift: np.ndarray, labels: np.ndarray) -> float:
        if self._solved and not shift.any():
            return 0.0
        store, (least, most), k = self._store, self._limits, len(shift)
        quotas, excess, prices = np.empty(k, np.int64), np.empty(k + 1, np.int64), self._prices
        market = Market(store.weights, labels, self._squares, least, most, quotas, excess, prices)
        cycles = store.height * k * store.distance_cycles
        if not flow.assign_at_prices(
            store.threads, (store.rows, points, market), store.height, TILE, cycles
        ):
            store.refuse()
        sizes = np.bincount(labels[: store.height], minlength=k)
        quotas[:] = np.select(
            [prices[:k] > 0, prices[:k] < 0], [most, least], sizes.clip(least, most)
        )
        excess[:k], excess[k] = sizes - quotas, quotas.sum() - store.height
        self._edges.sizes[:] = 0
        padded = (k + OCTET) // OCTET * OCTET
        paths = Paths(np.zeros((k + 1, padded)), np.ones(k + 1, bool), *np.zeros((3, padded)))
        outcome = 0
        while not outcome:
            outcome = flow.carry_rows(
                store.rows, points, market, self._edges, paths, _PATHS_AT_ONCE
            )
        if outcome < 0:
            store.refuse()
        prices -= prices[k]
        # Only a cluster at a limit has a price, whatever rounding says.
        prices[:k] = prices[:k].clip(
            np.where(quotas > least, 0, -np.inf), np.where(quotas < most, 0, np.inf)
        )
        self._solved = True
        return 2 * cycles

    def forget(self, rows: np.ndarray | slice) -> None:
        self._solved = False

    def renumber(self, order: np.ndarray) -> None:
        self._prices[:-1] = self._prices[order]
        self._limits = SizeLimits(self._limits.least[order], self._limits.most[order])

    def rest(self) -> None:
        """No copy of the centres is kept."""

    def two_least(self) -> tuple[np.ndarray, np.ndarray]:
        return self._squares, self._squares * 0
