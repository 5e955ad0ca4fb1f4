"""Dense rows in main memory."""

import math
import threading
from typing import Self

import numpy as np

from seedbed.core.threads import Threads
from seedbed.engine.passes import Assignment, Cover, Engine, SizeLimits
from seedbed.engine.shards.assignment import CpuAssignment
from seedbed.engine.shards.cover import CpuCover
from seedbed.engine.shards.cpu import LARGEST_VALUE, FullSearch, RowStore, Search, whole_tiles
from seedbed.engine.shards.pruning import ScreenedSearch
from seedbed.engine.shards.screens import (
    Form,
    Screens,
    pair_cycles,
    screening_cycles,
    slots_for,
)
from seedbed.kernels import all_pairs, cover, rows
from seedbed.kernels.cover import Lists, Reach
from seedbed.kernels.rows import Points, dense_rows
from seedbed.kernels.screen import BYTES, FLOATS, SHORTS
from seedbed.kernels.target import MULTIPLIES_BYTES, TILE

_NO_LENGTHS = np.empty((0, 2))
_NO_RADII = np.empty(0)
#: Narrower rows gain too little from integers, and wider ones would overflow 32-bit sums.
_ROUNDED_WIDTHS = range(24, 65_537)
_PROBE_ROWS = 192
_CACHED = 24 << 20  # about what a last-level cache holds


