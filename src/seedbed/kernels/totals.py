"""Per-cluster sums that follow rows as they move, and what is derived from them.

A centre whose coordinates are infinite is *parked*: it keeps its number and attracts no row.
"""

from typing import Any, NamedTuple

import numpy as np

from seedbed.kernels.jit import as_helper, helper, inlined, kernel
from seedbed.kernels.nearest import valid_lanes
from seedbed.kernels.rows import (
    Points,
    Rows,
    accumulate,
    add_exactly,
    look_ahead,
    measure_length,
    weight_of,
)
from seedbed.kernels.sharing import (
    Crew,
    Job,
    Piece,
    atomic_add,
    leading,
    shared,
    stage,
    workers_for,
)
from seedbed.kernels.target import TILE
from seedbed.kernels.vectors import (
    OCTET,
    as_ints,
    bits,
    fused,
    load_first,
    load_octet,
    load_tile,
    lowest_bit,
    octet,
    offset,
    on_stack,
    root,
    store_first,
    total,
)

#: Columns of `Totals.tally`. COUNT leaves out rows without weight; MOVES is for the latest pass;
#: the peaks are the largest that ERROR and WEIGHT have been, since digits cancel as they fall.
COUNT, WEIGHT, WEIGHT_LOW, ERROR, MOVES, PEAK, PEAK_WEIGHT = range(7)
TALLIES = 8  # a cache line, since threads write to neighbouring clusters
_CANCELLED = 1e-7
BATCH = 1024


class Totals(NamedTuple):
    sums: np.ndarray  # [cluster, high or low part, column padded to whole octets]
    tally: np.ndarray


class Moves(NamedTuple):
    """For each batch of rows, those that changed cluster."""

    entries: np.ndarray  # [place from the batch's first row on, row or old or new cluster]
    counts: np.ndarray
    total: np.ndarray


@helper
def _clear(totals: Totals, cluster: int) -> None:
    tally, size = offset(totals.tally, cluster * TALLIES), 2 * totals.sums.shape[2]
    tally[COUNT] = tally[WEIGHT] = tally[WEIGHT_LOW] = tally[ERROR] = 0.0
    tally[PEAK] = tally[PEAK_WEIGHT] = 0.0
    for cell in range(size):
        offset(totals.sums, cluster * size)[cell] = 0.0


@inlined
def _book(
    rows: Rows, row: int, weight: float, points: Points, totals: Totals, cluster: int, later: int
) -> None:
    """Add a row to a cluster, or with a negative weight take it out."""
    tally, sums = offset(totals.tally, cluster * TALLIES), totals.sums
    highs = offset(sums, cluster * 2 * sums.shape[2])
    tally[MOVES] += 1
    tally[COUNT] += 1 if weight > 0 else -1
    if tally[COUNT] == 0:
        _clear(totals, cluster)
        return
    tally[WEIGHT], tally[WEIGHT_LOW] = add_exactly(tally[WEIGHT], tally[WEIGHT_LOW], weight)
    lows = offset(highs, sums.shape[2])
    tally[ERROR] += weight * accumulate(rows, row, weight, (highs, lows), points, cluster, later)


@inlined
def _is_in(piece: Piece, parts: int, cluster: int) -> bool:
    """Deals clusters out evenly, by the golden ratio, which is quicker than a remainder."""
    part = ((cluster * 40503) & 0xFFFF) * parts >> 16
    return (piece.begin <= part) & (part < piece.end)


