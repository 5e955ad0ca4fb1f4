"""Radius search over sparse rows, through an inverted index that skips common columns exactly.

The index holds each row's magnitudes at unit length, rarest column first. An entry's *tail* is
the length of the row from that entry on. By Cauchy-Schwarz, all that two rows share from some
column on adds at most the product of their tails there. So a search sums only the entries whose
tails multiply to `rest` or more, and drops the rows that `rest` could not lift high enough.
"""

from typing import Any, NamedTuple

import numpy as np

from seedbed.kernels.canopy.hits import JACCARD, MANHATTAN, Hits, finished
from seedbed.kernels.jit import helper, inlined, kernel
from seedbed.kernels.rows import SparseRows
from seedbed.kernels.vectors import prefetch, root

_LOOK_AHEAD = 8


class Entries(NamedTuple):
    """By row, with the columns' ranks as `keys`; or by rank, longest tail first, with rows."""

    starts: np.ndarray
    keys: np.ndarray
    weights: np.ndarray
    tails: np.ndarray


class Indexed(NamedTuple):
    exact: SparseRows
    entries: Entries
    lengths: np.ndarray


class Goal(NamedTuple):
    kind: int
    radius: float
    cosine: float  # that every hit has; if not positive, rows that share nothing can be hits
    rest: float
    square: float  # a squared Euclidean distance that every hit is under
    margin: float  # covers the rounding of a float32 cosine


class Scratch(NamedTuple):
    """`sums`, by row, and `spread`, by rank, hold zeros before and after a search."""

    sums: np.ndarray
    spread: np.ndarray
    touched: np.ndarray


@kernel
def fill_entries(values: np.ndarray, entries: Entries, lengths: np.ndarray) -> None:
    for row in range(len(lengths)):
        square = tail = 0.0
        for entry in range(entries.starts[row], entries.starts[row + 1]):
            square += values[entry] * values[entry]
        lengths[row] = length = root(square)
        for entry in range(entries.starts[row + 1] - 1, entries.starts[row] - 1, -1):
            # No product of two weights may underflow: a zero sum marks an untouched row.
            weight = max(abs(values[entry]) / length, 1e-15) if length > 1e-150 else 1.0
            tail += weight * weight
            entries.weights[entry], entries.tails[entry] = weight, root(tail)


@helper
def _measure(rows: SparseRows, row: int, others: SparseRows, other: int, kind: int) -> float:
    here, here_end = rows.starts[row], rows.starts[row + 1]
    there, there_end = others.starts[other], others.starts[other + 1]
    summed, union = 0.0, 0
    while here < here_end and there < there_end:
        mine, theirs = rows.columns[here], others.columns[there]
        gap = rows.values[here] * (mine <= theirs) - others.values[there] * (theirs <= mine)
        summed += abs(gap) if kind == MANHATTAN else gap * gap
        here, there, union = here + (mine <= theirs), there + (theirs <= mine), union + 1
    for entry in range(here, here_end):
        summed += abs(rows.values[entry]) if kind == MANHATTAN else rows.values[entry] ** 2
    for entry in range(there, there_end):
        summed += abs(others.values[entry]) if kind == MANHATTAN else others.values[entry] ** 2
    if kind == JACCARD:
        return summed / (union + here_end - here + there_end - there)
    return finished(kind, summed)


@kernel
def measure_pairs(
    rows: SparseRows,
    kind: int,
    left: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
    begin: int,
    end: int,
) -> None:
    for pair in range(begin, end):
        out[pair] = _measure(rows, np.int64(left[pair]), rows, np.int64(right[pair]), kind)


@inlined
def _sum_heads(postings: Entries, asked: Entries, query: int, rest: float, scratch: Scratch) -> Any:
    sums, touched, count = scratch.sums, scratch.touched, np.uint64(0)
    for entry in range(asked.starts[query], asked.starts[query + 1]):
        rank, weight = asked.keys[entry], asked.weights[entry]
        shortest = np.float32(rest / asked.tails[entry])
        for at in range(np.uint64(postings.starts[rank]), np.uint64(postings.starts[rank + 1])):
            if postings.tails[at] < shortest:
                break
            touched[count] = row = postings.keys[at]
            count += np.uint64(sums[row] == 0)
            sums[row] += weight * postings.weights[at]
    return np.int64(count)


@inlined
def _keep_alike(
    entries: Entries, count: int, goal: Goal, wanted: np.ndarray, scratch: Scratch
) -> int:
    """Keep the touched rows whose whole cosine with the spread query may be enough."""
    sums, touched, kept = scratch.sums, scratch.touched, 0
    for place in range(count):
        touched[kept] = row = touched[place]
        kept += sums[row] + goal.rest >= goal.cosine
        sums[row] = 0
    count, kept = kept, 0
    for place in range(count):
        prefetch(entries.starts, touched[min(place + 2 * _LOOK_AHEAD, count - 1)])
        later = entries.starts[touched[min(place + _LOOK_AHEAD, count - 1)]]
        prefetch(entries.keys, later)
        prefetch(entries.weights, later)
        row, cosine = touched[place], np.float32(0)
        if wanted[row]:
            for entry in range(np.uint64(entries.starts[row]), np.uint64(entries.starts[row + 1])):
                cosine += scratch.spread[entries.keys[entry]] * entries.weights[entry]
            touched[kept] = row
            kept += 1 if cosine >= goal.cosine else 0
    return kept


@inlined
def _keep_near(
    lengths: np.ndarray, length: float, goal: Goal, wanted: np.ndarray, scratch: Scratch
) -> int:
    """Keep every row that the law of cosines may put within the radius."""
    kept = 0
    for row in range(len(lengths)):
        overlap = 2 * length * lengths[row] * (scratch.sums[row] + goal.margin)
        square = (length * length + lengths[row] * lengths[row]) * (1 - 1e-9) - overlap
        scratch.sums[row], scratch.touched[kept] = 0, row
        kept += wanted[row] & (square <= goal.square)
    return kept


@kernel
def search(
    rows: Indexed,
    postings: Entries,
    queries: Indexed,
    goal: Goal,
    wanted: np.ndarray,
    scratch: Scratch,
    out: Hits,
    begin: int,
    end: int,
) -> tuple[int, int, int]:
    """A unit is one query."""
    asked, used, measured = queries.entries, 0, 0
    for query in range(begin, end):
        count = _sum_heads(postings, asked, query, goal.rest, scratch)
        if goal.cosine > 0:
            for entry in range(asked.starts[query], asked.starts[query + 1]):
                scratch.spread[asked.keys[entry]] = asked.weights[entry]
            count = _keep_alike(rows.entries, count, goal, wanted, scratch)
            for entry in range(asked.starts[query], asked.starts[query + 1]):
                scratch.spread[asked.keys[entry]] = 0
        else:
            count = _keep_near(rows.lengths, queries.lengths[query], goal, wanted, scratch)
        if used + count > len(out.rows):
            return query, used, measured
        measured += count
        for place in range(count):
            row = np.int64(scratch.touched[place])
            gap = _measure(rows.exact, row, queries.exact, query, goal.kind)
            out.queries[used], out.rows[used], out.distances[used] = query, row, gap
            used += gap < goal.radius
    return end, used, measured
