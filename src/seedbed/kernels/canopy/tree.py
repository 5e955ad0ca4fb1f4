"""A k-d tree over rows of fewer than eight columns, which it sums in the order `distance` does."""

from typing import NamedTuple

import numpy as np

from seedbed.kernels.canopy.hits import MANHATTAN, Hits, finished
from seedbed.kernels.jit import helper, kernel
from seedbed.kernels.vectors import (
    OCTET,
    bits,
    greatest,
    lane,
    least,
    load_octet,
    lowest_bit,
    magnitude,
    octet,
    total,
)

#: Columns of `Tree.nodes`. A leaf has no CHILD; AFTER is where to go once a node is done, or 0.
BEGIN, END, CHILD, AFTER = range(4)
LEAF = 32
_SAMPLE = 16


class Tree(NamedTuple):
    columns: np.ndarray  # [column, place], with an octet to spare
    order: np.ndarray  # the row at each place
    nodes: np.ndarray
    boxes: np.ndarray  # [node, low or high, column padded to an octet]


@helper
def _split(tree: Tree, begin: int, end: int) -> int:
    """Part a run about the mean of its widest column, both judged from a few rows."""
    columns, order = tree.columns, tree.order
    widest, axis, pivot = -1.0, 0, 0.0
    for column in range(len(columns)):
        low, high, summed = np.inf, -np.inf, 0.0
        for index in range(_SAMPLE):
            value = columns[column, begin + (end - begin) * index // _SAMPLE]
            low, high, summed = least(low, value), greatest(high, value), summed + value
        if high - low > widest:
            widest, axis, pivot = high - low, column, summed / _SAMPLE
    middle = begin
    for place in range(begin, end):
        below = columns[axis, place] < pivot
        for column in range(len(columns)):
            value = columns[column, place]
            columns[column, place], columns[column, middle] = columns[column, middle], value
        order[place], order[middle] = order[middle], order[place]
        middle += below
    return middle if begin < middle < end else (begin + end) // 2


@kernel
def build(tree: Tree) -> None:
    """Reorder the rows, and fill in the nodes and boxes, which hold zeros."""
    nodes, boxes = tree.nodes, tree.boxes
    nodes[0, END], count, node = len(tree.order), 1, 0
    while node < count and count + 2 <= len(nodes):
        begin, end = np.int64(nodes[node, BEGIN]), np.int64(nodes[node, END])
        if end - begin > LEAF:
            nodes[node, CHILD], nodes[count, BEGIN], nodes[count + 1, END] = count, begin, end
            nodes[count, END] = nodes[count + 1, BEGIN] = _split(tree, begin, end)
            nodes[count, AFTER], nodes[count + 1, AFTER] = count + 1, nodes[node, AFTER]
            count += 2
        node += 1
    for node in range(count - 1, -1, -1):
        child = nodes[node, CHILD]
        for column in range(len(tree.columns)):
            low, high = np.inf, -np.inf
            if child:
                low = least(boxes[child, 0, column], boxes[child + 1, 0, column])
                high = greatest(boxes[child, 1, column], boxes[child + 1, 1, column])
            else:
                for place in range(nodes[node, BEGIN], nodes[node, END]):
                    value = tree.columns[column, place]
                    low, high = least(low, value), greatest(high, value)
            boxes[node, 0, column], boxes[node, 1, column] = low, high


@kernel
def search(
    tree: Tree,
    points: np.ndarray,
    skips: np.ndarray,
    kind: int,
    radius: float,
    limit: float,
    wanted: np.ndarray,
    out: Hits,
    begin: int,
    end: int,
) -> tuple[int, int, int]:
    """A unit is one of `points`, padded to an octet. It passes over the first `skips` places."""
    nodes, pitch = tree.nodes, tree.columns.shape[1]
    used = measured = 0
    for query in range(begin, end):
        point, node, before = load_octet(points, query * OCTET), 0, (used, measured)
        while True:
            low = load_octet(tree.boxes, 2 * node * OCTET)
            high = load_octet(tree.boxes, (2 * node + 1) * OCTET)
            gap = greatest(greatest(low - point, point - high), 0.0)
            last = nodes[node, END]
            if last > skips[query] and total(gap if kind == MANHATTAN else gap * gap) <= limit:
                if nodes[node, CHILD]:
                    node = nodes[node, CHILD]
                    continue
                first = max(nodes[node, BEGIN], skips[query])
                if used + last - first > len(out.rows):
                    return query, before[0], before[1]
                measured += last - first
                for place in range(first, last, OCTET):
                    sums = octet(0.0)
                    for column in range(len(tree.columns)):
                        gap = load_octet(tree.columns, column * pitch + place)
                        gap = gap - points[query, column]
                        sums = sums + (magnitude(gap) if kind == MANHATTAN else gap * gap)
                    near = ~bits(sums > limit) & ((1 << min(OCTET, last - place)) - 1)
                    while near:
                        index = lowest_bit(near)
                        near &= near - 1
                        row, length = tree.order[place + index], finished(kind, lane(sums, index))
                        out.queries[used], out.rows[used], out.distances[used] = query, row, length
                        used += (length < radius) & wanted[row]
            node = nodes[node, AFTER]
            if not node:
                break
    return end, used, measured
