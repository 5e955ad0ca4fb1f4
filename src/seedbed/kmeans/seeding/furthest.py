"""Furthest first (Gonzalez, 1985): always the row furthest from the centres chosen."""

import numpy as np

from seedbed.kmeans.seeding.request import Request

_SHORTLIST = 64


def furthest_first(request: Request) -> np.ndarray:
    cover, centers = request.begin()
    mark = request.resume(cover, centers)
    while len(centers) < request.n_clusters:
        # Distances only fall, so a shortlist holds the furthest row until its best drops below
        # where the list was cut off.
        picks = cover.furthest(min(_SHORTLIST, cover.pool_limit, 2 * len(centers)))
        if not len(picks.rows):
            break
        pool, by_row = cover.survey(picks.points), np.argsort(picks.rows)
        best, square = 0, np.inf
        while square > picks.squares[-1] and len(centers) < request.n_clusters:
            pool.adopt(best)
            centers.append(picks.points[best].copy())
            request.report(len(centers))
            squares = cover.squares_of(picks.rows)
            best = int(by_row[squares[by_row].argmax()])
            square = squares[best]
        mark.reach(centers)
    return np.array(centers)
