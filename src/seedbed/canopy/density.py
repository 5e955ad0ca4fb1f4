"""DBSCAN in one pass over a stream of close pairs.

A pair is held back only while one of its rows is short of being core, so memory grows with
`min_samples` and not with the number of neighbours.
"""

from collections.abc import Iterable

import numpy as np

from seedbed.kernels.canopy import graph
from seedbed.kernels.canopy.hits import Hits


def dbscan(
    close: Iterable[Hits], weights: np.ndarray, min_samples: float
) -> tuple[np.ndarray, np.ndarray]:
    """Labels, and which rows are core. Numbering and border rows are as in scikit-learn."""
    height = len(weights)
    masses, parents = weights.copy(), np.arange(height, dtype=np.int32)
    held = [np.empty((2, 0), np.int32)]
    for left, right, _ in close:
        kept = graph.link_cores(left, right, weights, min_samples, masses, parents)
        held.append(np.stack((left[:kept], right[:kept])))
    core, edges = masses >= min_samples, np.concatenate(held, axis=1)
    inner = core[edges[0]] & core[edges[1]]
    graph.unite(parents, edges[0, inner], edges[1, inner])
    graph.flatten(parents)
    numbers = np.cumsum(core & (parents == np.arange(height))) - 1
    labels = np.where(core, numbers[parents], height)
    for one, other in (edges, edges[::-1]):
        border = core[other] & ~core[one]
        np.minimum.at(labels, one[border], labels[other[border]])
    labels[labels == height] = -1
    return labels, core
