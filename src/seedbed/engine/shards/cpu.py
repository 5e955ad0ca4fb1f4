"""What dense and sparse rows in main memory have in common."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import NoReturn, Protocol, Self

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.engine.passes import Picks
from seedbed.engine.shards.weighed import NO_WEIGHTS, Weighed
from seedbed.kernels import halving, moments, rows
from seedbed.kernels.cover import Lists, Reach
from seedbed.kernels.rows import Points, Rows
from seedbed.kernels.target import TILE
from seedbed.kernels.vectors import OCTET

#: Squared distances, and sums of them, must fit in float64.
LARGEST_VALUE = 1e140


class UnusableCell(InputError):
    """Its arguments are the row (a number, or its place in words), the column and the value."""

    def __str__(self) -> str:
        row, column, value = self.args
        what = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:.3g}"
        limit = f"; the limit is {LARGEST_VALUE:.0e}" if np.isfinite(value) else ""
        place = row if isinstance(row, str) else f"row {row}"
        return f"the input contains {what} at {place}, column {column}{limit}"


def whole_tiles(height: int) -> int:
    return -(-height // TILE) * TILE


def exact_cycles(width: int) -> float:
    """Estimated cycles for one exact distance."""
    return 15 + width / 3


def aligned_zeros(*shape: int) -> np.ndarray:
    """float64 zeros that start on a cache line, so that threads do not share one by accident."""
    room = np.zeros(math.prod(shape) + OCTET)
    return room[-room.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)


class Search(Protocol):
    """Finds the nearest centres again and again as they move."""

    def update(self, points: Points, shift: np.ndarray, labels: np.ndarray) -> float:
        """Correct `labels` for centres that moved by `shift`, and return the cycles that took."""

    def forget(self, rows: np.ndarray | slice) -> None:
        """Note that the labels of these rows can no longer be trusted."""

    def renumber(self, order: np.ndarray) -> None: ...

    def rest(self) -> None:
        """Free what is as large as the centres, until the next `update`."""

    def two_least(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, a bound above its squared distance and one below that of the runner-up."""


class AtHand(Weighed):
    """Rows that one process can read whole, in main memory or on a GPU."""

    #: Rows that could not be scaled to unit length. They have no weight, and get label 0.
    blank_rows = np.empty(0, np.int64)

    @abstractmethod
    def column(self, column: int) -> np.ndarray: ...

    @abstractmethod
    def _find_unusable(self) -> tuple[int, int, float] | None:
        """The row, column and value of the first cell that is NaN or beyond LARGEST_VALUE."""

    def refuse(self) -> NoReturn:
        if found := self._find_unusable():
            raise UnusableCell(*found)
        super().refuse()

    def distinct_values(self) -> tuple[np.ndarray, np.ndarray]:
        self.check()
        if not len(self.weights):
            values, counts = np.unique(self.column(0), return_counts=True)
            return values, counts.astype(float)
        values, places = np.unique(self.column(0)[self.weights > 0], return_inverse=True)
        return values, np.bincount(places, self.weights[self.weights > 0])


