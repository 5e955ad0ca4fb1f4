"""What the runs of one fit have in common."""

from dataclasses import dataclass, field

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.progress import Monitor
from seedbed.engine.passes import Engine, SizeLimits, Sums
from seedbed.kmeans.rules import Means

#: The cycles below which a pass is quicker than working round it.
_WORTH_SAVING = 200_000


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
    least_trial_moves: int = 1  #: the same, for the iterations that try out a change
    _totss: float | None = None

    def require_weight(self) -> None:
        if not len(self.engine.draw(np.zeros(1))):
            raise InputError("every row with weight is zero, so none has a direction for cosine")

    def totss(self, sums: Sums, centers: np.ndarray, errors: np.ndarray) -> float:
        """The error of a single cluster, given any assignment's sums, centres and errors."""
        center = np.zeros((1, self.engine.width))
        if self.engine.pass_cycles(1) > _WORTH_SAVING + 32 * centers.size:
            self.rule.place(sums.pooled(), center, np.ones(1, bool))
            if whole := _spread_by_clusters(sums, centers, errors, center[0]):
                return whole
        if self._totss is None:
            self.rule.place(sums.pooled(), center, np.ones(1, bool))
            self._totss = self.engine.spread(center[0])
        return self._totss


def _spread_by_clusters(
    sums: Sums, centers: np.ndarray, errors: np.ndarray, point: np.ndarray
) -> float:
    """`Engine.spread` without a pass, by way of the clusters' means. 0 if digits would be lost."""
    filled, means = sums.counts > 0, centers.copy()
    sums.move_to_means(means, filled)
    means, weights, within = means[filled], sums.weights[filled], float(np.add.reduce(errors))
    with np.errstate(over="ignore", invalid="ignore"):
        off_center, between, size = (
            float(np.einsum("i,i->", weights, np.einsum("ij,ij->i", gaps, gaps)))
            for gaps in (means - centers[filled], means - point, means)
        )
    whole = within - off_center + between
    return whole if within < 16 * whole and size < 1e6 * whole < np.inf else 0.0
