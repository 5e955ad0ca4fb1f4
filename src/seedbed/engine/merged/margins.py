"""Proving, without reading a part, that none of its rows changes cluster."""

import numpy as np

from seedbed.engine.shards.cpu import RowStore

#: Covers the rounding of these few operations, and of exact distances.
_SAFE = 1 + 1e-9
#: The share of a pass that may be spent on distances between centres.
_AFFORDED = 0.05


def all_differ(centers: np.ndarray) -> bool:
    """Searches keep no bounds for a copy of another centre. False may be a false alarm."""
    keys = np.einsum("ij,j->i", centers, np.sqrt(np.arange(2, centers.shape[1] + 2)))
    keys = keys[centers[:, 0] < np.inf]
    return len(np.unique(keys)) == len(keys)


class Margins:
    """For each cluster: how far its rows can be from the centre, and how much nearer it must be
    than any other centre."""

    def __init__(
        self, labels: np.ndarray, near: np.ndarray, far: np.ndarray, store: RowStore, k: int
    ) -> None:
        near, far = np.sqrt(near) * _SAFE, np.sqrt(far) / _SAFE
        self._radius, self._lead = np.full(k, -np.inf), np.full(k, np.inf)
        np.maximum.at(self._radius, labels, near)
        with np.errstate(invalid="ignore"):
            np.minimum.at(self._lead, labels, far - near)
        self._most_cells = 10_000 + _AFFORDED * store.pass_cycles(k)

    def renumber(self, order: np.ndarray) -> None:
        self._radius, self._lead = self._radius[order], self._lead[order]

    def hold(self, centers: np.ndarray, drift: np.ndarray) -> bool:
        """Whether every label stands, now that each centre has moved by at most `drift`."""
        present, cells = np.flatnonzero(~(self._radius < 0)), 0
        if not np.isfinite(drift[present]).all():
            return False
        drift = np.where(centers[:, 0] < np.inf, drift * _SAFE, -np.inf)  # parked is harmless
        for own in present[~(self._lead[present] > drift[present] + drift.max())]:
            rivals = ~(self._lead[own] > drift[own] + drift)
            rivals[own] = False
            cells += 500 + np.count_nonzero(rivals) * centers.shape[1]
            if cells > self._most_cells:
                return False
            # A centre twice as far away as the furthest row can take none of them.
            gaps = np.linalg.norm(centers[rivals] - centers[own], axis=1)
            if not (gaps > 2 * _SAFE * (self._radius[own] + drift[own])).all():
                return False
        return True
