"""What an engine can work out from its weights and a few simple passes."""

from abc import ABC, abstractmethod
from typing import NoReturn

import numpy as np

from seedbed.core.errors import InputError
from seedbed.kernels import cover
from seedbed.kernels.vectors import OCTET

NO_WEIGHTS = np.empty(0)


class Weighed(ABC):
    height: int
    width: int
    weights: np.ndarray  #: empty if every row has weight 1

    @abstractmethod
    def take(self, rows_wanted: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def spread(self, point: np.ndarray) -> float: ...

    @abstractmethod
    def moments(self, center: np.ndarray) -> tuple[float, np.ndarray]:
        """The weight of all rows, and the three lines of `column_moments`."""

    def refuse(self) -> NoReturn:
        """Say why a pass met a distance that is not finite."""
        raise InputError("squared distances overflow float64; scale the data or weights down")

    def check(self) -> None:
        self.spread(np.zeros(self.width))

    def weights_of(self, rows_wanted: np.ndarray) -> np.ndarray:
        return self.weights[rows_wanted] if len(self.weights) else np.ones(len(rows_wanted))

    def sample_size(self) -> int:
        if not len(self.weights):
            return self.height
        if not (self.weights % 1).any():  # counts of copies
            return int(min(self.weights.sum(), 2.0**62))
        shares = self.weights / self.weights.max()
        return round(shares.sum() ** 2 / np.square(shares).sum())  # Kish's effective size

    def draw_by(self, values: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
        found, ends = np.empty(len(shares), np.int64), np.empty(-(-len(values) // cover.RUN))
        whole = cover.draw_rows(values, weights, shares, ends, found)
        if not whole < np.inf:
            self.refuse()
        return found if whole else found[:0]

    def draw(self, shares: np.ndarray, without: np.ndarray | None = None) -> np.ndarray:
        if len(self.weights):
            masses = self.weights
            if without is not None:
                masses = masses.copy()
                masses[without] = 0.0
            return self.draw_by(masses, NO_WEIGHTS, shares)
        left = self.height - (0 if without is None else len(without))
        ranks = np.minimum((shares * left).astype(np.int64), left - 1) if left else np.empty(0, int)
        if without is None:
            return ranks
        return ranks + np.searchsorted(np.sort(without) - np.arange(len(without)), ranks, "right")

    def deviations(self) -> np.ndarray:
        center = np.zeros(self.width + OCTET)
        # Starting from a row makes a constant column come out as exactly zero.
        center[: self.width] = self.take(self.draw(np.zeros(1)))[0]
        for _ in range(2):
            whole, sums = self.moments(center)
            unstored = whole - sums[0]
            squares = sums[2] + unstored * center * center
            center += (sums[1] - unstored * center) / whole
        # Weights that add up to about one are shares, not counts, and leave no n - 1.
        return np.sqrt(squares[: self.width] / (whole - 1 if whole >= 2 else whole))
