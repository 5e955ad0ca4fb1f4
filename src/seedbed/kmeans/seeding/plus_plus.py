"""k-means++ (Arthur and Vassilvitskii, 2007), in far fewer than k passes.

A pool of candidates is drawn by squared distance and surveyed in one pass. As centres are added
the pool goes stale, so each candidate is accepted with probability (its squared distance now) /
(its squared distance when drawn). That is rejection sampling: every accepted candidate has
exactly the law of a fresh draw.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from seedbed.engine.passes import Cover, Pool
from seedbed.kmeans.seeding.request import Request


def plus_plus(request: Request) -> np.ndarray:
    cover, centers = request.begin()
    mark = request.resume(cover, centers)
    trials = request.n_local_trials or 2 + int(math.log(request.n_clusters))
    while len(centers) < request.n_clusters and _use_one_pool(request, cover, centers, trials):
        mark.reach(centers)
    return np.array(centers)


def _pool_size(chosen: int, wanted: int, trials: int, limit: int) -> int:
    """Enough for a third to a half more centres, after which too many would be rejected."""
    steps = min(0.6 * chosen + 0.5, chosen / 3 + 4, 1.3 * (wanted - chosen))
    return max(trials, min(math.ceil(steps * max(trials, 3) / 8) * 8, limit))


def _use_one_pool(request: Request, cover: Cover, centers: list[np.ndarray], trials: int) -> bool:
    """Add as many centres as one pool yields. False if no row is left to draw."""
    size = _pool_size(len(centers), request.n_clusters, trials, cover.pool_limit)
    shares, chances = request.random.random((2, size))
    rows = cover.draw(shares)
    if not len(rows):
        return False
    points = request.engine.take(rows)
    pool, hurdles = cover.survey(points), chances * cover.squares_of(rows)
    # Where a call costs as much as a turn, a pool can offer to take the turns itself.
    most, quick = request.n_clusters - len(centers), getattr(pool, "take_turns", None)
    winners = quick and quick(rows, hurdles, trials, most)
    for winner in winners or islice(_take_turns(cover, pool, rows, hurdles, trials), most):
        centers.append(points[winner].copy())
        request.report(len(centers))
    return True


def _take_turns(
    cover: Cover, pool: Pool, rows: np.ndarray, hurdles: np.ndarray, trials: int
) -> Iterator[int]:
    """Adopt the best of the next `trials` candidates that clear their hurdles, while any do."""
    accepted = np.arange(trials)
    while len(accepted) == trials:
        pool.adopt(winner := pool.best_of(accepted))
        yield winner
        unused = accepted[-1] + 1
        passed = cover.squares_of(rows[unused:]) > hurdles[unused:]
        accepted = passed.nonzero()[0][:trials] + unused
