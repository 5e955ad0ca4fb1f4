"""Ways to choose starting centres."""

import numpy as np

from seedbed.kmeans.seeding.bisecting import bisecting
from seedbed.kmeans.seeding.canopy import from_canopies
from seedbed.kmeans.seeding.furthest import furthest_first
from seedbed.kmeans.seeding.parallel import parallel_plus_plus
from seedbed.kmeans.seeding.plus_plus import plus_plus
from seedbed.kmeans.seeding.random_rows import random_rows
from seedbed.kmeans.seeding.request import Request, Seeding

#: Greedy k-means++ costs about 2 + ln k passes. Past this many cycles a pass, that is too long.
_COSTLY_PASS = 4e9
_LARGE_K = 1024


def automatic(request: Request) -> np.ndarray:
    k = request.n_clusters
    costly = k > _LARGE_K and request.engine.pass_cycles(k) > _COSTLY_PASS
    return bisecting(request) if costly else plus_plus(request)


SEEDINGS: dict[str, Seeding] = {
    "auto": automatic,
    "random": random_rows,
    "furthest": furthest_first,
    "k-means++": plus_plus,
    "k-means||": parallel_plus_plus,
    "canopy": from_canopies,
    "bisecting": bisecting,
}


def choose_centers(seeding: Seeding, request: Request) -> np.ndarray:
    """Exactly `n_clusters` centres. If the distinct rows run out, the first is repeated."""
    request.report(len(request.held))
    centers = seeding(request) if len(request.held) < request.n_clusters else request.held
    request.report(request.n_clusters)
    missing = request.n_clusters - len(centers)
    return np.concatenate((centers, centers[[0] * missing])) if missing else centers
