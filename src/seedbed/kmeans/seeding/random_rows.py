"""Rows drawn with equal chance, or in proportion to their weights, and none twice."""

import numpy as np

from seedbed.kmeans.seeding.request import Request


def random_rows(request: Request) -> np.ndarray:
    engine, wanted = request.engine, request.n_clusters - len(request.held)
    rows: dict[int, None] = {}
    while len(rows) < wanted:
        taken = np.array([*rows]) if rows else None
        drawn = engine.draw(request.random.random(wanted - len(rows)), without=taken)
        if not len(drawn):
            break
        rows.update(dict.fromkeys(drawn.tolist()))
    return np.concatenate((request.held, engine.take(np.array([*rows], np.int64))))
