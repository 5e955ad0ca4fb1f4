"""Limits on the number of rows in each cluster."""

from dataclasses import replace
from typing import Any

import numpy as np

from seedbed.core.errors import InputError
from seedbed.engine.passes import SizeLimits
from seedbed.kmeans.lloyd import Run

#: The solver keeps a few entries for each pair of clusters.
MOST_CLUSTERS = 1024


def as_limits(min_size: Any, max_size: Any, k: int, height: int) -> SizeLimits | None:
    """The limits as one number for each cluster. Impossible ones are refused."""
    if min_size is None and max_size is None:
        return None
    if k > MOST_CLUSTERS:
        raise InputError(f"size limits work for at most {MOST_CLUSTERS} clusters, not {k}")
    least = _for_each_cluster("min_size", 0 if min_size is None else min_size, k, 0)
    most = _for_each_cluster("max_size", height if max_size is None else max_size, k, 1)
    if (needed := sum(least.tolist())) > height:
        raise InputError(f"min_size needs {needed} rows for {k} clusters, but there are {height}")
    if (least > most).any():
        raise InputError(f"min_size is above max_size for cluster {(least > most).argmax()}")
    most = np.minimum(most, height)
    if most.sum() < height:
        raise InputError(f"max_size has room for {most.sum()} rows in {k} clusters, not {height}")
    return SizeLimits(least, most)


def _for_each_cluster(name: str, value: Any, k: int, lowest: int) -> np.ndarray:
    sizes = np.asarray(value)
    if sizes.dtype.kind not in "iu" or sizes.shape not in ((), (k,)) or (sizes < lowest).any():
        raise InputError(
            f"{name} must be a whole number of at least {lowest}, or a list of {k}; got {value!r}"
        )
    return np.full(k, sizes, np.int64)


def are_alike(limits: SizeLimits) -> bool:
    return not (np.ptp(limits.least) or np.ptp(limits.most))


def impose(free: Run, limits: SizeLimits) -> Run:
    """A run within the limits, from one without. Larger clusters get the larger limits."""
    free.drop_parked()
    held, centers = free.problem.n_held, free.centers.copy()
    by_size = held + np.argsort(free.sums.counts[held:], kind="stable")
    centers[held + np.lexsort((limits.least[held:], limits.most[held:]))] = free.centers[by_size]
    return Run(replace(free.problem, limits=limits), centers)
