"""The working space: how the user's rows become the rows that are clustered, and back."""

from typing import Any, NamedTuple

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.engine.passes import Engine
from seedbed.engine.runners.memory import in_memory
from seedbed.kmeans.rules import Means, UnitMeans


class Space(NamedTuple):
    """Columns are only divided, never centred: k-means ignores a shift, and zeros stay zeros."""

    cosine: bool = False
    column_factors: np.ndarray | None = None

    @classmethod
    def learn(
        cls,
        rows: Any,
        weights: np.ndarray | None,
        threads: Threads,
        cosine: bool,
        standardize: bool,
    ) -> "Space":
        if not standardize:
            return cls(cosine)
        deviations = in_memory(rows, weights, threads).deviations()
        return cls(cosine, 1 / np.where(deviations > 0, deviations, 1.0))

    @property
    def rule(self) -> Means:
        return UnitMeans() if self.cosine else Means()

    def open(self, rows: Any, weights: np.ndarray | None, threads: Threads) -> Engine:
        return in_memory(rows, weights, threads, self.column_factors, unit_rows=self.cosine)

    def to_working(self, centers: np.ndarray) -> np.ndarray:
        centers = np.ascontiguousarray(centers, np.float64)
        return centers if self.column_factors is None else centers * self.column_factors

    def to_original(self, centers: np.ndarray) -> np.ndarray:
        return centers if self.column_factors is None else centers / self.column_factors

    def admit(self, centers: np.ndarray, what: str) -> np.ndarray:
        """Centres that the user gave, in the working space."""
        if self.cosine and not (nonzero := centers.any(axis=1)).all():
            raise InputError(
                f"row {nonzero.argmin()} of the {what} is zero, so it has no direction"
            )
        return self.rule.admit(self.to_working(centers))

    def as_stored(self, centers: np.ndarray) -> np.ndarray:
        """Working centres as `predict` will see them, after their trip to original units."""
        return self.to_working(self.to_original(centers))