@shared
def list_moves(
    weights: np.ndarray, labels: np.ndarray, booked: np.ndarray, moves: Moves, piece: Piece
) -> None:
    """List the rows with weight whose label is not the cluster they are booked in."""
    listed = 0
    for start in range(piece.begin, piece.end, BATCH):
        entries, count = offset(moves.entries, 3 * start), 0
        for first in range(start, min(start + BATCH, piece.end), TILE):
            same = bits(load_tile(labels, first) == load_tile(booked, first))
            moved = valid_lanes(piece.end - first) & ~same
            while moved:
                row, at = first + lowest_bit(moved), 3 * count
                entries[at], entries[at + 1], entries[at + 2] = row, booked[row], labels[row]
                moved, booked[row] = moved & (moved - 1), labels[row]
                count += weight_of(weights, row) > 0
        moves.counts[start // BATCH] = count
        listed += count
    atomic_add(moves.total, 0, listed)


@shared
def book_moves(
    rows: Rows,
    weights: np.ndarray,
    points: Points,
    totals: Totals,
    moves: Moves,
    parts: int,
    piece: Piece,
) -> None:
    """Take each listed row out of its old cluster, if it had one, and add it to its new one.

    Threads share out the clusters, not the rows, so every sum is made in row order.
    """
    mine, ahead, count = as_ints(on_stack(4 * 2 * (3 * BATCH + 1))), look_ahead(rows), 0
    for batch in range(len(moves.counts)):
        entries = offset(moves.entries, 3 * batch * BATCH)
        for at in range(0, 3 * moves.counts[batch], 3):
            row, old, new = entries[at], entries[at + 1], entries[at + 2]
            mine[2 * count], mine[2 * count + 1] = row, ~old
            count += (old >= 0) & _is_in(piece, parts, old)
            mine[2 * count], mine[2 * count + 1] = row, new
            count += _is_in(piece, parts, new)
        if count < BATCH and batch + 1 < len(moves.counts):
            continue  # only a long list lets rows be fetched ahead
        for move in range(count):
            later = np.int64(mine[2 * min(move + ahead, count - 1)])
            row, cluster = np.int64(mine[2 * move]), np.int64(mine[2 * move + 1])
            weight = weight_of(weights, row)
            weight = -weight if cluster < 0 else weight
            _book(rows, row, weight, points, totals, max(cluster, ~cluster), later)
        count = 0


@shared
def follow_centers(
    centers: np.ndarray, seen: Points, totals: Totals, shift: np.ndarray, piece: Piece
) -> None:
    """Copy `centers` to `seen`, note how far each moved, and carry each cluster's error along."""
    width = centers.shape[1]
    for cluster in range(piece.begin, piece.end):
        tally, start = offset(totals.tally, cluster * TALLIES), cluster * width
        highs = offset(totals.sums, cluster * 2 * totals.sums.shape[2])
        lows = offset(highs, totals.sums.shape[2])
        weight = tally[WEIGHT] + tally[WEIGHT_LOW]
        squares = pulls = octet(0.0)
        same = 0xFF
        for column in range(0, width, OCTET):
            old = load_first(seen.coordinates, start + column, width - column)
            new = load_first(centers, start + column, width - column)
            if same and bits(old == new) == 0xFF:
                continue
            same, step = 0, new - old
            pull = fused(old, -weight, load_octet(highs, column)) + load_octet(lows, column)
            squares, pulls = squares + step * step, pulls + step * pull
            store_first(seen.coordinates, start + column, new, width - column)
        square = total(squares)
        shift[cluster] = 0.0 if same else root(square) + 1e-160 if square < np.inf else np.inf
        if tally[COUNT]:
            tally[PEAK] = max(tally[PEAK], tally[ERROR])
            tally[ERROR] += weight * square - 2 * total(pulls)
        tally[MOVES] = 0.0
        if tally[PEAK] < tally[ERROR] < np.inf:
            tally[PEAK] = tally[ERROR]
        if len(seen.lengths) and not same:
            measure_length(seen.coordinates[cluster], seen.lengths[cluster])


@kernel
def move_to_means(totals: Totals, chosen: np.ndarray, centers: np.ndarray) -> float:
    """Put each chosen centre that has rows at their mean. Returns the sum of squared shifts."""
    width = centers.shape[1]
    shifts = octet(0.0)
    for cluster in range(len(centers)):
        tally, start = offset(totals.tally, cluster * TALLIES), cluster * width
        if not (chosen[cluster] and tally[COUNT]):
            continue
        highs = offset(totals.sums, cluster * 2 * totals.sums.shape[2])
        lows = offset(highs, totals.sums.shape[2])
        weight, weight_low = add_exactly(tally[WEIGHT], 0.0, tally[WEIGHT_LOW])
        boost = 1.0 if weight > 1e-200 else 2.0**600  # or the reciprocal would overflow
        weight, weight_low = weight * boost, weight_low * boost
        share = 1.0 / weight
        for column in range(0, width, OCTET):
            high, low = load_octet(highs, column) * boost, load_octet(lows, column) * boost
            # One correction by the exact remainder makes the mean of equal rows that row.
            mean = (high + low) * share
            mean = mean + ((fused(mean, -weight, high) + low) - mean * weight_low) * share
            step = mean - load_first(centers, start + column, width - column)
            shifts = shifts + step * step
            store_first(centers, start + column, mean, width - column)
    return total(shifts)


@kernel
def add_by_label(
    labels: np.ndarray, weights: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """Add each row's 1, weight and weighted value to `out[:, label]`."""
    for row in range(len(values)):
        weight = weight_of(weights, row)
        out[0, labels[row]] += 1
        out[1, labels[row]] += weight
        out[2, labels[row]] += weight * values[row] if weight else 0.0


@kernel
def audit(totals: Totals, booked: np.ndarray) -> float:
    """The total error; or NaN, if some clusters' rows must be booked again.

    That is when huge or heavy rows have left a cluster, and taken most of its digits with them.
    """
    inertia, spoilt = 0.0, False
    for cluster in range(len(totals.tally)):
        tally = totals.tally[cluster]
        weight = tally[WEIGHT] + tally[WEIGHT_LOW]
        if tally[ERROR] >= tally[PEAK] * _CANCELLED and weight >= tally[PEAK_WEIGHT] * _CANCELLED:
            inertia, tally[PEAK_WEIGHT] = inertia + tally[ERROR], max(weight, tally[PEAK_WEIGHT])
        else:
            _clear(totals, cluster)
            spoilt = True
    for row in range(len(booked) if spoilt else 0):
        if booked[row] >= 0 and not totals.tally[booked[row], COUNT]:
            booked[row] = -1
    return np.nan if spoilt else inertia


_list_moves, _book_moves = stage(list_moves.function), stage(book_moves.function)
_audit = as_helper(audit)


@leading
def keep_books(crew: Crew, job: Job, arguments: tuple[Any, ...]) -> bool:
    """Bring the totals up to date with the labels, and leave `audit`'s answer in `inertia[0]`."""
    rows, weights, labels, booked, points, totals, moves, cycles_each, inertia = arguments
    if job[0] == 0:  # sums are shared out by cluster, so the first call does all rows
        moves.total[0], listing = 0, (0, rows.height, BATCH, 2 * rows.height)
        _list_moves(crew, listing, (weights, labels, booked, moves))
        cycles = moves.total[0] * cycles_each
        parts = workers_for(crew, cycles)
        _book_moves(crew, (0, parts, 1, cycles), (rows, weights, points, totals, moves, parts))
        inertia[0] = _audit(totals, booked)
    return True
