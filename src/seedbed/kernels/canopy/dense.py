"""Exact distances between dense rows: of screened pairs, of listed pairs, and of whole groups."""

from typing import Any, NamedTuple

import numpy as np

from seedbed.kernels.canopy.hits import COSINE, EUCLIDEAN, MANHATTAN, Hits, finished
from seedbed.kernels.cover import Lists
from seedbed.kernels.jit import helper, inlined, kernel
from seedbed.kernels.rows import DenseRows, Points, any_octet, copy_row, distance, expect
from seedbed.kernels.vectors import (
    OCTET,
    greatest,
    lane,
    load_first,
    load_octet,
    magnitude,
    octet,
    offset,
    peak,
    root,
    total,
    where,
)

#: Rows of a group that are turned on their side at a time.
STRIP = 64


class Groups(NamedTuple):
    """Runs of rows: group g is `members[starts[g]:starts[g + 1]]`."""

    starts: np.ndarray
    members: np.ndarray


@inlined
def _manhattan(rows: DenseRows, row: int, points: Points, point: int, enough: float) -> float:
    """Adds in the order that `distance` does, and gives up once the sum reaches `enough`."""
    width, start = rows.width, point * rows.width
    sums, whole = octet(0.0), width & -OCTET
    for column in range(0, whole, OCTET):
        gap = any_octet(rows, row, column) - load_octet(points.coordinates, start + column)
        sums = sums + magnitude(gap)
        if column & 56 == 56 and total(sums) >= enough:
            return total(sums)
    last = load_first(points.coordinates, start + whole, width - whole)
    result, rest = total(sums), magnitude(any_octet(rows, row, whole) - last)
    for index in range(width - whole):
        result += lane(rest, index)
    return result


@inlined
def _measure(
    rows: DenseRows, row: int, points: Points, point: int, kind: int, enough: float
) -> float:
    if kind == MANHATTAN:
        return _manhattan(rows, row, points, point, enough)
    return finished(kind, distance(rows, row, points, point))


@kernel
def confirm_lists(
    rows: DenseRows,
    points: Points,
    kind: int,
    radius: float,
    wanted: np.ndarray,
    lists: Lists,
    out: Hits,
    begin: int,
    end: int,
) -> tuple[int, int, int]:
    """Measure what a survey left in doubt. A unit is one block against one point."""
    used = measured = 0
    for unit in range(begin, end):
        block, point = divmod(unit, len(points.coordinates))
        start = block * lists.block_height
        first, last = lists.spans[point, block, 0], lists.spans[point, block, 1]
        count = min(lists.block_height, rows.height - start) if first < 0 else last - first
        if used + count > len(out.rows):
            return unit, used, measured
        for place in range(count):
            row = start + (place if first < 0 else lists.members[block, first + place])
            if first >= 0 and place + 2 < count:
                expect(rows, start + lists.members[block, first + place + 2])
            if wanted[row]:
                gap = _measure(rows, row, points, point, kind, radius)
                out.queries[used], out.rows[used], out.distances[used] = point, row, gap
                used += gap < radius
                measured += 1
    return end, used, measured


@kernel
def measure_pairs(
    rows: DenseRows,
    kind: int,
    left: np.ndarray,
    right: np.ndarray,
    spare: Points,
    out: np.ndarray,
    begin: int,
    end: int,
) -> None:
    for pair in range(begin, end):
        if pair + 4 < end:
            expect(rows, left[pair + 4])
            expect(rows, right[pair + 4])
        if pair == begin or left[pair] != left[pair - 1]:
            copy_row(rows, left[pair], offset(spare.coordinates, 0))
        out[pair] = _measure(rows, right[pair], spare, 0, kind, np.inf)


@helper
def turn_rows(rows: DenseRows, members: Any, count: int, point: Any, strip: np.ndarray) -> None:
    """Write rows into `strip[column, place]`. `point` is room for one of them."""
    for place in range(count):
        copy_row(rows, members[place], point)
        for column in range(rows.width):
            strip[column, place] = point[column]


@kernel
def measure_groups(
    rows: DenseRows,
    kind: int,
    weights: np.ndarray,
    left: Groups,
    right: Groups,
    strip: np.ndarray,
    point: np.ndarray,
    out: np.ndarray,
    begin: int,
    end: int,
) -> None:
    """Write the weighted sum, and the greatest, of the distances across each pair of groups.

    `strip` has a line for each column and one for weights, and starts out finite.
    """
    width = rows.width
    for pair in range(begin, end):
        few, many = left, right
        if few.starts[pair + 1] - few.starts[pair] > many.starts[pair + 1] - many.starts[pair]:
            few, many = right, left
        summed, furthest = 0.0, octet(0.0)
        for first in range(many.starts[pair], many.starts[pair + 1], STRIP):
            count = min(STRIP, many.starts[pair + 1] - first)
            turn_rows(rows, offset(many.members, first), count, offset(point, 0), strip)
            for place in range(count):
                strip[width, place] = weights[many.members[first + place]]
            for member in range(few.starts[pair], few.starts[pair + 1]):
                copy_row(rows, few.members[member], offset(point, 0))
                sums = octet(0.0)
                for place in range(0, count, OCTET):
                    gaps = octet(0.0)
                    for column in range(width):
                        gap = load_octet(strip, column * STRIP + place) - point[column]
                        gaps = gaps + (magnitude(gap) if kind == MANHATTAN else gap * gap)
                    gaps = root(gaps) if kind == EUCLIDEAN else gaps
                    gaps = gaps * 0.5 if kind == COSINE else gaps
                    shares = load_first(strip, width * STRIP + place, count - place)
                    sums = sums + gaps * shares
                    furthest = greatest(where(shares > 0.0, gaps, 0.0), furthest)
                summed += total(sums) * weights[few.members[member]]
        out[0, pair], out[1, pair] = summed, peak(furthest)
