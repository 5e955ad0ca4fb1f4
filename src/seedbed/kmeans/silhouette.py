"""The silhouette (Rousseeuw, 1987), from a sample of every cluster so that small ones count."""

import numpy as np

from seedbed.core.records import Silhouette
from seedbed.engine.passes import Engine

_SAMPLE = 2000
_LEAST_EACH = 4
_BLOCK_CELLS = 2_000_000


def silhouette(engine: Engine, labels: np.ndarray, k: int) -> Silhouette:
    """Exact up to 2,000 rows. Beyond, a fixed sample of about that many, the same in every call."""
    sizes = np.bincount(labels, minlength=k)
    each = len(labels) if len(labels) <= _SAMPLE else max(_LEAST_EACH, _SAMPLE // k)
    random, taken = np.random.default_rng(0), np.minimum(sizes, each)
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    rows = np.concatenate(
        [np.sort(random.choice(*pair, False)) for pair in zip(members, taken, strict=True)]
    )
    present = np.flatnonzero(taken)
    counts, sample, values = taken[present], engine.subset(rows), np.zeros(len(rows))
    starts, own = np.cumsum(counts) - counts, np.repeat(np.arange(len(present)), counts)
    step = max(1, _BLOCK_CELLS // max(len(rows), engine.width))
    for first in range(0, len(rows) if len(present) > 1 else 0, step):
        block = np.arange(first, min(first + step, len(rows)))
        sums = np.add.reduceat(sample.distances(sample.take(block), np.dtype(float)), starts)
        home = own[block], block - first
        inside = sums[home] / np.maximum(counts[own[block]] - 1, 1)
        sums[home] = np.inf
        outside = (sums / counts[:, None]).min(axis=0)
        larger = np.maximum(inside, outside)
        defined = (counts[own[block]] > 1) & (larger > 0)
        values[block[defined]] = (outside - inside)[defined] / larger[defined]
    by_cluster = np.full(k, np.nan)
    by_cluster[present] = np.add.reduceat(values, starts) / counts
    mean = float(np.average(by_cluster[present], weights=sizes[present]))
    return Silhouette(mean, by_cluster, rows, values)