class DenseShard(RowStore):
    """`array` is C-ordered, of a dtype in NATIVE_DTYPES, and is only ever read."""

    _roaming = False

    def __init__(
        self,
        array: np.ndarray,
        weights: np.ndarray | None,
        threads: Threads,
        spare_bytes: int,
        row_factors: np.ndarray | None = None,
        column_factors: np.ndarray | None = None,
    ) -> None:
        self._array, self._factors = array, (row_factors, column_factors)
        super().__init__(dense_rows(array, *self._factors), weights, threads, spare_bytes)
        self._screens: Screens | None = None
        self._chosen: int | None = None
        self._lock = threading.Lock()

    def start_assignment(self, n_clusters: int, limits: SizeLimits | None = None) -> Assignment:
        return CpuAssignment(self, n_clusters, limits)

    def start_cover(self, n_clusters: int) -> Cover:
        plain = self._array.itemsize < 8 and self._factors[0] is self._factors[1] is None
        if self.suits_columns(n_clusters, cell_bytes := 4 if plain else 8):
            return CpuCover(self, cell_bytes)
        self.prepare_surveys(n_clusters)
        return CpuCover(self)

    def prepare_surveys(self, n_points: int) -> None:
        """Settle the screen's form, and so the height of the blocks that lists are kept by."""
        self.block_height = self._form(n_points, repeated=True).block_height

    def suits_columns(self, n_clusters: int, cell_bytes: int) -> bool:
        """Whether seeding is quicker by measuring every row at each step than by surveys."""
        height, width, log_k = whole_tiles(self.height), self.width, math.log(n_clusters)
        size, trials = height * (width * cell_bytes + 12), 2 + int(log_k)
        ops = 0.3 + width / 8 + (trials + 1) * (0.2 + width / 8) * (0.4 if cell_bytes == 4 else 0.8)
        sweep = max(ops, 2 * size / height / (24 if size < _CACHED else 5))
        surveys = min(n_clusters - 1, 3 * log_k) * (25 + width / 3 + 200_000 / height)
        pairs = n_clusters * trials * (pair_cycles(width, self._forms()[0]) + 0.1)
        walks = log_k * (3 * self.distance_cycles + 8 * trials)
        direct = width + (n_clusters - 1) * sweep
        return self.is_small(3) or (size <= self.spare_bytes and direct < surveys + pairs + walks)

    def subset(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Engine:
        by_row, by_column = self._factors
        by_row = None if by_row is None else by_row[rows]
        spare = self.spare_bytes // 4
        return DenseShard(self._array[rows], weights, self.threads, spare, by_row, by_column)

    def with_unit_rows(self) -> Engine:
        factors, weights = self._unit_factors()
        spare = max(0, self.spare_bytes - factors.nbytes)
        shard = DenseShard(self._array, weights, self.threads, spare, factors, self._factors[1])
        shard.blank_rows = np.flatnonzero(factors == 0)
        return shard

    def roam(self) -> None:
        """Prepare for `let_go`: no screen may be the rows themselves, and factors go in `room`."""
        self._roaming, (by_row, by_column) = True, self._factors
        if by_row is not None:
            self._factors = (kept := self.room(self.height, np.float64)), by_column
            kept[:] = by_row
            self.hold(self)

    def let_go(self) -> None:
        del self._array, self.rows

    def hold(self, fresh: Self) -> None:
        self._array, self.rows = fresh._array, dense_rows(fresh._array, *self._factors)

    def column(self, column: int) -> np.ndarray:
        (by_row, by_column), values = self._factors, self._array[:, column].astype(float)
        if by_column is not None:
            values *= by_column[column]
        return values if by_row is None else values * by_row

    def points(self, coordinates: np.ndarray) -> Points:
        return Points(coordinates, _NO_LENGTHS)

    def _forms(self, n_centers: int = 1) -> tuple[int, ...]:
        """The forms that suit these rows, coarsest first."""
        if n_centers >= 256 and 10 <= self.width < _ROUNDED_WIDTHS.start and MULTIPLIES_BYTES:
            return SHORTS, FLOATS
        if self.width not in _ROUNDED_WIDTHS:
            return (FLOATS,)
        return (BYTES, SHORTS, FLOATS) if MULTIPLIES_BYTES else (SHORTS, FLOATS)

    def pass_cycles(self, n_clusters: int) -> float:
        return self.height * (8 + screening_cycles(self.width, self._forms()[0], n_clusters, 1, 0))

    def _form(self, n_centers: int, repeated: bool) -> Form:
        with self._lock:
            screens = self._screens = self._screens or Screens(self, self._roaming)
            # Rounding for a single pass costs about as much as screening 32 centres in floats.
            if self._chosen is None and (repeated or n_centers > 32):
                self._chosen = self._cheapest_form(screens, n_centers)
        form = self._chosen or FLOATS
        return screens.stored(form) if repeated else screens.at_hand(form)

    def _cheapest_form(self, screens: Screens, n_centers: int) -> int:
        """Try each form on a few rows, with others as centres, and count the rechecks."""
        forms = self._forms(n_centers)
        if len(forms) == 1 or self.height * n_centers * self.width < 20_000_000:
            return FLOATS
        times_more, n_centers = max(1, n_centers / _PROBE_ROWS), min(n_centers, _PROBE_ROWS)
        sample = screens.sample(_PROBE_ROWS + n_centers)
        probe, centers = DenseShard(sample[n_centers:], None, Threads(1), 0), sample[:n_centers]
        labels, shift = np.zeros(whole_tiles(_PROBE_ROWS), np.int32), np.full(n_centers, np.inf)
        for form in forms[:-1]:
            search = ScreenedSearch(probe, screens.passing(form), centers, repeated=False)
            search.update(self.points(centers), shift, labels)
            # Means leave less in doubt than rows do, and rechecks grow slowly with k.
            rechecks = 0.6 * search.rechecks * times_more**0.25
            counts = search.pairs_screened * times_more, _PROBE_ROWS
            finer = screening_cycles(self.width, form // 2, *counts, 0)
            if screening_cycles(self.width, form, *counts, rechecks) < finer:
                return form
        return FLOATS

    def start_search(self, points: Points, repeated: bool) -> Search:
        count = len(points.coordinates)
        # Many passes repay a screen sooner than one does.
        if self.is_small(count * (4 if repeated else 1)):
            return FullSearch(self)
        form, screens = self._form(count, repeated), self._screens
        assert screens is not None
        return ScreenedSearch(
            self, form, points.coordinates, repeated, screens.stored if repeated else None
        )

    def survey(self, points: Points, reach: Reach, chosen: np.ndarray, lists: Lists) -> None:
        count = len(points.coordinates)
        form = self._form(count, repeated=True)
        bank = form.empty_bank(slots_for(np.arange(count)), 0)
        stale = np.where(bank.center_of < 0, -1, 1).astype(np.int8)
        form.fill_bank(bank, dense_rows(points.coordinates), stale)
        cycles = self.height * (
            count * (pair_cycles(self.width, form.screen.form) + 0.3) + form.screen.stride
        )
        safe = _NO_RADII
        if 0 < len(chosen) * count * self.distance_cycles < cycles / 20:
            # A row within half the way from its centre to every candidate cannot come closer.
            gaps = np.empty((len(chosen), count))
            pairs = dense_rows(chosen), points, gaps
            rows.all_distances(
                self.threads, pairs, len(chosen), 1, gaps.size * self.distance_cycles
            )
            safe = np.square(gaps.min(axis=1) * 0.499999)
        height = lists.block_height
        arguments = self.rows, form.screen, bank, reach, safe, lists
        scratch = form.scratch_bytes(height, height)
        cover.survey_dense(self.threads, arguments, self.height, height, cycles, scratch)

    def distances(self, centers: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if len(centers) < TILE // 4 or self.is_small(len(centers)):
            return super().distances(centers, dtype)
        padded = np.resize(centers, (whole_tiles(len(centers)), self.width))
        table = np.ascontiguousarray(padded.reshape(-1, TILE, self.width).transpose(0, 2, 1))
        out = np.empty((self.height, len(centers)), dtype)
        block = max(1, min(16, 8192 // self.width)) * all_pairs.TOGETHER

        cycles, scratch = self.height * len(padded) * (2 + self.width / 16), 8 * block * self.width
        arguments = self.rows, table, block, out
        if not all_pairs.tiled_distances(
            self.threads, arguments, self.height, block, cycles, scratch
        ):
            self.refuse()
        return out

    def _find_unusable(self) -> tuple[int, int, float] | None:
        step = 1 + (1 << 20) // self.width
        for start in range(0, self.height, step):
            block = self._array[start : start + step].astype(float)
            unusable = ~(np.abs(block) <= LARGEST_VALUE)
            if unusable.any():
                row, column = divmod(int(unusable.argmax()), self.width)
                return start + row, column, float(block[row, column])
        return None
