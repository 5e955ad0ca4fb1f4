"""Choosing thresholds from a sample of the distances between rows."""

import math
from typing import NamedTuple, NoReturn

import numpy as np

from seedbed.canopy.rows import Measure
from seedbed.core.errors import InputError

#: A jump by this factor in the sorted distances is taken for the gap between clusters.
_GAP = 2.5
#: The loose ball holds this many times the rows of the tight one, and is at most so much wider.
_OVERLAP, _WIDER = 3.0, 1.5
#: For text: the loosest threshold, and the most neighbours it may give the average record.
_TEXT_LOOSE, _TEXT_NEIGHBOURS = 0.6, 50
#: Pairs are drawn among a sample of at least this many rows.
_LEAST_POOL = 8192


class Thresholds(NamedTuple):
    loose: float
    tight: float


class Spread:
    """Sorted distances of random pairs, or of all pairs if they are few. Always the same pairs."""

    def __init__(self, rows: Measure, least_share: float) -> None:
        """The sample is large enough to tell the distance at `least_share` of the pairs."""
        real, before = np.flatnonzero(~rows.blank), rows.measured
        count = int(max(20 / least_share, 500) if rows.slow else max(50 / least_share, 4000))
        random, pool = np.random.default_rng(0), max(_LEAST_POOL, 4 * math.isqrt(count))
        if len(real) > pool:  # so that rows in parts can be fetched
            real = np.sort(random.choice(real, pool, replace=False))
        if len(real) * (len(real) - 1) <= 2 * count:
            left, right = np.triu_indices(len(real), 1)
        else:
            left = np.arange(count) * len(real) // count
            right = (left + random.integers(1, len(real), count)) % len(real)
        distances = np.sort(rows.between(real[left], real[right]))
        self.distances = distances[(distances > 0) & (distances < np.inf)]
        self.measured = rows.measured - before

    def at(self, share: float) -> float:
        """A radius with about this share of the distances under it, and on none of them."""
        distances = self.distances
        if not len(distances):
            return 1.0
        value = distances[min(int(share * len(distances)), len(distances) - 1)]
        above = np.searchsorted(distances, value * (1 + 1e-9), side="right")
        return float((value + distances[above]) / 2 if above < len(distances) else 1.01 * value)

    def share(self, radius: float) -> float:
        return float(np.searchsorted(self.distances, radius) / max(1, len(self.distances)))

    def gap(self, least_share: float) -> tuple[float, float] | None:
        """The ends of the widest gap that leaves most pairs above it, if it is a clear one."""
        count = len(self.distances)
        window = self.distances[int(least_share * count) : int(0.75 * count) + 1]
        if len(window) < 2:
            return None
        place = int(np.argmax(window[1:] / window[:-1]))
        below, above = map(float, window[place : place + 2])
        return (below, above) if above > _GAP * below else None


def for_vectors(rows: Measure, loose: float | None, tight: float | None) -> Thresholds:
    """Fill in what is missing. With neither, a tight ball holds about the square root of n rows."""
    if loose is not None and tight is not None:
        return Thresholds(loose, tight)
    share = min(1 / math.sqrt(rows.height), 0.25)
    spread = Spread(rows, share / _OVERLAP)
    if loose is not None:
        narrower = spread.at(spread.share(loose) / _OVERLAP)
        return Thresholds(loose, min(loose, max(narrower, loose / _WIDER)))
    if tight is None and (gap := spread.gap(share / _OVERLAP)):
        below, above = gap
        return Thresholds(below + (above - below) / 2, below + (above - below) / 4)
    tight = spread.at(share) if tight is None else tight
    wider = spread.at(spread.share(tight) * _OVERLAP)
    return Thresholds(max(tight, min(wider, tight * _WIDER)), tight)


def text_radius(rows: Measure, loosest: float, neighbours: float) -> float:
    """`loosest`, or less if the average record would have more than that many neighbours."""
    if rows.height <= 2 * neighbours:
        return loosest
    spread = Spread(rows, neighbours / rows.height)
    return min(loosest, spread.at(neighbours / rows.height))


def for_text(rows: Measure, loose: float | None, tight: float | None) -> Thresholds:
    """Distances of trigram vectors mean much the same in all data, so only crowding moves these."""
    if loose is None and tight is not None:
        return Thresholds(max(tight, min(tight * _WIDER, (1 + tight) / 2)), tight)
    if loose is None:
        loose = text_radius(rows, _TEXT_LOOSE, max(_TEXT_NEIGHBOURS, 200_000 / rows.height))
    return Thresholds(loose, loose / _WIDER if tight is None else tight)


def refuse_crowding(rows: Measure, thresholds: Thresholds, needed: float, limit: float) -> NoReturn:
    """A row is in about as many canopies as the loose ball holds tight ones, so suggest fewer."""
    loose, tight = thresholds
    share = min(0.1, limit / 100 / rows.height**2)  # fits even if every row is a centre
    spread = Spread(rows, max(share, 1 / rows.height))
    raised = min(loose, max(tight, spread.at(spread.share(loose) / _OVERLAP)))
    lowered = min(loose, spread.at(share))
    raise InputError(
        f"loose={loose:.4g} and tight={tight:.4g} put each row in so many canopies that they need "
        f"about {needed / 1e9:.3g} GB, over the limit of {limit / 1e9:.3g} GB; try "
        f"loose={lowered:.4g} and tight={min(tight, lowered):.4g} for small canopies, or "
        f"loose={loose:.4g} and tight={raised:.4g} for few"
    )
