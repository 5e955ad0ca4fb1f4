"""The assignment step of Lloyd's iteration, made within canopies."""

from functools import partial
from typing import Any

import numpy as np

from seedbed.engine.shards.assignment import CpuAssignment
from seedbed.engine.shards.cpu import FullSearch, Search
from seedbed.engine.shards.pruning import ScreenedSearch
from seedbed.kernels.canopy import centers
from seedbed.kernels.canopy.centers import Homes
from seedbed.kernels.rows import Points

_CELLS_AT_ONCE = 1 << 22


class CanopyEngine:
    """An engine in main memory, whose assignments search within canopies if it has any."""

    def __init__(self, store: Any, homes: Homes | None) -> None:
        self.store, self.homes = store, homes
        #: The distances of each pass. Runs on several threads can append to a list.
        self.measured = [] if homes is None else [store.height]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.store, name)

    def start_assignment(self, n_clusters: int, limits: Any = None) -> CpuAssignment:
        return CpuAssignment(self, n_clusters, limits)  # type: ignore[arg-type]

    def start_search(self, points: Points, repeated: bool) -> Search:
        return _CanopySearch(self)


class _CanopySearch(FullSearch):
    """Rows that their canopy leaves in doubt get a full search, so every label is Lloyd's."""

    def __init__(self, engine: CanopyEngine) -> None:
        super().__init__(engine.store)
        self._engine, self._pays = engine, True
        self._whole: Search | None = None

    def update(self, points: Points, shift: np.ndarray, labels: np.ndarray) -> float:
        store, homes = self._engine.store, self._engine.homes
        every = store.height * len(shift)
        if homes is None or not self._pays:
            return self._update_whole(points, shift, labels)
        task = partial(centers.find_nearest, store.rows, points, homes, labels)
        cycles = (len(homes.anchors) * len(shift) + 2 * store.height) * store.distance_cycles
        measured = sum(store.threads.over_rows(task, len(homes.anchors), 1, cycles))
        doubtful = np.flatnonzero(labels[: store.height] < 0)
        step = max(1024, _CELLS_AT_ONCE // store.width)
        for first in range(0, len(doubtful), step):
            some = doubtful[first : first + step]
            labels[some] = store.subset(some).nearest(points.coordinates)
        measured += len(doubtful) * len(shift)
        # In many dimensions canopies rule little out, and the engine's own search is quicker.
        self._pays = measured < every / 2 or store.is_small(len(shift))
        self._engine.measured.append(measured)
        return measured * store.distance_cycles

    def _update_whole(self, points: Points, shift: np.ndarray, labels: np.ndarray) -> float:
        store = self._engine.store
        if self._whole is None:
            self._whole, shift = store.start_search(points, repeated=True), shift + np.inf
        search, measured = self._whole, store.height * len(shift)
        before = search.pairs_screened if isinstance(search, ScreenedSearch) else 0
        cycles = search.update(points, shift, labels)
        if isinstance(search, ScreenedSearch):
            measured = min(measured, search.pairs_screened - before)
        self._engine.measured.append(measured)
        return cycles

    def forget(self, rows: np.ndarray | slice) -> None:
        if self._whole is not None:
            self._whole.forget(rows)

    def renumber(self, order: np.ndarray) -> None:
        self._whole = None
