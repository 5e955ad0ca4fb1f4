"""Learning from one batch of rows after another."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seedbed.kmeans.lloyd import Run
from seedbed.kmeans.problem import Problem


class Past(NamedTuple):
    """The weight and the plain mean of all the rows that each cluster has been given."""

    weights: np.ndarray
    means: np.ndarray

    @classmethod
    def of(cls, run: Run) -> Past:
        means = run.centers.copy()
        if not run.problem.rule.is_mean:
            run.sums.move_to_means(means, np.ones(len(means), bool))
        return cls(run.sums.weights, means)


def absorb(
    problem: Problem,
    centers: np.ndarray,
    past: Past,
    k: int,
    as_stored: Callable[[np.ndarray], np.ndarray],
) -> tuple[Run, Past]:
    """Assign a batch, and move each centre to the mean of all its rows, old and new.

    If earlier batches had too few distinct rows for k centres, far rows of this one start more.
    """
    known = len(centers)
    places = np.arange(k) * (np.arange(k) < known)  # copies of centre 0 attract no rows
    run = Run(problem, centers[places] if known < k else centers)
    if known < k:
        run.refill(np.arange(known, k), rows_kept=0)
    old_weights, means = (
        np.where(np.arange(k) < known, past.weights[places], 0.0),
        past.means[places],
    )
    new_weights, fed, batch_means = run.sums.weights, run.sums.counts > 0, means.copy()
    run.sums.move_to_means(batch_means, fed)
    weights = old_weights + new_weights
    batch_means -= means
    batch_means *= np.divide(new_weights, weights, out=np.zeros(k), where=fed)[:, None]
    means += batch_means
    fed[: problem.n_held] = False
    run.centers[fed] = problem.rule.admit(means[fed])
    run.centers = as_stored(run.centers)
    kept = known + np.count_nonzero(weights[known:])
    run.centers[kept:] = np.inf
    run.assign()
    run.drop_parked()
    return run, Past(weights[:kept], means[:kept])
