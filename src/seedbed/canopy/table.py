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
from seedbed.core.threads import LONGEST_CALL
from seedbed.engine.runners.memory import in_memory
from seedbed.engine.shards.cpu import aligned_zeros, whole_tiles
from seedbed.kernels.canopy import table as kernels
from seedbed.kernels.canopy.hits import COSINE, MANHATTAN, Hits
from seedbed.kernels.target import TILE
from seedbed.kernels.vectors import OCTET

_CELLS_AT_ONCE = 1 << 21
_LINKAGES = {"average": kernels.AVERAGE, "complete": kernels.COMPLETE, "single": kernels.SINGLE}


def table_cycles(rows: Rows, count: int, memory_limit: float) -> float:
    """The estimated cost for `count` clusters; infinite if it cannot be done."""
    if not isinstance(rows, VectorRows) or rows.blank.any():
        return np.inf
    if 8 * count**2 + 8 * rows.height * rows.store.width > memory_limit:
        return np.inf
    if count == rows.height:
        return count**2 * (8 + rows.store.width / 32)
    per_pair = 6 + rows.store.width / (1 if rows.kind == MANHATTAN else 16)
    return rows.height**2 / 2 * per_pair + 10 * count**2


def _room(count: int) -> np.ndarray:
    """The odd octet spreads a column over the whole cache."""
    return aligned_zeros(count, whole_tiles(count) + OCTET)


def _between_rows(rows: VectorRows) -> np.ndarray:
    table, store, numbers = _room(rows.height), rows.store, np.arange(rows.height, dtype=np.int32)
    tiles, cycles = np.arange(whole_tiles(rows.height) // TILE), table.size * (1 + store.width / 16)

    def run(own: np.ndarray) -> None:
        strip, point = aligned_zeros(store.width, TILE), np.empty(store.width)
        kernels.fill_table(store.rows, rows.kind, numbers, strip, point, table, own)

    threads = rows.threads.usable(cycles / 10)
    calls = max(threads, int(cycles // LONGEST_CALL))
    rows.threads.map(run, [(tiles[first::calls].copy(),) for first in range(calls)], threads)
    rows.measured += rows.height * (rows.height - 1) // 2
    return table


def _between_clusters(
    rows: VectorRows, clusters: np.ndarray, weights: np.ndarray, average: bool
) -> np.ndarray:
    order = np.argsort(clusters, kind="stable")
    roots, firsts, numbers = np.unique(clusters[order], return_index=True, return_inverse=True)
    points, weights = rows.store.take(order), weights[order]
    masses, combine = np.add.reduceat(weights, firsts), np.add if average else np.maximum
    padded, step = _room(len(roots)), max(1, _CELLS_AT_ONCE // rows.height)
    table = padded[:, : len(roots)]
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
    return padded


def merge_all(rows: Rows, clusters: np.ndarray, weights: np.ndarray, linkage: str) -> Merges:
    """Single linkage must start from single rows."""
    assert isinstance(rows, VectorRows)
    roots = np.flatnonzero(clusters == np.arange(rows.height)).astype(np.int32)
    if len(roots) == rows.height:
        table = _between_rows(rows)
    else:
        table = _between_clusters(rows, clusters, weights, linkage == "average")
    np.fill_diagonal(table, np.inf)
    out, masses = np.empty((len(roots) - 1, 3)), np.bincount(clusters, weights)[roots]
    tolls = np.where(np.arange(whole_tiles(len(roots))) < len(roots), 0.0, np.inf)
    lists = np.tile(np.arange(len(roots) + 1), (2, 1))
    kernels.merge_table(table, masses, _LINKAGES[linkage], tolls, lists, out)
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
