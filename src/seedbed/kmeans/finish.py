"""From a run that has stopped to the model's final centres and labels."""

from collections.abc import Callable

import numpy as np

from seedbed.kmeans.lloyd import Run

_SIGN = np.int64(-(1 << 63))


def canonical_order(centers: np.ndarray) -> np.ndarray:
    """The centres sorted by their first column, then their second, and so on."""
    order = np.argsort(centers[:, 0], kind="stable")
    leading = centers[order, 0]
    if (leading[1:] > leading[:-1]).all():
        return order
    width = 8
    while True:  # the first few columns usually decide
        # As bytes that sort like the numbers: a key for each column would be slow on wide rows.
        bits = (centers[:, :width] + 0.0).view(np.int64)
        keys = (bits ^ ((bits >> 63) | _SIGN)).astype(">i8").view(f"S{bits[0].nbytes}")[:, 0]
        order = np.argsort(keys, kind="stable")
        if width >= centers.shape[1] or (keys[order[1:]] != keys[order[:-1]]).all():
            return order
        width *= 4


def finish(run: Run, canonical: bool, as_stored: Callable[[np.ndarray], np.ndarray]) -> Run:
    """Leave no cluster empty, and every label the one that `predict` will give.

    Renumbering can hand a tied row to another cluster, and `as_stored` can round the centres,
    so both are followed by an assignment, and that by more iterations if it undid convergence.
    """
    problem, held = run.problem, run.problem.n_held
    run.drop_parked()
    for _ in range(len(run.centers) + 8):
        if canonical:
            run.renumber(
                np.concatenate((np.arange(held), held + canonical_order(run.centers[held:])))
            )
        run.centers = as_stored(run.centers)
        run.assign()
        empty = run.empty_clusters()
        if len(empty) and run.refill(empty):
            run.move_centers()
            run.assign()
        elif run.sums.moved and run.stop_reason == "converged" and run.n_iter < problem.max_iter:
            run.iterate(problem.max_iter - run.n_iter, 0.0)
        else:
            break
    else:
        return _without_empty(run, as_stored)
    return run if run.sums.counts[held:].all() else _without_empty(run, as_stored)


def _without_empty(run: Run, as_stored: Callable[[np.ndarray], np.ndarray]) -> Run:
    """Drop the centres that have no rows, and move nothing else."""
    if run.problem.limits is not None:
        return run  # each limit belongs to a cluster number
    kept = run.sums.counts > 0
    kept[: run.problem.n_held] = True
    smaller = Run(run.problem, as_stored(run.centers[kept]))
    smaller.history, smaller.n_iter, smaller.stop_reason = run.history, run.n_iter, run.stop_reason
    return smaller
