"""Screening sparse rows: float64 products against a table with one line for each column."""

from typing import Any

import numpy as np

from seedbed.kernels.cover import Lists, Reach, keep_list
from seedbed.kernels.jit import inlined
from seedbed.kernels.rows import Points, SparseRows, distance
from seedbed.kernels.sharing import Piece, atomic_add, shared
from seedbed.kernels.vectors import (
    OCTET,
    as_doubles,
    as_ints,
    as_longs,
    bits,
    count_bits,
    least,
    load_first,
    load_octet,
    lowest_bit,
    multiply_add,
    octet,
    offset,
    peak,
    prefetch,
    root,
    store,
    where,
)

_ROUNDING = 2.0**-50
_LOOK_AHEAD = 8
_COLUMNS_AT_ONCE = 512
#: Seeding ignores a row that would come closer by less than this share: unit rows that share no
#: column are all the same distance apart, to within rounding.
_NEGLIGIBLE = 2.0**-40


@shared
def fill_table(
    points: Points, chosen: np.ndarray, table: np.ndarray, filled: np.ndarray, piece: Piece
) -> None:
    """Copy some columns of the chosen points into `table[column, point]`.

    Centres are mostly zeros, so `filled[point, octet]` has a bit for each cell that is not.
    """
    for corner in range(piece.begin, piece.end, _COLUMNS_AT_ONCE):
        for point in chosen:
            usable, coordinates = points.lengths[point, 0] < np.inf, points.coordinates[point]
            for first in range(corner, min(corner + _COLUMNS_AT_ONCE, piece.end), OCTET):
                zeros = (
                    bits(load_first(coordinates, first, piece.end - first) == 0.0)
                    if usable
                    else 0xFF
                )
                changed = filled[point, first // OCTET] | (0xFF & ~zeros)
                filled[point, first // OCTET] = ~zeros
                while changed:
                    column = first + lowest_bit(changed)
                    changed &= changed - 1
                    table[column, point] = coordinates[column] if usable else 0.0


@inlined
def _bound_row(rows: SparseRows, row: int, table: np.ndarray, out: Any) -> float:
    """Write lower bounds on a row's squared distances to `out`.

    Returns a number that the least squared distance cannot be over.
    """
    lanes, begin, end = table.shape[1], rows.starts[row], rows.starts[row + 1]
    share = (end - begin + 8) * _ROUNDING
    square = 0.0
    for entry in range(begin, end):
        square += rows.values[entry] * rows.values[entry]
    for point in range(0, lanes, OCTET):
        store(out, point, (load_octet(table, rows.width * lanes + point) + square) * (1 - share))
    for entry in range(begin, end):
        line, factor = offset(table, rows.columns[entry] * lanes), -2 * rows.values[entry]
        later = offset(table, rows.columns[min(entry + _LOOK_AHEAD, len(rows.values) - 1)] * lanes)
        for point in range(0, lanes, OCTET):
            prefetch(later, point)
            store(out, point, multiply_add(load_octet(line, point), factor, load_octet(out, point)))
    lowest = octet(np.inf)
    for point in range(0, lanes, OCTET):
        lowest = least(load_octet(out, point), lowest)
    best = -peak(0.0 - lowest)
    # The error is at most twice the share of |x|^2 + |c|^2, and |c|^2 <= 2 |x|^2 + 2 |x - c|^2.
    return best + 8 * share * (square + abs(best)) + 1e-300


@shared
def find_nearest_sparse(
    rows: SparseRows,
    points: Points,
    table: np.ndarray,
    shift: np.ndarray,
    labels: np.ndarray,
    reach: np.ndarray,
    counts: np.ndarray,
    piece: Piece,
) -> bool:
    """Label rows, and add those that had to be screened to `counts`. False if one is not finite.

    `reach` holds for each row a bound above the distance to its centre and one below that to any
    other. The scratch holds one line of the table.
    """
    bounds, most, screened = as_doubles(piece.scratch), 0.0, 0
    for center in range(len(shift)):
        most = max(most, shift[center])
    for row in range(piece.begin, piece.end):
        reach[0, row] = (reach[0, row] + shift[labels[row]]) * (1 + _NEGLIGIBLE)
        reach[1, row] = (reach[1, row] - most) * (1 - _NEGLIGIBLE)
        if reach[1, row] > reach[0, row]:
            continue
        screened += 1
        limit = _bound_row(rows, row, table, bounds)
        rest, count, label = octet(np.inf), 0, 0
        for point in range(0, table.shape[1], OCTET):
            here = load_octet(bounds, point)
            rest = least(rest, where(here > limit, here, np.inf))
            hits = 0xFF & ~bits(here > limit)
            count, label = (
                count + count_bits(hits),
                label + (point + lowest_bit(hits | 256)) * (hits != 0),
            )
        first, second = limit, -peak(0.0 - rest)
        if count != 1 or not limit < np.inf:
            first = np.inf
            for center in range(len(shift)):
                if not bounds[center] > limit:
                    square = distance(rows, row, points, center)
                    second = min(second, max(first, square))
                    if square < first:
                        first, label = square, center
            if not first < np.inf:
                return False
        labels[row], reach[0, row], reach[1, row] = label, root(first), root(max(second, 0.0))
    atomic_add(counts, 0, screened)
    return True


@shared
def survey_sparse(
    rows: SparseRows, table: np.ndarray, reach: Reach, lists: Lists, piece: Piece
) -> None:
    """Make the cover's lists. The scratch holds 12 bytes for each point and row of a block."""
    lanes, room = table.shape[1], lists.block_height + OCTET
    bounds = as_doubles(piece.scratch)
    counts, hit_squares = as_longs(offset(bounds, lanes)), offset(bounds, 2 * lanes)
    hit_rows = as_ints(offset(hit_squares, lanes * room))
    for start in range(piece.begin, piece.end, lists.block_height):
        for candidate in range(lanes):
            counts[candidate] = 0
        for row in range(start, min(start + lists.block_height, piece.end)):
            _bound_row(rows, row, table, bounds)
            limit = reach.squares[row] * (1 - _NEGLIGIBLE)
            for point in range(0, lanes if limit else 0, OCTET):
                hits = bits(load_octet(bounds, point) < limit)
                while hits:
                    candidate = point + lowest_bit(hits)
                    hits, at = hits & (hits - 1), candidate * room + counts[candidate]
                    hit_rows[at], hit_squares[at] = row - start, max(bounds[candidate], 0.0)
                    counts[candidate] += 1
        block, used = start // lists.block_height, 0
        for candidate in range(len(lists.spans)):
            found, squares = (
                offset(hit_rows, candidate * room),
                offset(hit_squares, candidate * room),
            )
            used = keep_list(lists, candidate, block, used, found, squares, counts[candidate], 1.0)
