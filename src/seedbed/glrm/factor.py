"""The rows of X for a run of the table, in tiles of shape (rank, ROWS)."""

from collections.abc import Callable

import numpy as np

from seedbed.kernels.glrm.lines import ROWS

Zeros = Callable[..., np.ndarray]


class Factor:
    """The present, previous and best X. None is changed while it has one of those roles, so
    giving it another needs no copy.
    """

    def __init__(self, height: int, rank: int, zeros: Zeros) -> None:
        self.height, self.rank, self._zeros = height, rank, zeros
        self._shape = (-(-height // ROWS), rank, ROWS)
        self._rooms = [zeros(self._shape, np.float64)]
        self.x = self.previous = self.best = self._rooms[0]
        self.cautions = zeros(self._shape[0] * ROWS, np.float64)

    def begin(self, x: np.ndarray | None) -> None:
        """Start from these rows, or from zero."""
        self.x = self.previous = self.best = self._rooms[0]
        self.cautions[:], self.x[:] = 1.0, 0.0
        if x is not None:
            by_row, (whole, rest) = self.x.transpose(0, 2, 1), divmod(self.height, ROWS)
            by_row[:whole] = x[: whole * ROWS].reshape(whole, ROWS, self.rank)
            by_row[whole:, :rest] = x[whole * ROWS :]

    def write(self, out: np.ndarray) -> None:
        by_row, (whole, rest) = self.x.transpose(0, 2, 1), divmod(self.height, ROWS)
        out[: whole * ROWS].reshape(whole, ROWS, self.rank)[:] = by_row[:whole]
        out[whole * ROWS :] = by_row[-1, :rest]

    def _free(self) -> np.ndarray:
        for room in self._rooms:
            if room is not self.x and room is not self.previous and room is not self.best:
                return room
        self._rooms.append(self._zeros(self._shape, np.float64))
        return self._rooms[-1]

    def advance(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Room for the next X, with the present and previous ones."""
        tiles = self._free(), self.x, self.previous
        self.x, self.previous = tiles[:2]
        return tiles

    def undo(self) -> None:
        self.x = self.previous

    def keep_as_best(self) -> None:
        self.best = self.x

    def return_to_best(self) -> None:
        self.x = self.previous = self.best
        self.cautions[:] = 1.0

    def rescale(self, factors: np.ndarray) -> None:
        self.x = np.multiply(self.x, factors[:, None], out=self._free())
        self.previous = np.multiply(self.previous, factors[:, None], out=self._free())

    def powers(self, degree: int) -> np.ndarray:
        """For each component, the sum of |x|^degree."""
        whole, rest = divmod(self.height, ROWS)
        sizes = abs(self.x) ** degree
        return sizes[:whole].sum(axis=0).sum(axis=1) + sizes[-1, :, :rest].sum(axis=1)
