"""What every radius search shares: the kinds of distance, and the room that it writes to.

A search works through units from `begin` to `end`. If its room runs out it drops the unit in hand.
It returns the first unit not done, the hits written and the exact distances computed.
"""

from typing import NamedTuple

import numpy as np

from seedbed.kernels.jit import inlined
from seedbed.kernels.vectors import root

#: COSINE is half the squared distance: for unit rows, one minus the cosine without cancellation.
EUCLIDEAN, MANHATTAN, COSINE, JACCARD = range(4)


class Hits(NamedTuple):
    """Pairs of a query and a row. The hits of any one row come in the order of their queries."""

    queries: np.ndarray
    rows: np.ndarray
    distances: np.ndarray


@inlined
def finished(kind: int, summed: float) -> float:
    """The distance, from the sum over the columns."""
    return root(summed) if kind == EUCLIDEAN else summed * 0.5 if kind == COSINE else summed


def sum_limit(kind: int, radius: float) -> float:
    """A sum over the columns that every pair within `radius` is under."""
    summed = radius * radius if kind == EUCLIDEAN else 2 * radius if kind == COSINE else radius
    return summed * (1 + 2.0**-40) + 1e-300
