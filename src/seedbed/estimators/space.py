"""The working space: how the user's rows become the rows that are clustered, and back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.engine.gathering import is_runner
from seedbed.engine.merged.engine import MergedEngine
from seedbed.engine.passes import Engine
from seedbed.engine.runners.memory import in_memory
from seedbed.estimators.inputs import as_centers, as_column_weights
from seedbed.estimators.parted import shape_of
from seedbed.kmeans.rules import Means, UnitMeans
from seedbed.tables.kinds import is_table

if TYPE_CHECKING:
    from seedbed.estimators.table_space import TableSpace


@dataclass(frozen=True)
class Prepared:
    """A table with its matrix. `KMeans` takes one in place of the table, and encodes nothing."""

    space: TableSpace
    table: Any
    rows: Any
    gaps: Mapping[int, np.ndarray] = field(default_factory=dict)  #: rows, by place of column
    unseen: Mapping[Any, int] = field(default_factory=dict)  #: cells, by name of column


def is_tabular(X: Any) -> bool:
    return type(X) is not np.ndarray and (
        isinstance(X, Prepared) or is_table(X.sample if is_runner(X) else X)
    )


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
        column_weights: Any = None,
    ) -> Space:
        factors = None
        if column_weights is not None:
            factors = np.sqrt(as_column_weights(column_weights, shape_of(rows)[1]))
            if not factors.all():
                raise InputError("an array's column_weights must be positive; drop the column")
        if standardize:
            deviations = cls().open(rows, weights, threads).deviations()
            factors = (1 if factors is None else factors) / np.where(deviations > 0, deviations, 1)
        return cls(cosine, factors)

    @property
    def rule(self) -> Means:
        return UnitMeans() if self.cosine else Means()

    def open(self, rows: Any, weights: np.ndarray | None, threads: Threads) -> Engine:
        if is_runner(rows):
            return MergedEngine(rows, weights, self.column_factors, unit_rows=self.cosine)
        return in_memory(rows, weights, threads, self.column_factors, unit_rows=self.cosine)

    def to_working(self, centers: np.ndarray) -> np.ndarray:
        centers = np.ascontiguousarray(centers, np.float64)
        return centers if self.column_factors is None else centers * self.column_factors

    def to_original(self, centers: np.ndarray) -> np.ndarray:
        return centers if self.column_factors is None else centers / self.column_factors

    def admit(self, points: Any, what: str, width: int, from_rows: bool = False) -> np.ndarray:
        """Centres that the user gave, in the working space."""
        centers = as_centers(points, what, width)
        if self.cosine and not (nonzero := centers.any(axis=1)).all():
            raise InputError(
                f"row {nonzero.argmin()} of the {what} is zero, so it has no direction"
            )
        return self.rule.admit(self.to_working(centers))

    def as_stored(self, centers: np.ndarray) -> np.ndarray:
        """Working centres as `predict` will see them, after their trip to original units."""
        return self.to_working(self.to_original(centers))
