"""What a fit reports."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class Metrics:
    """Sums of squares in the space that was clustered: standardised, if the columns were."""

    size: np.ndarray  #: rows in each cluster
    withinss: np.ndarray  #: weighted squared distances to the centre, for each cluster
    tot_withinss: float
    betweenss: float  #: totss - tot_withinss
    totss: float  #: weighted squared distances to the one centre of all rows

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Metrics) and all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name))
            for field in fields(self)
        )


class Step(NamedTuple):
    """One line of `history_`: an assignment of the rows, before the centres moved on."""

    stage: str  #: "lloyd" or "refine"
    iteration: int
    inertia: float
    moved: int  #: rows that changed cluster


class KScore(NamedTuple):
    """One line of `k_scores_`."""

    k: int
    inertia: float  #: the least found for this k
    score: float  #: the Calinski-Harabasz index; for "split", the share of the error saved


class Silhouette(NamedTuple):
    mean: float  #: over all rows, each cluster counting by its size
    by_cluster: np.ndarray
    rows: np.ndarray  #: the rows that were scored, cluster by cluster
    values: np.ndarray  #: their silhouettes
