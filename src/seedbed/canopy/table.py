"""Finishing a linkage from a full table of the clusters' distances.

In many dimensions, or between far groups, the last canopies cover nearly every pair, and listing
pairs is the slow way to go through them all.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist

from seedbed.canopy.dense import VectorRows
from seedbed.canopy.merging import Merges
from seedbed.canopy.rows import Rows
from seedbed.engine.runners.memory import in_memory
from seedbed.kernels.canopy import graph
from seedbed.kernels.canopy.hits import COSINE, MANHATTAN, Hits

_CELLS_AT_ONCE = 1 << 21


def table_cycles(rows: Rows, count: int, memory_limit: float) -> float:
    """The estimated cost for `count` clusters; infinite if it cannot be done."""
    if not isinstance(rows, VectorRows) or rows.blank.any():
        return np.inf
    if 8 * count**2 + 8 * rows.height * rows.store.width > memory_limit:
        return np.inf
    per_pair = 6 + rows.store.width / (1 if rows.kind == MANHATTAN else 16)
    return rows.height**2 / 2 * per_pair + 10 * count**2


def merge_all(rows: Rows, clusters: np.ndarray, weights: np.ndarray, average: bool) -> Merges:
    assert isinstance(rows, VectorRows)
    order = np.argsort(clusters, kind="stable")
    roots, firsts, numbers = np.unique(clusters[order], return_index=True, return_inverse=True)
    points, weights = rows.store.take(order), weights[order]
    masses, combine = np.add.reduceat(weights, firsts), np.add if average else np.maximum
    table, step = np.zeros((len(roots),) * 2), max(1, _CELLS_AT_ONCE // rows.height)
    for begin in range(0, rows.height, step):
        # A run of rows against every row from the start of its first cluster on.
        own, low = numbers[begin : begin + step], numbers[begin]
        some, later = points[begin : begin + step], points[firsts[low] :]
        if rows.kind == MANHATTAN:
            block = cdist(later, some, "cityblock")
        else:
            block = in_memory(later, None, rows.threads).distances(some, points.dtype)
            block = block * block / 2 if rows.kind == COSINE else block
        rows.measured += block.size
        if average:
            block *= weights[begin : begin + step]
        block = combine.reduceat(block, np.flatnonzero(np.diff(own, prepend=-1)), axis=1)
        if average:
            block *= weights[firsts[low] :, None]
        block = combine.reduceat(block, firsts[low:] - firsts[low])
        if average:
            block /= masses[low:, None] * masses[low : own[-1] + 1]
        target = table[low : own[-1] + 1, low:]
        combine(target, block.T, out=target)
    for begin in range(0, len(roots), 256):
        band = slice(begin, begin + 256)
        corner = np.triu(table[band, band], 1)
        table[band, :begin], table[band, band] = table[:begin, band].T, corner + corner.T
    np.fill_diagonal(table, np.inf)
    out = np.empty((len(roots) - 1, 3))
    graph.merge_table(table, masses, average, np.empty(len(roots) + 1, np.int64), out)
    kept, gone = roots[out[:, :2].T.astype(np.int64)]
    return Merges(kept, gone, out[:, 2].copy())


def has_screen(rows: Rows) -> bool:
    return isinstance(rows, VectorRows) and rows.kind != MANHATTAN and not rows.blank.any()


def nearest_between(rows: Rows, clusters: np.ndarray) -> Iterator[Hits]:
    """The least distance between each two clusters, by the engine's nearest-centre search."""
    assert isinstance(rows, VectorRows)
    order = np.argsort(clusters, kind="stable")
    roots, firsts = np.unique(clusters[order], return_index=True)
    points, step = rows.store.take(order), max(1, min(4096, _CELLS_AT_ONCE // rows.store.width))
    for number, (begin, end) in enumerate(pairwise(firsts)):
        later, squares = in_memory(points[end:], None, rows.threads), np.array(np.inf)
        for first in range(begin, end, step):
            some = points[first : min(first + step, end)]
            squares = np.minimum(squares, later.squares_to(some, later.nearest(some)))
            rows.measured += later.height
        least = np.minimum.reduceat(squares, firsts[number + 1 :] - end)
        least = least / 2 if rows.kind == COSINE else np.sqrt(least)
        yield Hits(np.full(len(least), roots[number]), roots[number + 1 :], least)
