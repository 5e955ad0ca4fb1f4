"""What the runs of one fit have in common."""

from dataclasses import dataclass, field

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.progress import Monitor
from seedbed.core.records import Metrics
from seedbed.engine.passes import Assignment, Engine, SizeLimits, Sums
from seedbed.kmeans.rules import Means


@dataclass
class Problem:
    engine: Engine
    rule: Means = field(default_factory=Means)
    max_iter: int = 300
    tol: float = 1e-4
    monitor: Monitor = field(default_factory=Monitor)
    #: How many of the first centres never move.
    n_held: int = 0
    limits: SizeLimits | None = None
    #: Lloyd's iteration ends after a pass that moves fewer rows than this.
    least_moves: int = 1
    _totss: float | None = None

    def require_weight(self) -> None:
        if not len(self.engine.draw(np.zeros(1))):
            raise InputError("every row with weight is zero, so none has a direction for cosine")

    def totss(self, sums: Sums) -> float:
        """The error of a single cluster. Any assignment's sums give its centre."""
        if self._totss is None:
            center = np.zeros((1, self.engine.width))
            self.rule.place(sums.pooled(), center, np.ones(1, bool))
            self._totss = self.engine.spread(center[0])
        return self._totss

    def least_shift(self, sums: Sums) -> float:
        """`tol` as scikit-learn means it: a share of the columns' mean variance."""
        if not self.tol:
            return 0.0
        return self.tol * self.totss(sums) / (np.add.reduce(sums.weights) * self.engine.width)

    def metrics(self, assignment: Assignment, sums: Sums) -> Metrics:
        sizes, _, errors = assignment.describe()
        within, whole = float(np.add.reduce(errors)), self.totss(sums)
        return Metrics(sizes, errors, within, whole - within, whole)
