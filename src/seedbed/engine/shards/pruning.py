"""The search for dense rows: a screen, with bounds by groups of centres."""

import functools
import zlib
from collections.abc import Callable

import numpy as np

from seedbed.engine.shards.cpu import RowStore, whole_tiles
from seedbed.engine.shards.screens import Form, pair_cycles, screening_cycles, slots_for
from seedbed.kernels.drift import follow_and_search
from seedbed.kernels.nearest import MAX_GROUPS, Bounds, Drift
from seedbed.kernels.rows import Points
from seedbed.kernels.screen import FLOATS
from seedbed.kernels.target import TILE

#: A group must hold this many words to repay gathering a row for it.
_GROUP_WORDS = 384
_LEAST_SHIFT = 4
#: Cycles to gather a row and file the answer, besides transposing it.
_VISIT_CYCLES = 8
#: Cells of centres from which their order is remembered.
_WORTH_SHARING = 50_000


def group_shift(n_centers: int, words: int, most_groups: int) -> int:
    shift = _LEAST_SHIFT
    while words << shift < _GROUP_WORDS or most_groups << shift < n_centers:
        shift += 1
    return shift


def order_by_nearness(centers: np.ndarray, group_size: int) -> np.ndarray:
    """An order in which each run of `group_size` centres lies close together."""

    def divide(members: np.ndarray) -> list[np.ndarray]:
        if len(members) <= group_size:
            return [members]
        points = scaled[members]
        points -= points.mean(axis=0)
        # einsum, as BLAS rounds differently on different numbers of threads.
        along = np.einsum("ij,j->i", points, points[0])
        for _ in range(2):
            along /= np.abs(along).max() or 1.0
            along = np.einsum("ij,j->i", points, np.einsum("ij,i->j", points, along))
        members = members[np.argsort(along, kind="stable")]
        half = -(-len(members) // group_size) // 2 * group_size
        return divide(members[:half]) + divide(members[half:])

    parked = centers[:, 0] == np.inf
    placed = np.flatnonzero(~parked)
    gaps = centers[placed] - centers[placed[0]]
    scaled = (gaps / (np.abs(gaps).max() or 1.0) * 1e12).astype(np.float32)
    order = np.concatenate(divide(np.arange(len(placed))))
    return np.concatenate((placed[order], np.flatnonzero(parked)))


@functools.lru_cache(maxsize=4)
def _orders_known(*fingerprint: object) -> list[np.ndarray]:
    return []


def _shared_order(centers: np.ndarray, group_size: int) -> np.ndarray:
    """Every part asks for the same order, which takes far longer than knowing the centres again."""
    if centers.size < _WORTH_SHARING:
        return order_by_nearness(centers, group_size)
    known = _orders_known(zlib.crc32(np.ascontiguousarray(centers).data), centers.shape, group_size)
    known[:] = known or [order_by_nearness(centers, group_size)]
    return known[0]


class ScreenedSearch:
    """`finer` gives a stored form, for when the present one leaves too much in doubt."""

    def __init__(
        self,
        store: RowStore,
        form: Form,
        centers: np.ndarray,
        repeated: bool,
        finer: Callable[[int], Form] | None = None,
    ) -> None:
        self._store, self._finer, count = store, finer, len(centers)
        afforded = 1 + store.spare_bytes // (4 * store.height) if repeated else MAX_GROUPS
        shift = group_shift(count, form.screen.words, min(afforded, MAX_GROUPS))
        self._groups = groups = ((count - 1) >> shift) + 1
        order = _shared_order(centers, 1 << shift) if repeated and groups > 1 else None
        center_of = slots_for(np.arange(count) if order is None else order)
        self._slot_of = np.argsort(center_of[:count])
        self._bank = form.empty_bank(center_of, shift)
        self._use(form)
        height = whole_tiles(store.height) if repeated else 0
        self._upper = store.room(height, np.float32)
        self._lower = store.room((height // TILE, groups, TILE), np.float32)
        self._fresh, self._counts = True, np.empty(2, np.int64)
        self._hidden = np.zeros(count, bool)
        self._table = np.empty(2 << count.bit_length(), np.int32)
        self._drifts = np.empty((count, 4), np.float32), np.empty(groups, np.float32)
        self._group_of = (self._slot_of >> shift).astype(np.int32)
        #: Running counts, for tests and for choosing the form.
        self.pairs_screened = self.rechecks = 0

    def _use(self, form: Form) -> None:
        self._form = form
        self._block_height = block = form.block_height
        self._scratch = form.scratch_bytes(TILE, block) + 4 * block * (1 + self._groups)
        self._stale = np.full(len(self._bank.center_of), -1, np.int8)
        self._refill, self._saving = True, 0.0
        scan = len(self._stale) / self._groups * pair_cycles(self._store.width, form.screen.form)
        gather = form.screen.stride / 5
        self._visit_cycles = scan + gather + _VISIT_CYCLES
        self._sweep_above = (scan + (gather + 2) / self._groups) / self._visit_cycles
        self._expected = self._store.height * self._groups * (scan + 2)

    def update(self, points: Points, shift: np.ndarray, labels: np.ndarray) -> float:
        if not len(self._bank.words):
            self._bank = self._form.empty_bank(self._bank.center_of, self._bank.shift)
            self._stale[:], self._refill = -1, True
        store, screen, count = self._store, self._form.screen, len(shift)
        drift = Drift(*self._drifts, self._group_of, 0.0 if self._fresh else self._sweep_above)
        # The wider the rows, the less the distances between centres say.
        neighbours, scratch = int(whole_tiles(count) * count * (1 + store.width / 8)), self._scratch
        if self._fresh or neighbours * (20 + store.width) > self._expected:
            neighbours = 0
        else:
            scratch = max(scratch, 8 * (TILE + 1) * store.width + 4 * TILE * count)
        bounds, block = Bounds(labels, self._upper, self._lower), self._block_height
        search = store.rows, points, screen, self._bank, bounds, drift, block, self._counts
        slots = self._slot_of, self._hidden, self._table, self._stale
        arguments = search, shift, *slots, self._refill, neighbours
        if not follow_and_search(
            store.threads, arguments, store.height, block, self._expected, scratch
        ):
            store.refuse()
        self._fresh = self._refill = False
        return self._account(*self._counts.tolist())

    def _account(self, visits: int, rechecks: int) -> float:
        store = self._store
        pairs = visits * len(self._stale) // self._groups
        self.pairs_screened += pairs
        self.rechecks += rechecks
        cycles = visits * self._visit_cycles + rechecks * (100 + 2 * store.distance_cycles)
        self._expected = cycles = cycles + store.height * (1.5 + self._groups / 2)
        form = self._form.screen.form
        if form != FLOATS and self._finer:
            counts = pairs, min(visits, store.height)
            self._saving += screening_cycles(store.width, form // 2, *counts, 0)
            self._saving -= screening_cycles(store.width, form, *counts, rechecks)
            # Changing means encoding every row again.
            if self._saving < -screening_cycles(store.width, FLOATS, 0, store.height, 0):
                finer = self._finer(form // 2)
                self._bank = finer.empty_bank(self._bank.center_of, self._bank.shift)
                self._use(finer)
        return cycles

    def forget(self, rows: np.ndarray | slice) -> None:
        if isinstance(rows, slice):
            self._fresh = True
        else:
            self._upper[rows] = np.inf

    def renumber(self, order: np.ndarray) -> None:
        self._slot_of, self._group_of = self._slot_of[order], self._group_of[order]
        self._hidden = self._hidden[order]
        self._bank.center_of[:] = -1
        self._bank.center_of[self._slot_of] = np.arange(len(order))

    def rest(self) -> None:
        self._bank = self._bank._replace(words=self._bank.words[:0].copy())

    def two_least(self) -> tuple[np.ndarray, np.ndarray]:
        height, unscale = self._store.height, 1 / self._form.screen.scale
        nearest_other = np.maximum(self._lower.min(axis=1).reshape(-1)[:height], 0)
        bounds = self._upper[:height], nearest_other
        near, far = (np.square(np.multiply(bound, unscale, dtype=float)) for bound in bounds)
        return near, far
