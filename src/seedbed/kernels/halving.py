"""Cutting small sets of rows in two by 2-means."""

import numpy as np

from seedbed.kernels.jit import helper, kernel
from seedbed.kernels.rows import Points, Rows, accumulate, distance, expect, measure_length
from seedbed.kernels.vectors import offset

_ITERATIONS = 3
_WHOLE = 2


@helper
def _average(
    rows: Rows,
    members: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    points: Points,
    point: int,
) -> float:
    """Set a point to the mean of some rows, and return their weight."""
    for column in range(sums.shape[1]):
        sums[0, column] = sums[1, column] = 0.0
    highs, lows, whole = offset(sums, 0), offset(sums, sums.shape[1]), 0.0
    for place in range(len(members)):
        later = members[min(place + 2, len(members) - 1)]
        accumulate(rows, members[place], weights[place], (highs, lows), points, point, later)
        whole += weights[place]
    for column in range(rows.width):
        points.coordinates[point, column] = (sums[0, column] + sums[1, column]) / whole
    measure_length(points.coordinates[point], points.lengths[point])
    return whole


@helper
def _draw_far(
    rows: Rows, members: np.ndarray, weights: np.ndarray, points: Points, point: int, share: float
) -> int:
    """Draw a member by its weighted squared distance from a point."""
    left = 0.0
    for place in range(len(members)):
        left += share * weights[place] * distance(rows, members[place], points, point)
    for place in range(len(members)):
        left -= weights[place] * distance(rows, members[place], points, point)
        if left < 0:
            return place
    return len(members) - 1


@kernel
def halve(
    rows: Rows,
    all_members: np.ndarray,
    all_weights: np.ndarray,
    spans: np.ndarray,
    shares: np.ndarray,
    middles: np.ndarray,
    gains: np.ndarray,
    means: np.ndarray,
    points: Points,
    sums: np.ndarray,
    begin: int,
    end: int,
) -> None:
    """Reorder each span of members into two halves, and note its mean and what the cut gains.

    `points` is room for three points and `sums` for one sum. A span that cannot be cut gains 0.
    """
    for span in range(begin, end):
        first, last = spans[span, 0], spans[span, 1]
        members, weights = all_members[first:last], all_weights[first:last]
        _average(rows, members, weights, sums, points, _WHOLE)
        gains[span], source = 0.0, _WHOLE
        for column in range(rows.width):
            means[span, column] = points.coordinates[_WHOLE, column]
        for half in range(2):
            seed = _draw_far(rows, members, weights, points, source, shares[span, half])
            _average(rows, members[seed : seed + 1], weights[seed : seed + 1], sums, points, half)
            source = half
        for _ in range(_ITERATIONS):
            middle = 0
            for place in range(len(members)):
                expect(rows, members[min(place + 2, len(members) - 1)])
                row, weight = members[place], weights[place]
                if distance(rows, row, points, 0) <= distance(rows, row, points, 1):
                    members[place], weights[place] = members[middle], weights[middle]
                    members[middle], weights[middle] = row, weight
                    middle += 1
            if middle == 0 or middle == len(members):
                gains[span] = 0.0
                break
            left = _average(rows, members[:middle], weights[:middle], sums, points, 0)
            right = _average(rows, members[middle:], weights[middle:], sums, points, 1)
            apart = 0.0
            for column in range(rows.width):
                apart += (points.coordinates[0, column] - points.coordinates[1, column]) ** 2
            middles[span], gains[span] = first + middle, apart * left * right / (left + right)
