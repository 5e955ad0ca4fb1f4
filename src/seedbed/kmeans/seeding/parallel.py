"""k-means|| (Bahmani and others, 2012): oversample in a few rounds, then cluster the sample."""

import numpy as np

from seedbed.core.progress import Monitor
from seedbed.kmeans.lloyd import Run
from seedbed.kmeans.problem import Problem
from seedbed.kmeans.seeding.plus_plus import plus_plus
from seedbed.kmeans.seeding.request import Request

_ROUNDS = 5
_DRAWS_PER_CENTER = 2
_SAMPLE_ITERATIONS = 10


def parallel_plus_plus(request: Request) -> np.ndarray:
    engine, k, held = request.engine, request.n_clusters, request.held
    rows = engine.draw(request.random.random(1))
    cover = engine.start_cover(k)
    cover.add(np.concatenate((held, engine.take(rows))))
    mark = request.monitor.mark("rounds", request.random)
    rows, rounds = mark.saved or (rows, 0)
    if rounds:
        cover.add(engine.take(rows[1:]))
    while rounds < _ROUNDS or np.count_nonzero(cover.weights_owned()) < k:
        new_rows = np.unique(cover.draw(request.random.random(_DRAWS_PER_CENTER * k)))
        if not len(new_rows):
            break
        cover.add(engine.take(new_rows))
        rows, rounds = np.concatenate((rows, new_rows)), rounds + 1
        mark.reach(rows, rounds)
        request.report(min(rounds, _ROUNDS) * k // (_ROUNDS + 1))
    weights = cover.weights_owned()[len(held) :]
    if not weights.any():
        return held
    sample = engine.subset(rows, weights)
    centers = plus_plus(request._replace(engine=sample, monitor=Monitor()))
    run = Run(Problem(sample, n_held=len(held)), centers)
    run.iterate(_SAMPLE_ITERATIONS, 0.0)
    return run.centers
