"""Screening sparse rows: float64 products against a table with one line for each column."""

from typing import Any

import numpy as np

from seedbed.kernels.cover import Lists, Reach, keep_list
from seedbed.kernels.jit import helper, kernel
from seedbed.kernels.rows import Points, SparseRows, distance
from seedbed.kernels.vectors import (
    OCTET,
    bits,
    least,
    load_octet,
    lowest_bit,
    octet,
    offset,
    peak,
    store,
    where,
)

_ROUNDING = 2.0**-51
#: Seeding ignores a row that would come closer by less than this share: unit rows that share no
#: column are all the same distance apart, to within rounding.
_NEGLIGIBLE = 2.0**-40


@kernel
def fill_table(points: Points, chosen: np.ndarray, table: np.ndarray) -> None:
    """Copy the chosen points into `table[column, point]`, whose last line is squared lengths."""
    width = points.coordinates.shape[1]
    for corner in range(0, width, 256):
        for point in chosen:
            usable = points.lengths[point, 0] < np.inf
            for column in range(corner, min(corner + 256, width)):
                table[column, point] = points.coordinates[point, column] if usable else 0.0
    for point in chosen:
        length = points.lengths[point, 0]
        table[width, point] = length if length < np.inf else np.inf


@helper
def _bound_row(rows: SparseRows, row: int, table: np.ndarray, out: Any) -> float:
    """Write lower bounds on a row's squared distances to `out`.

    Returns a number that the least squared distance cannot be over.
    """
    lanes, begin, end = table.shape[1], rows.starts[row], rows.starts[row + 1]
    share = (end - begin + 8) * _ROUNDING
    square = 0.0
    for entry in range(begin, end):
        square += rows.values[entry] * rows.values[entry]
    lowest = octet(np.inf)
    for point in range(0, lanes, OCTET):
        products = octet(0.0)
        for entry in range(begin, end):
            line = load_octet(table, rows.columns[entry] * lanes + point)
            products = products + line * rows.values[entry]
        lengths = load_octet(table, rows.width * lanes + point) + square
        bounds = lengths * (1 - share) - products * 2.0
        store(out, point, bounds)
        lowest = least(bounds, lowest)
    best = -peak(0.0 - lowest)
    # The error is at most twice the share of |x|^2 + |c|^2, and |c|^2 <= 2 |x|^2 + 2 |x - c|^2.
    return best + 8 * share * (square + abs(best)) + 1e-300


@kernel
def find_nearest_sparse(
    rows: SparseRows,
    points: Points,
    table: np.ndarray,
    labels: np.ndarray,
    two_least: np.ndarray,
    bounds: np.ndarray,
    begin: int,
    end: int,
) -> bool:
    """Label a run of rows. `bounds` is room for one line of the table. False if a row fails."""
    for row in range(begin, end):
        limit = _bound_row(rows, row, table, offset(bounds, 0))
        first = second = np.inf
        rest = octet(np.inf)
        for point in range(0, len(bounds), OCTET):
            here = load_octet(bounds, point)
            rest = least(rest, where(here > limit, here, np.inf))
            hits = 0xFF & ~bits(here > limit)
            while hits:
                center = point + lowest_bit(hits)
                hits &= hits - 1
                if center < len(points.coordinates):
                    square = distance(rows, row, points, center)
                    if square < first:
                        first, second, labels[row] = square, first, center
                    elif square < second:
                        second = square
        if not first < np.inf:
            return False
        two_least[0, row], two_least[1, row] = first, min(second, -peak(0.0 - rest))
    return True


@kernel
def survey_sparse(
    rows: SparseRows,
    table: np.ndarray,
    reach: Reach,
    lists: Lists,
    bounds: np.ndarray,
    hit_rows: np.ndarray,
    hit_squares: np.ndarray,
    counts: np.ndarray,
    begin: int,
    end: int,
) -> None:
    """Make the cover's lists. `hit_rows` and `hit_squares` have a block's room for each point."""
    for start in range(begin, end, lists.block_height):
        block = start // lists.block_height
        for candidate in range(len(counts)):
            counts[candidate] = 0
        for row in range(start, min(start + lists.block_height, end)):
            _bound_row(rows, row, table, offset(bounds, 0))
            limit = reach.squares[row] * (1 - _NEGLIGIBLE)
            for point in range(0, len(bounds) if limit else 0, OCTET):
                hits = bits(load_octet(bounds, point) < limit)
                while hits:
                    candidate = point + lowest_bit(hits)
                    hits &= hits - 1
                    hit_rows[candidate, counts[candidate]] = row - start
                    hit_squares[candidate, counts[candidate]] = max(bounds[candidate], 0.0)
                    counts[candidate] += 1
        used = 0
        for candidate in range(len(counts)):
            found = offset(hit_rows, candidate * hit_rows.shape[1])
            squares = offset(hit_squares, candidate * hit_squares.shape[1])
            used = keep_list(lists, candidate, block, used, found, squares, counts[candidate], 1.0)
