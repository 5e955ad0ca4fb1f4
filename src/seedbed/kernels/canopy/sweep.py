"""The sequential steps of canopy clustering, and the pairs that share a canopy."""

from typing import NamedTuple

import numpy as np

from seedbed.kernels.canopy.dense import Groups
from seedbed.kernels.canopy.hits import Hits
from seedbed.kernels.jit import kernel


class Roll(NamedTuple):
    """Per-row state: whether it is still listed, and the nearest centre of its canopies."""

    listed: np.ndarray
    labels: np.ndarray
    distances: np.ndarray


@kernel
def settle(earlier: np.ndarray, later: np.ndarray, accepted: np.ndarray) -> None:
    """Given the close pairs of a batch, sorted by `earlier`, strike off all but the centres."""
    for pair in range(len(earlier)):
        if accepted[earlier[pair]] and earlier[pair] < later[pair]:
            accepted[later[pair]] = False


@kernel
def enrol(hits: Hits, first: int, tight: float, only_listed: bool, roll: Roll) -> int:
    """Let rows join the canopies numbered from `first`. Those that do move to the front."""
    kept = 0
    for hit in range(len(hits.rows)):
        canopy, row, gap = first + hits.queries[hit], hits.rows[hit], hits.distances[hit]
        if roll.listed[row] or not only_listed:
            hits.queries[kept], hits.rows[kept] = canopy, row
            kept += 1
            roll.listed[row] &= gap >= tight
            if gap < roll.distances[row]:
                roll.labels[row], roll.distances[row] = canopy, gap
    return kept


@kernel
def place_members(
    members: np.ndarray, canopies: np.ndarray, ends: np.ndarray, out: np.ndarray
) -> None:
    """Add each canopy to its member's list in `out`, which so far stops at `ends[member]`."""
    for entry in range(len(members)):
        out[ends[members[entry]]] = canopies[entry]
        ends[members[entry]] += 1


@kernel
def list_pairs(
    by_row: Groups, by_canopy: Groups, seen: np.ndarray, out: np.ndarray, begin: int, end: int
) -> tuple[int, int]:
    """Write each row's later companions, once each, or only count them if `out` is empty.

    Stops before a row that might not fit. Returns that row and the number of pairs. `seen` holds
    no row number from `begin` on.
    """
    used = 0
    for row in range(begin, end):
        if len(out) and used + len(seen) > len(out):
            return row, used
        for entry in range(by_row.starts[row], by_row.starts[row + 1]):
            canopy = by_row.members[entry]
            for place in range(by_canopy.starts[canopy + 1] - 1, -1, -1):
                other = by_canopy.members[place]
                if other == row:
                    break
                if len(out):
                    out[used, 0], out[used, 1] = row, other
                used += seen[other] != row
                seen[other] = row
    return end, used
