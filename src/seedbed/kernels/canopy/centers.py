"""Nearest k-means centres, looking only at those placed in a row's canopy."""

from typing import NamedTuple

import numpy as np

from seedbed.kernels.canopy.dense import Groups
from seedbed.kernels.jit import kernel
from seedbed.kernels.rows import Points, Rows, distance
from seedbed.kernels.vectors import as_doubles, as_ints, on_stack, root

#: The most centres placed in one canopy.
PLACES = 24
_ROUNDING = 1 + 1e-9


class Homes(NamedTuple):
    """Every row in one canopy."""

    groups: Groups
    anchors: np.ndarray  # the row at each canopy's centre
    gaps: np.ndarray  # from each member to its anchor, in the order of `groups.members`


@kernel
def find_nearest(
    rows: Rows, points: Points, homes: Homes, labels: np.ndarray, begin: int, end: int
) -> int:
    """Label a run of canopies' rows, with -1 for any in doubt. Returns the distances computed.

    A centre further from the anchor than the row is, by more than the row's best so far, is no
    nearer. So the placed centres are tried from the anchor outward until that holds.
    """
    near, placed = as_doubles(on_stack(8 * (PLACES + 2))), as_ints(on_stack(4 * (PLACES + 2)))
    measured, starts = 0, homes.groups.starts
    for canopy in range(begin, end):
        for place in range(PLACES + 1):
            near[place] = np.inf
        if starts[canopy + 1] - starts[canopy] < 3:
            near[0] = -1.0  # placing the centres would cost as much as searching them
        else:
            measured += len(points.coordinates)
            for center in range(len(points.coordinates)):
                square, place = distance(rows, homes.anchors[canopy], points, center), PLACES + 1
                while place and square < near[place - 1]:
                    near[place], placed[place] = near[place - 1], placed[place - 1]
                    place -= 1
                near[place], placed[place] = square, center
            for place in range(PLACES + 1):
                near[place] = root(near[place])
        for member in range(starts[canopy], starts[canopy + 1]):
            row, gap = np.int64(homes.groups.members[member]), homes.gaps[member]
            labels[row] = -1 if near[0] < 0 else placed[0]
            reach, best, place = (near[0] + 2 * gap) * _ROUNDING, np.inf, 0
            if near[0] < 0 or near[1] > reach:
                continue
            while place < PLACES and near[place] <= reach:
                square = distance(rows, row, points, np.int64(placed[place]))
                if square < best or (square == best and placed[place] < labels[row]):
                    best, labels[row], reach = (
                        square,
                        placed[place],
                        (root(square) + gap) * _ROUNDING,
                    )
                place += 1
            measured += place
            if near[place] <= reach:
                labels[row] = -1
    return measured
