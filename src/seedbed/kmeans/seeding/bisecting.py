"""Divisive splitting, for very large k: keep cutting in two the clusters that gain most by it.

It works on a sample of 32 rows for each centre, and costs about log k passes over that.
"""

import numpy as np

from seedbed.kmeans.seeding.request import Request

_ROWS_PER_CENTER = 32
_LEAST_SAMPLE = 20_000
#: The share of the clusters that is cut in one round.
_ROUND = 0.2
#: A cut waits unless it gains this share of the best, whose halves may gain far more than it.
_WORTHY = 1 / 16


def bisecting(request: Request) -> np.ndarray:
    engine, random, wanted = request.engine, request.random, request.n_clusters - len(request.held)
    rows, weights = _sample(request, max(_LEAST_SAMPLE, _ROWS_PER_CENTER * wanted))
    spans, middles = np.zeros((wanted, 2), np.int64), np.zeros(wanted, np.int64)
    means, gains = np.empty((wanted, engine.width)), np.zeros(wanted)
    spans[0, 1], count, new = len(rows), 1, np.array([0])
    while len(new):
        shares = random.random((len(new), 2))
        means[new], middles[new], gains[new] = engine.halve(rows, weights, spans[new], shares)
        cut = np.argsort(-gains[:count], kind="stable")[
            : min(1 + int(count * _ROUND), wanted - count)
        ]
        cut = cut[gains[cut] > _WORTHY * gains.max()]
        added = np.arange(count, count + len(cut))
        spans[added, 0], spans[added, 1] = middles[cut], spans[cut, 1]
        spans[cut, 1] = middles[cut]
        count, new = count + len(cut), np.concatenate((cut, added))
        request.report(len(request.held) + count)
    return np.concatenate((request.held, means[:count]))


def _sample(request: Request, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and weights that stand for all the others."""
    engine = request.engine
    if engine.height <= size:
        weights = engine.weights_of(np.arange(engine.height))
        return np.flatnonzero(weights), weights[weights > 0]
    return request.stand_ins(request.begin()[0], size)
