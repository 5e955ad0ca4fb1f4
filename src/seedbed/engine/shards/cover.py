"""The cover of rows in main memory: the state behind every seeding."""

import numpy as np

from seedbed.core.threads import LONGEST_CALL
from seedbed.engine.passes import Picks
from seedbed.engine.shards.cpu import RowStore, whole_tiles
from seedbed.kernels import cover
from seedbed.kernels.columns import Columns, turn_rows
from seedbed.kernels.cover import ADOPT, BOUND, MEASURE, Lists, Reach
from seedbed.kernels.rows import address_of
from seedbed.kernels.target import TILE

_BYTES_PER_ENTRY = 12
#: List entries for each row. A pool that needs more is still right, but slower.
_LEAST_ROOM, _MOST_ROOM = 2, 10
_POOL_BYTES = 16 << 20


def pool_limit(width: int) -> int:
    return max(1, min(512, _POOL_BYTES // (8 * width)))


class CpuCover:
    """Given `cell_bytes`, dense rows are copied into tiles of columns, and never screened."""

    def __init__(self, store: RowStore, cell_bytes: int = 0) -> None:
        self.store, self._columns = store, Columns(0, cell_bytes, store.width)
        padded, weights = whole_tiles(store.height), store.weights
        if cell_bytes and len(weights):
            weights = np.concatenate((weights, np.zeros(padded - store.height)))
        self.reach = Reach(np.zeros(padded), np.zeros(padded, np.int32), weights)
        self.size = 0
        self.pool_limit = pool_limit(store.width)
        self._squares = self.reach.squares[: store.height]
        self._chosen: list[np.ndarray] = []
        self._room: tuple[np.ndarray, np.ndarray] | None = None

    def begin_from(self, squares: np.ndarray) -> None:
        """Take these distances, to centres that are not known here."""
        self._squares[:], self.size = squares, _POOL_BYTES  # too many to be remembered

    def remember(self, points: np.ndarray) -> None:
        self.size += len(points)
        if self.size * self.store.width * 8 <= _POOL_BYTES:
            self._chosen.append(points.copy())
        else:
            self._chosen.clear()

    def add(self, points: np.ndarray) -> None:
        store, owners = self.store, self.reach.owners[: self.store.height]
        measured = store.points(points)
        if not self.size and len(points) == 1:
            store.measure(measured, owners, self._squares)
        else:
            labels = store.label(measured)
            squares = store.measure(measured, labels, np.empty(store.height))
            closer = np.flatnonzero(squares < self._squares) if self.size else slice(None)
            self._squares[closer], owners[closer] = squares[closer], labels[closer] + self.size
        self.remember(points)

    def survey(self, points: np.ndarray) -> CpuPool:
        return CpuPool(self, points)

    def make_lists(self, points: np.ndarray) -> tuple[cover.Points, Lists]:
        store = self.store
        blocks = -(-store.height // store.block_height)
        small = self._columns.item_size or store.is_small(3)
        if self._room is None:
            if self._columns.item_size:
                self._turn_rows()
            afforded = _LEAST_ROOM + store.spare_bytes // (store.height * _BYTES_PER_ENTRY)
            shape = blocks, 0 if small else store.block_height * min(afforded, _MOST_ROOM)
            self._room = np.empty(shape, np.int32), np.empty(shape)
        members, squares = self._room
        spans = np.full((len(points), blocks, 2), -1, np.int32)
        measured = store.points(points)
        lists = Lists(spans, members, squares, store.block_height, self._columns)
        if not small:
            if len(self._chosen) > 1:
                self._chosen = [np.concatenate(self._chosen)]
            store.survey(
                measured, self.reach, self._chosen[0] if self._chosen else points[:0], lists
            )
        return measured, lists

    def _turn_rows(self) -> None:
        store, cells = self.store, len(self.reach.squares) * self.store.width
        self._cells = np.empty(cells * self._columns.item_size + 64, np.uint8)
        self._columns = self._columns._replace(address=-(-address_of(self._cells) // 64) * 64)
        arguments = store.rows, self._columns
        turn_rows(store.threads, arguments, store.height, TILE, cells, 4 * TILE * (store.width + 4))

    def draw(self, shares: np.ndarray) -> np.ndarray:
        return self.store.draw_by(self._squares, self.store.weights, shares)

    def mean_square(self) -> float:
        weights = self.store.weights if len(self.store.weights) else None
        return float(np.average(self._squares, weights=weights))

    def furthest(self, count: int) -> Picks:
        return self.store.pick_furthest(self._squares, count)

    def squares_of(self, rows: np.ndarray) -> np.ndarray:
        return self._squares[rows]

    def owners_of(self, rows: np.ndarray) -> np.ndarray:
        return self.reach.owners[rows]

    def weights_owned(self) -> np.ndarray:
        weights = self.store.weights if len(self.store.weights) else None
        return np.bincount(self.reach.owners[: self.store.height], weights, self.size).astype(float)


class CpuPool:
    def __init__(self, owner: CpuCover, points: np.ndarray) -> None:
        self._cover = owner
        self._points, self._lists = owner.make_lists(points)
        self._measured = -1
        self._unlisted = not self._lists.members.size
        store = owner.store
        if self._unlisted:
            each = 0.3 + store.width / 12 if self._lists.columns.address else store.distance_cycles
            self._cycles = (int(store.height * each),) * 3
        else:
            begins, ends = self._lists.spans[..., 0], self._lists.spans[..., 1]
            lengths = np.where(begins < 0, 8 * self._lists.block_height, ends - begins)
            entries = int(lengths.sum()) // len(points)
            self._cycles = 4 * entries, int(3 * store.distance_cycles * entries), 4 * entries

    def take_turns(
        self, rows: np.ndarray, hurdles: np.ndarray, trials: int, most: int
    ) -> list[int]:
        """What k-means++ would adopt; or nothing, if one call would keep Ctrl-C waiting."""
        owner, store, lists = self._cover, self._cover.store, self._lists
        winners = np.full(min(most, len(rows) // trials), -1)
        cycles = trials * self._cycles[BOUND] + self._cycles[MEASURE] + self._cycles[ADOPT]
        if cycles * len(winners) > LONGEST_CALL:
            return []
        state = store.rows, self._points, owner.reach, lists
        room = np.empty(trials, np.int64), np.empty(trials), self._room_for_gains(trials)
        arguments = state, owner.size, rows, hurdles, self._cycles, winners, *room
        cover.take_turns(store.threads, arguments, store.height, lists.block_height, cycles)
        adopted = [winner for winner in winners.tolist() if winner >= 0]
        owner.remember(self._points.coordinates.take(adopted, 0))
        return adopted

    def _room_for_gains(self, count: int) -> np.ndarray:
        return np.empty((len(self._lists.members), count + 1))

    def _walk(self, candidates: np.ndarray, action: int) -> np.ndarray:
        store, lists = self._cover.store, self._lists
        gains = self._room_for_gains(len(candidates))
        arguments = store.rows, self._points, self._cover.reach, lists, candidates, action
        cycles = len(candidates) * self._cycles[action]
        cover.walk_lists(
            store.threads,
            (*arguments, self._cover.size, gains),
            store.height,
            lists.block_height,
            cycles,
        )
        return gains[:, :-1]

    def best_of(self, candidates: np.ndarray) -> int:
        if len(candidates) == 1:
            return int(candidates[0])
        bounds = np.add.reduce(self._walk(candidates, BOUND)).tolist()
        # Measure in order of promise. Among equal gains the earliest drawn wins.
        best = (-1.0, 0)
        for place in sorted(range(len(bounds)), key=bounds.__getitem__, reverse=True):
            if (bounds[place], -place) < best:
                break
            gain = float(np.add.reduce(self._walk(candidates[place : place + 1], MEASURE))[0])
            best = max(best, (gain, -place))
        self._measured = int(candidates[-best[1]])
        return self._measured

    def adopt(self, candidate: int) -> None:
        alone = np.array([candidate])
        if candidate != self._measured and not self._unlisted:
            self._walk(alone, MEASURE)
        self._walk(alone, ADOPT)
        self._cover.remember(self._points.coordinates[candidate : candidate + 1])
