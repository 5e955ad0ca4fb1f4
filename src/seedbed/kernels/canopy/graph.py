"""Steps over edges between rows or clusters: joining sets, and finding nearest neighbours."""

import numpy as np

from seedbed.kernels.canopy.dense import Groups
from seedbed.kernels.jit import inlined, kernel


@inlined
def _find(parents: np.ndarray, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@kernel
def unite(parents: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Join the ends of each edge in turn, and replace them by the roots they had, lower first.

    A set's root is its lowest row.
    """
    for edge in range(len(left)):
        one, other = _find(parents, left[edge]), _find(parents, right[edge])
        left[edge], right[edge] = min(one, other), max(one, other)
        parents[right[edge]] = left[edge]


@kernel
def flatten(parents: np.ndarray) -> None:
    """Point every row straight at its root."""
    for row in range(len(parents)):
        parents[row] = parents[parents[row]]


@kernel
def link_cores(
    left: np.ndarray,
    right: np.ndarray,
    weights: np.ndarray,
    enough: float,
    masses: np.ndarray,
    parents: np.ndarray,
) -> int:
    """Count neighbours, and join rows known to be core. The other edges move to the front."""
    for edge in range(len(left)):
        masses[left[edge]] += weights[right[edge]]
        masses[right[edge]] += weights[left[edge]]
    kept = 0
    for edge in range(len(left)):
        if masses[left[edge]] < enough or masses[right[edge]] < enough:
            left[kept], right[kept] = left[edge], right[edge]
            kept += 1
        elif parents[left[edge]] != parents[right[edge]]:
            one, other = _find(parents, left[edge]), _find(parents, right[edge])
            parents[max(one, other)] = min(one, other)
    return kept


@inlined
def _tie_rank(edge: int) -> int:
    """Scrambled, so that a run of equal edges has many that are best at both ends."""
    mixed = (edge + 1) * 0x5851F42D4C957F2D
    return (mixed ^ (mixed >> 29)) * 0x2545F4914F6CDD1D


@kernel
def find_best(
    left: np.ndarray, right: np.ndarray, values: np.ndarray, below: float, best: np.ndarray
) -> None:
    """Write each cluster's least edge, if that is under `below`. `best` holds -1."""
    for edge in range(len(left)):
        value = values[edge]
        if value < below:
            for cluster in (left[edge], right[edge]):
                rival = np.int64(best[cluster])
                if (
                    rival < 0
                    or value < values[rival]
                    or (value == values[rival] and _tie_rank(edge) < _tie_rank(rival))
                ):
                    best[cluster] = edge


@kernel
def follow_chains(successors: np.ndarray, heads: np.ndarray, out: Groups) -> None:
    """Fill each group with the rows chained from its head."""
    for group in range(len(heads)):
        row = heads[group]
        for place in range(out.starts[group], out.starts[group + 1]):
            out.members[place], row = row, successors[row]


@kernel
def number_nodes(kept: np.ndarray, gone: np.ndarray, nodes: np.ndarray, out: np.ndarray) -> None:
    """Write the children and sizes of a linkage matrix, from the roots that each merge joined."""
    height = len(nodes)
    for merge in range(len(kept)):
        one, other = nodes[kept[merge]], nodes[gone[merge]]
        out[merge, 0], out[merge, 1], out[merge, 3] = min(one, other), max(one, other), 0
        for child in (one, other):
            out[merge, 3] += 1 if child < height else out[child - height, 3]
        nodes[kept[merge]] = height + merge
