"""Small kernels behind local search and the choice of k."""

import numpy as np

from seedbed.kernels.jit import kernel
from seedbed.kernels.rows import DenseRows, Points, Rows, copy_row, distance, weight_of
from seedbed.kernels.vectors import offset


@kernel
def move_single_rows(
    rows: DenseRows,
    weights: np.ndarray,
    labels: np.ndarray,
    coordinates: np.ndarray,
    points: Points,
    sizes: np.ndarray,
) -> int:
    """Hartigan's moves: send each row where the error, with both means updated, falls most.

    `coordinates` holds the rows, and `sizes` each cluster's weight, infinite if it is held.
    """
    centers, moved = points.coordinates, 0
    for row in range(rows.height):
        weight, home = weights[row], labels[row]
        if sizes[home] < weight * (1 + 1e-6):
            continue
        best = distance(rows, row, points, home) / (1 - weight / sizes[home]) * (1 - 1e-12)
        for other in range(len(centers)):
            if other != home and sizes[other] > 0:
                cost = distance(rows, row, points, other) / (1 + weight / sizes[other])
                if cost < best:
                    best, labels[row] = cost, other
        target = labels[row]
        if target != home:
            sizes[home] -= weight
            sizes[target] += weight
            loss, gain = weight / sizes[home], weight / sizes[target]
            for column in range(rows.width):
                centers[home, column] -= loss * (coordinates[row, column] - centers[home, column])
                centers[target, column] += gain * (
                    coordinates[row, column] - centers[target, column]
                )
            moved += 1
    return moved


@kernel
def find_members(
    height: int, weights: np.ndarray, labels: np.ndarray, left: np.ndarray, found: np.ndarray
) -> None:
    """For each cluster, the row at which its weight so far passes its entry in `left`."""
    for row in range(height):
        label = labels[row]
        if left[label] >= 0 and weight_of(weights, row) > 0:
            left[label] -= weight_of(weights, row)
            found[label] = row


@kernel
def widen_ranges(
    rows: Rows, weights: np.ndarray, labels: np.ndarray, cells: np.ndarray, ranges: np.ndarray
) -> None:
    """Widen `ranges[least or most, cluster, column]` to hold every row. `cells` is room for one."""
    for row in range(rows.height):
        if weight_of(weights, row):
            copy_row(rows, row, offset(cells, 0))
            least, most = ranges[0, labels[row]], ranges[1, labels[row]]
            for column in range(rows.width):
                least[column] = min(least[column], cells[column])
                most[column] = max(most[column], cells[column])
                cells[column] = 0.0
