"""Starts from canopies: make a few for each cluster, then cluster their means by weight."""

import numpy as np

from seedbed.core.progress import Monitor
from seedbed.engine.runners.memory import in_memory
from seedbed.kmeans.lloyd import Run
from seedbed.kmeans.problem import Problem
from seedbed.kmeans.seeding.plus_plus import plus_plus
from seedbed.kmeans.seeding.request import Request

_CANOPIES_PER_CLUSTER, _ITERATIONS = 6, 10


def from_canopies(request: Request) -> np.ndarray:
    from seedbed.canopy.homes import most_centers, rows_of, sample_centers
    from seedbed.canopy.sweep import settle

    engine, k = request.engine, request.n_clusters
    engine.check()
    count = max(k, min(_CANOPIES_PER_CLUSTER * k, most_centers(engine)))
    rows, tight = sample_centers(engine, count, request.random)
    cover = engine.start_cover(count)
    cover.add(engine.take(rows))
    # The sample may have missed far rows, or too many distinct ones.
    while len(far := cover.furthest(k).rows):
        far = far[cover.squares_of(far) >= tight * tight]
        if len(far):
            far = far[settle(rows_of(engine, far), tight)]
            cover.add(engine.take(far))
        rows, tight = np.concatenate((rows, far)), tight / 4
        if len(rows) >= k:
            break
    canopies = Run(Problem(engine), engine.take(rows))
    canopies.move_centers(every=True)
    means = in_memory(canopies.centers, canopies.sums.weights, engine.threads)
    centers = plus_plus(request._replace(engine=means, monitor=Monitor()))
    run = Run(Problem(means, n_held=len(request.held)), centers)
    run.iterate(_ITERATIONS, 0.0)
    return run.centers
