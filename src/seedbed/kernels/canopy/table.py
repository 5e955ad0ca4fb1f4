"""A full table of distances, and merging its clusters. Its lines are padded to whole tiles."""

import numpy as np

from seedbed.kernels.canopy.dense import turn_rows
from seedbed.kernels.canopy.hits import COSINE, EUCLIDEAN, MANHATTAN
from seedbed.kernels.jit import inlined, kernel
from seedbed.kernels.rows import DenseRows, copy_row
from seedbed.kernels.target import TILE
from seedbed.kernels.vectors import (
    bits,
    double_tile,
    greatest,
    least,
    load_tile,
    lowest_bit,
    magnitude,
    multiply_add,
    offset,
    peak,
    root,
    store,
)

AVERAGE, COMPLETE, SINGLE = range(3)


@kernel
def fill_table(
    rows: DenseRows,
    kind: int,
    numbers: np.ndarray,
    strip: np.ndarray,
    point: np.ndarray,
    table: np.ndarray,
    tiles: np.ndarray,
) -> None:
    """Measure these tiles of rows against the rows up to their end, and mirror the distances.

    `numbers` counts the rows, and `strip[column, TILE]` starts out finite.
    """
    stride, own = table.shape[1], offset(point, 0)
    for tile in tiles:
        first = tile * TILE
        count = min(TILE, rows.height - first)
        turn_rows(rows, offset(numbers, first), count, own, strip)
        for row in range(first + count):
            copy_row(rows, row, own)
            sums = double_tile(0.0)
            if kind == MANHATTAN:
                for column in range(rows.width):
                    sums = sums + magnitude(load_tile(strip, column * TILE) - own[column])
            else:
                for column in range(rows.width):
                    gaps = load_tile(strip, column * TILE) - own[column]
                    sums = multiply_add(gaps, gaps, sums)
            sums = root(sums) if kind == EUCLIDEAN else sums * 0.5 if kind == COSINE else sums
            store(table, row * stride + first, sums)
            for place in range(count if row < first else 0):
                table[first + place, row] = table[row, first + place]


@inlined
def _nearest(table: np.ndarray, here: int, tolls: np.ndarray, rival: int) -> int:
    """The cluster nearest to `here`. `rival` wins a tie."""
    line, lowest = offset(table, here * table.shape[1]), double_tile(np.inf)
    for at in range(0, len(tolls), TILE):
        lowest = least(load_tile(line, at) + load_tile(tolls, at), lowest)
    best = -peak(0.0 - lowest)
    if line[rival] > best:
        for at in range(0, len(tolls), TILE):
            found = bits(load_tile(line, at) + load_tile(tolls, at) == best)
            if found:
                return at + lowest_bit(found)
    return rival


@kernel
def merge_table(
    table: np.ndarray,
    masses: np.ndarray,
    linkage: int,
    tolls: np.ndarray,
    lists: np.ndarray,
    out: np.ndarray,
) -> None:
    """Merge all clusters by the nearest-neighbour chain. `table` has an infinite diagonal.

    `tolls` is zero for each cluster and infinite in the padding. `lists` has room for the chain,
    and then counts the clusters. Each line of `out` gets two clusters and their distance.
    """
    chain, alive, length, stride = lists[0], lists[1], 0, table.shape[1]
    for merge in range(len(out)):
        if not length:
            chain[0], length = alive[0], 1
        while True:
            here = chain[length - 1]
            nearest = _nearest(table, here, tolls, chain[max(length - 2, 0)])
            if length > 1 and nearest == chain[length - 2]:
                break
            chain[length], length = nearest, length + 1
        kept, gone, length = min(here, nearest), max(here, nearest), length - 2
        out[merge, 0], out[merge, 1], out[merge, 2] = kept, gone, table[kept, gone]
        share = masses[gone] / (masses[kept] + masses[gone])
        masses[kept], tolls[gone] = masses[kept] + masses[gone], np.inf
        for at in range(0, len(tolls), TILE):
            mine, theirs = (
                load_tile(table, kept * stride + at),
                load_tile(table, gone * stride + at),
            )
            value = least(mine, theirs)
            if linkage == AVERAGE:
                value = greatest(mine + (theirs - mine) * share, value)
            elif linkage == COMPLETE:
                value = greatest(mine, theirs)
            store(table, kept * stride + at, value)
        table[kept, kept], count = np.inf, 0
        for place in range(len(masses) - merge):
            other = alive[count] = alive[place]
            table[other, kept] = table[kept, other]
            count += other != gone
