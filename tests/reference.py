"""K-means in plain float64 NumPy, to test against."""

import numpy as np
from scipy import sparse


def dense(rows):
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, float)


def squares(rows, centers):
    rows = dense(rows)
    return np.stack([((rows - center) ** 2).sum(axis=1) for center in dense(centers)], axis=1)


def nearest(rows, centers):
    return squares(rows, centers).argmin(axis=1)


def sse(rows, centers, weights=1.0):
    return (squares(rows, centers).min(axis=1) * weights).sum()


def lloyd(rows, centers, iterations, weights=None):
    rows, centers = dense(rows), np.array(centers, float)
    weights = np.ones(len(rows)) if weights is None else np.asarray(weights, float)
    for _ in range(iterations):
        labels = nearest(rows, centers)
        for cluster in range(len(centers)):
            members = labels == cluster
            centers[cluster] = np.average(rows[members], axis=0, weights=weights[members])
    return centers, nearest(rows, centers)


def column(*values, dtype=float):
    return np.array(values, dtype)[:, None]


def blobs(height, width, count, seed=0, spread=5.0):
    random = np.random.default_rng(seed)
    centers = spread * random.standard_normal((count, width))
    return centers[random.integers(count, size=height)] + random.standard_normal((height, width))


#: Two pairs of rows, whose error at k = 2 is 4.
PAIRS = np.array([[0.0, 0], [0, 2], [10, 0], [10, 2]])
