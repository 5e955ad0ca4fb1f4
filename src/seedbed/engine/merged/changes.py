"""What the rows that changed cluster add to the totals. Parts send this, not their own totals."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from seedbed.engine.merged.opening import plain
from seedbed.kernels.merged.sums import add_totals, tidy_totals
from seedbed.kernels.totals import TALLIES, Totals
from seedbed.kernels.vectors import OCTET


def zero_totals(n_clusters: int, width: int) -> Totals:
    padded = -(-width // OCTET) * OCTET
    return Totals(np.zeros((n_clusters, 2, padded)), np.zeros((n_clusters, TALLIES)))


@dataclass
class Changes:
    moved: int
    clusters: np.ndarray  #: in order, one for each line of `totals`
    totals: Totals
    #: Sums of two floats round some 50 bits below what is read from them, once `tidied`.
    adds_in_any_order: ClassVar[bool] = True

    @classmethod
    def none(cls, width: int) -> Self:
        return cls(0, np.empty(0, np.int64), zero_totals(0, width))

    def tidied(self) -> Changes:
        """Make each high float the rounded sum, so that the order of additions does not show."""
        self.totals = Totals(*map(plain, self.totals))
        tidy_totals(self.totals)
        return self

    def add_to(self, totals: Totals, places: np.ndarray) -> None:
        add_totals(totals, plain(places), Totals(*map(plain, self.totals)))

    def __add__(self, other: Changes) -> Changes:
        clusters = np.union1d(self.clusters, other.clusters)
        both = Changes(0, clusters, zero_totals(len(clusters), self.totals.sums.shape[2]))
        both += self
        both += other
        return both

    def __iadd__(self, other: Changes) -> Changes:
        if not np.isin(other.clusters, self.clusters).all():
            return self + other
        self.totals = Totals(*map(plain, self.totals))
        other.add_to(self.totals, np.searchsorted(self.clusters, other.clusters))
        self.moved += other.moved
        return self