class RowStore(AtHand):
    """Rows with their weights, and the passes that keep no state."""

    #: Rows in the blocks that a cover's lists are kept by.
    block_height = 1024
    #: Makes room for what is kept about each row from one pass to the next. It may be on disk.
    room: Callable[..., np.ndarray] = staticmethod(np.empty)

    def __init__(
        self, rows: Rows, weights: np.ndarray | None, threads: Threads, spare_bytes: int
    ) -> None:
        self.rows, self.threads, self.spare_bytes = rows, threads, spare_bytes
        self.weights = NO_WEIGHTS if weights is None else weights
        self.height, self.width = rows.height, rows.width
        self.distance_cycles = exact_cycles(self.width)

    @abstractmethod
    def points(self, coordinates: np.ndarray) -> Points: ...

    @abstractmethod
    def let_go(self) -> None:
        """Drop the rows, and keep what was learnt of them. Nothing may read them until `hold`."""

    @abstractmethod
    def hold(self, fresh: Self) -> None:
        """Read the same rows from where another store has them."""

    @abstractmethod
    def start_search(self, points: Points, repeated: bool) -> Search: ...

    @abstractmethod
    def survey(self, points: Points, reach: Reach, chosen: np.ndarray, lists: Lists) -> None:
        """Fill in the lists for `points`. `chosen` holds the cover's centres, or is empty."""

    @abstractmethod
    def pass_cycles(self, n_clusters: int) -> float: ...

    def is_small(self, n_centers: int) -> bool:
        """Whether trying every centre is quicker than preparing a screen."""
        return self.height < 4 or self.height * n_centers * self.distance_cycles < 200_000

    def take(self, rows_wanted: np.ndarray) -> np.ndarray:
        points = np.zeros((len(rows_wanted), self.width))
        rows.take_rows(self.rows, rows_wanted, points)
        return points

    def halve(
        self, members: np.ndarray, weights: np.ndarray, spans: np.ndarray, shares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count = len(spans)
        middles, gains = np.zeros(count, np.int64), np.empty(count)
        means = np.empty((count, self.width))
        arguments = self.rows, members, weights, spans, shares, middles, gains, means

        def run(begin: int, end: int) -> None:
            points = Points(np.zeros((3, self.width)), np.zeros((3, 2)))
            halving.halve(*arguments, points, np.empty((2, self.width + OCTET)), begin, end)

        cycles = 16 * self.distance_cycles * int((spans[:, 1] - spans[:, 0]).sum())
        self.threads.over_rows(run, count, 1, cycles)
        if not np.isfinite(means).all():
            self.refuse()
        return means, middles, gains

    def pick_furthest(self, squares: np.ndarray, count: int) -> Picks:
        if len(self.weights):
            squares = np.where(self.weights > 0, squares, 0.0)
        # Each of the `count` greatest is at least the count-th of the maxima of any sets of rows.
        sets, floor = 8 * count + 248, 0.0
        if len(squares) > 4 * sets:
            tops = squares[: len(squares) // sets * sets].reshape(-1, sets).max(axis=0)
            floor = np.partition(tops, -count)[-count]
        found = np.flatnonzero(squares > floor)
        if len(found) > 2 * count:
            found = found[squares[found] >= np.partition(squares[found], -count)[-count]]
        found = found[np.argsort(-squares[found], kind="stable")[:count]]
        if len(found) < count and floor:
            found = np.append(found, np.flatnonzero(squares == floor)[: count - len(found)])
        return Picks(found, self.take(found), self.weights_of(found), squares[found])

    def measure(self, points: Points, labels: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Write each row's squared distance to the point that its label names."""
        arguments, cycles = (self.rows, points, labels, out), self.height * self.distance_cycles
        if not rows.own_distances(self.threads, arguments, self.height, TILE, cycles):
            self.refuse()
        return out

    def squares_to(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.measure(self.points(centers), labels, np.empty(self.height))

    def spread(self, point: np.ndarray) -> float:
        squares = self.squares_to(point[None], np.zeros(self.height, np.int32))
        if len(self.weights):
            squares *= self.weights
        return float(np.add.reduce(squares))

    def moments(self, center: np.ndarray) -> tuple[float, np.ndarray]:
        sums = np.zeros((3, len(center)))
        whole = moments.column_moments(self.rows, self.weights, center, sums)
        if not np.isfinite(sums).all():
            self.refuse()
        return whole, sums

    def _unit_factors(self) -> tuple[np.ndarray, np.ndarray | None]:
        """What scales each row to length 1, and the weights with none left on a zero row."""
        squares = self.squares_to(np.zeros((1, self.width)), np.zeros(self.height, np.int32))
        if squares.all():
            return 1 / np.sqrt(squares), self.weights if len(self.weights) else None
        weights = self.weights_of(np.arange(self.height)) * (squares > 0)
        return np.divide(1, np.sqrt(squares), out=squares, where=squares > 0), weights

    def label(self, points: Points) -> np.ndarray:
        labels = np.zeros(whole_tiles(self.height), np.int32)
        shift = np.full(len(points.coordinates), np.inf)
        self.start_search(points, repeated=False).update(points, shift, labels)
        if len(self.blank_rows):
            labels[self.blank_rows] = 0
        return labels[: self.height]

    def nearest(self, centers: np.ndarray) -> np.ndarray:
        return self.label(self.points(centers))

    def distances(self, centers: np.ndarray, dtype: np.dtype) -> np.ndarray:
        points, out = self.points(centers), np.empty((self.height, len(centers)), dtype)
        cycles = out.size * self.distance_cycles
        if not rows.all_distances(self.threads, (self.rows, points, out), self.height, 1, cycles):
            self.refuse()
        return out


class FullSearch:
    """Tries every centre for every row, and so has nothing to forget."""

    def __init__(self, store: RowStore) -> None:
        self._store = store
        self._two_least = store.room((2, store.height), np.float64)

    def update(self, points: Points, shift: np.ndarray, labels: np.ndarray) -> float:
        store = self._store
        if not rows.find_nearest_directly(store.rows, points, labels, self._two_least):
            store.refuse()
        return store.height * len(shift) * store.distance_cycles

    def forget(self, rows: np.ndarray | slice) -> None:
        """No bound is carried from one pass to the next."""

    def renumber(self, order: np.ndarray) -> None:
        """Nothing here is kept by cluster."""

    def rest(self) -> None:
        """No copy of the centres is kept."""

    def two_least(self) -> tuple[np.ndarray, np.ndarray]:
        return self._two_least[0], self._two_least[1]
