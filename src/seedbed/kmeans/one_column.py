"""The optimal clusters of a single column.

They are runs of the sorted values. Charging a fee for each run removes k from the dynamic
programme, and the fee is then adjusted until the cheapest cut has k runs.
"""

from typing import NamedTuple

import numpy as np

from seedbed.engine.passes import Engine
from seedbed.kernels import line


class _Cut(NamedTuple):
    edges: np.ndarray  #: from 0 to the number of values
    error: float

    @property
    def runs(self) -> int:
        return len(self.edges) - 1


def optimal_centers(engine: Engine, k: int) -> np.ndarray:
    values, weights = engine.distinct_values()
    if len(values) <= k:
        return np.resize(values, (k, 1))
    sums = np.zeros((len(values) + 1, 3, 2))
    line.running_sums(values - values[len(values) // 2], weights, sums)
    starts = _search_fees(sums, k)[:-1]
    return (np.add.reduceat(values * weights, starts) / np.add.reduceat(weights, starts))[:, None]


def _search_fees(sums: np.ndarray, k: int) -> np.ndarray:
    size = len(sums)
    best, queue, cuts = np.empty(size), np.empty((size, 2), np.int32), np.empty(size, np.int32)
    whole = float(sums[-1, 2, 0] - sums[-1, 1, 0] * (sums[-1, 1, 0] / sums[-1, 0, 0]))
    few, many = _Cut(np.array([0, size - 1]), whole), _Cut(np.arange(size, dtype=np.int32), 0.0)
    fee, guesses = 2 * whole / k**3, 6  # on smooth data the error falls as 1 / k^2
    while few.runs < k:
        runs, error = line.cut_for_fee(sums, fee, best, queue, cuts)
        cut = _Cut(np.append(0, cuts[:runs][::-1]), error)
        narrowed = few.runs < runs < many.runs
        if narrowed:
            few, many = (cut, many) if runs <= k else (few, cut)
        elif not guesses:
            return _splice(few.edges, many.edges, k)
        guesses = guesses - 1 if narrowed and guesses else 0
        fee = (
            fee * (runs / k) ** 3 if guesses else (few.error - many.error) / (many.runs - few.runs)
        )
    return few.edges


def _splice(few: np.ndarray, many: np.ndarray, k: int) -> np.ndarray:
    """Two cuts that are best at one fee give any count between, joined where they nest."""
    extra = k - (len(few) - 1)
    place = int(np.argmax(many[extra + 1 : k + 1] <= few[1:]))
    return np.concatenate((many[: place + extra + 1], few[place + 1 :]))
