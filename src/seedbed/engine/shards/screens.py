"""Choosing the frame and the form of the screen for dense rows, and storing its records."""

import math
import threading
import weakref
from typing import NamedTuple, cast

import numpy as np

from seedbed.engine.shards.cpu import RowStore
from seedbed.kernels import screen as screen_kernels
from seedbed.kernels.nearest import MAX_BLOCK
from seedbed.kernels.rows import DenseRows, address_of
from seedbed.kernels.screen import BYTES, EXTRAS, FLOATS, SHORTS, Bank, Screen
from seedbed.kernels.target import HAS_VNNI, LANES, STEP, TILE
from seedbed.kernels.tiles import TERMS
from seedbed.kernels.vectors import OCTET

_BLOCK_BYTES = 512 << 10  # a block of records stays in the second-level cache
_SMALL_COPY = 32 << 20
_FRAME_ROWS = 15
_ORIGIN_ROWS = 2046


def evenly(height: int, count: int) -> np.ndarray:
    """Row numbers spread over the data, without a period that the rows could share."""
    return (np.arange(1, count + 1) * 0.6180339887498949 % 1 * height).astype(np.int64)


def pair_cycles(width: int, form: int) -> float:
    """The estimated cost of screening one row against one centre."""
    operations = {FLOATS: 1.2, SHORTS: 1.0, BYTES: 1.0 if HAS_VNNI else 2.0}[form]
    return (width / form * operations + (3 if form == FLOATS else 5)) / (2 * LANES)


def screening_cycles(width: int, form: int, pairs: float, rows: float, rechecks: float) -> float:
    """The estimated cost of reading some rows, screening some pairs, and deciding what is left."""
    return (
        pairs * pair_cycles(width, form)
        + rows * width / form / 1.5
        + rechecks * (150 + width / 1.5)
    )


class Form(NamedTuple):
    """A screen, with the arrays that its addresses point into."""

    screen: Screen
    origin: np.ndarray
    records: np.ndarray | None

    @property
    def block_height(self) -> int:
        fitting = _BLOCK_BYTES // (4 * self.screen.stride) // TILE * TILE
        return min(MAX_BLOCK, max(fitting, TILE if self.screen.stride > 4096 else 4 * TILE))

    def scratch_bytes(self, panel_rows: int, block_height: int) -> int:
        """Room for panels, and for a block of records if they are not stored."""
        staged = 0 if self.screen.records else block_height
        return 4 * (self.screen.stride + 4) * (panel_rows + staged)

    def empty_bank(self, center_of: np.ndarray, shift: int) -> Bank:
        words = np.empty((len(center_of) // STEP, self.screen.words, STEP), np.float32)
        return Bank(words, np.zeros((len(center_of), TERMS), np.float32), center_of, shift)

    def fill_bank(self, bank: Bank, centers: DenseRows, stale: np.ndarray) -> None:
        record = np.empty(self.screen.stride + OCTET, np.float32)
        screen_kernels.fill_bank(centers, self.screen, bank, stale, record)


def slots_for(order: np.ndarray) -> np.ndarray:
    """The centre in each slot, filled up to whole steps with -1."""
    center_of = np.full(-(-len(order) // STEP) * STEP, -1, np.int32)
    center_of[: len(order)] = order
    return center_of


class Screens:
    """The forms of one run of rows. They share a scale, and so can share bounds."""

    def __init__(self, store: RowStore, roaming: bool) -> None:
        # Weak, since a cycle would keep the records in memory after the fit.
        self._store: RowStore = weakref.proxy(store)
        self._stored: dict[int, Form] = {}
        self._lock = threading.Lock()
        sample = self.sample(_FRAME_ROWS)
        self._median = np.sort(sample, axis=0)[_FRAME_ROWS // 2]
        gaps = np.sort(np.abs(sample - self._median).max(axis=1))
        size = float(np.abs(self._median).max())
        typical = float(gaps[_FRAME_ROWS // 2] or gaps[-1] or size or 1.0)
        exponent = math.frexp(typical)[1]
        self._scale = 1.0 if -12 < exponent < 30 else 2.0 ** min(8 - exponent, 400)
        rows = self._rows
        plain = rows.item_size == 4 and not (rows.row_factors or rows.column_factors or roaming)
        self._is_own_record = plain and self._scale == 1 and size < 2048 * typical
        self._mean: np.ndarray | None = None

    @property
    def _rows(self) -> DenseRows:
        return cast(DenseRows, self._store.rows)

    def sample(self, count: int) -> np.ndarray:
        sample = self._store.take(evenly(self._rows.height, count))
        if not np.abs(sample).max() < 1e154:
            self._store.refuse()
        return sample

    def _rounding_origin(self) -> np.ndarray:
        """Rounding loses least about the mean. A median of three resists an outlier."""
        if self._mean is None:
            rows = self._rows
            third = max(1, min(_ORIGIN_ROWS, rows.height // 16, (1 << 20) // rows.width) // 3)
            means = self.sample(3 * third).reshape(3, third, -1).mean(axis=1)
            self._mean = np.sort(means, axis=0)[1]
        return self._mean

    def passing(self, form: int) -> Form:
        """A form that takes no memory: blocks are encoded as they are needed, if at all."""
        width, origin = self._rows.width, np.zeros(self._rows.width + OCTET)
        records = self._rows.address if self._is_own_record and form == FLOATS else 0
        if not records:
            origin[:width] = self._median if form == FLOATS else self._rounding_origin()
        words = -(-width // form)
        stride = words + EXTRAS * (form != FLOATS)
        if form != FLOATS and stride > 60:
            stride = -(-stride // 16) * 16  # whole cache lines, when that wastes little
        screen = Screen(form, words, stride, records, address_of(origin), self._scale)
        return Form(screen, origin, None)

    def at_hand(self, form: int) -> Form:
        """A form for a single pass."""
        return self._stored.get(form) or self.passing(form)

    def stored(self, form: int) -> Form:
        """A form for many passes, encoded once if memory allows."""
        with self._lock:
            if form not in self._stored:
                self._stored[form] = self._encode(self.passing(form))
            return self._stored[form]

    def _encode(self, form: Form) -> Form:
        store, rows = self._store, self._rows
        size = 4 * rows.height * form.screen.stride
        widens = rows.item_size < 4 and form.screen.form == FLOATS and size > _SMALL_COPY
        if form.screen.records or widens or size > store.spare_bytes:
            return form
        store.spare_bytes -= size
        records = store.room(size + 64, np.uint8)
        screen = form.screen._replace(records=-(-address_of(records) // 64) * 64)
        screen_kernels.encode(
            store.threads, (rows, screen), rows.height, TILE, rows.height * (10 + rows.width)
        )
        return Form(screen, form.origin, records)
