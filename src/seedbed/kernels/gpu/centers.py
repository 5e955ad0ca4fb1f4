"""Moving centres that stay on the card, with the arithmetic of `kernels/totals.py`."""

import triton
import triton.language as tl

from seedbed.kernels.gpu.counters import SIZE
from seedbed.kernels.gpu.exact import INF
from seedbed.kernels.gpu.screen import encode_rows
from seedbed.kernels.gpu.sums import (
    COUNT,
    ERROR,
    MOVES,
    PEAK,
    TALLIES,
    WEIGHT,
    WEIGHT_LOW,
    add_exactly,
)

#: The centres that one program ranks, and how many others it compares them with at a time.
RANKED, _RIVALS = tl.constexpr(16), tl.constexpr(512)


@triton.jit
def _write_mean(highs, lows, tally, out, width, STEP: tl.constexpr):
    weight, weight_low = add_exactly(tl.load(tally + WEIGHT), 0.0, tl.load(tally + WEIGHT_LOW))
    boost = tl.where(weight > 1e-200, 1.0, tl.full((), 2.0**600, tl.float64))
    weight, weight_low = weight * boost, weight_low * boost
    share, minus = 1.0 / weight, tl.zeros((STEP,), tl.float64) - weight
    for first in range(0, width, STEP):
        columns = first + tl.arange(0, STEP)
        inside = columns < width
        high = tl.load(highs + columns, inside, 0.0) * boost
        low = tl.load(lows + columns, inside, 0.0) * boost
        mean = (high + low) * share
        mean += ((tl.fma(mean, minus, high) + low) - mean * weight_low) * share
        tl.store(out + columns, mean, inside)


@triton.jit
def _scale_to_unit_length(point, width, STEP: tl.constexpr):
    """A point at the origin gets the first axis."""
    largest, squares = tl.zeros((STEP,), tl.float64), tl.zeros((STEP,), tl.float64)
    for first in range(0, width, STEP):
        columns = first + tl.arange(0, STEP)
        largest = tl.maximum(largest, tl.abs(tl.load(point + columns, columns < width, 0.0)))
    top = tl.max(largest)
    for first in range(0, width, STEP):
        columns = first + tl.arange(0, STEP)
        shrunk = tl.load(point + columns, columns < width, 0.0) / top
        squares += shrunk * shrunk
    length = tl.sqrt(tl.sum(squares))
    for first in range(0, width, STEP):
        columns = first + tl.arange(0, STEP)
        unit = tl.load(point + columns, columns < width, 0.0) / top / length
        tl.debug_barrier()
        tl.store(point + columns, tl.where(top > 0, unit, columns == 0), columns < width)


@triton.jit
def _follow(new, old, highs, lows, tally, width, STEP: tl.constexpr):
    """Overwrite `old` with `new`, and carry the cluster's error along. Returns the squared step."""
    fields = tl.arange(0, TALLIES)
    figures, count = tl.load(tally + fields), tl.load(tally + COUNT)
    error, peak = tl.load(tally + ERROR), tl.load(tally + PEAK)
    weight = tl.load(tally + WEIGHT) + tl.load(tally + WEIGHT_LOW)
    squares, pulls = tl.zeros((STEP,), tl.float64), tl.zeros((STEP,), tl.float64)
    minus = tl.zeros((STEP,), tl.float64) - weight
    for first in range(0, width, STEP):
        columns = first + tl.arange(0, STEP)
        inside = columns < width
        before, after = tl.load(old + columns, inside, 0.0), tl.load(new + columns, inside, 0.0)
        step = tl.where(before == after, 0.0, after - before)
        pull = tl.fma(before, minus, tl.load(highs + columns, inside, 0.0))
        squares += step * step
        pulls += step * (pull + tl.load(lows + columns, inside, 0.0))
        tl.debug_barrier()
        tl.store(old + columns, after, inside)
    square = tl.sum(squares)
    carried = tl.where(count > 0, error + (weight * square - 2 * tl.sum(pulls)), error)
    peak = tl.where(peak < error, error, peak)
    peak = tl.where((peak < carried) & (carried < INF), carried, peak)
    figures = tl.where(fields == ERROR, carried, tl.where(fields == PEAK, peak, figures))
    tl.store(tally + fields, tl.where(fields == MOVES, 0.0, figures))
    return square


@triton.jit(do_not_specialize=["n_given"])
def move(
    proposed, points, width, n_given, sums, padded_width, tally, squares, shifts, counters,
    ones, frame, records, lengths, errors,
    UNIT: tl.constexpr, DEPTH: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """Move the first `n_given` points to where they are proposed, and the rest to their means.

    `squares` gets the squared steps, and `shifts` a bound above each in the frame's units.
    It clears the `counters` for the pass that follows.
    """
    cluster = tl.program_id(0)
    start, highs = cluster.to(tl.int64) * width, sums + cluster.to(tl.int64) * 2 * padded_width
    lows, tally = highs + padded_width, tally + cluster.to(tl.int64) * TALLIES
    if (cluster >= n_given) & (tl.load(tally + COUNT) > 0):
        _write_mean(highs, lows, tally, proposed + start, width, STEP)
        if UNIT:
            tl.debug_barrier()
            _scale_to_unit_length(proposed + start, width, STEP)
    tl.debug_barrier()
    square = _follow(proposed + start, points + start, highs, lows, tally, width, STEP)
    shift = (tl.sqrt(square) * tl.load(frame + width) * (1 + 2.0**-20)).to(tl.float32)
    shift = tl.where(shift < INF, shift, INF)  # a NaN could not be ranked
    tl.store(squares + cluster, square)
    tl.store(shifts + cluster, tl.where(tl.load(proposed + start) < INF, shift, 0.0))
    if cluster == 0:
        tl.store(counters + tl.arange(0, SIZE), 0)
    places, height = cluster + tl.arange(0, 1), cluster + 1
    encode_rows(
        proposed, ones, ones, 0, width, frame, records, lengths, errors, places, height, DEPTH, STEP
    )


@triton.jit(do_not_specialize=["n_centers", "usual"])
def choose_movers(shifts, n_centers, usual, movers, n_movers, drift, TILE: tl.constexpr):
    """Rank the centres by their shifts. The first `usual` are movers, unless at most a third moved.

    Then those are, since with no drift few rows are left to search.
    """
    centers = tl.program_id(0) * RANKED + tl.arange(0, RANKED)
    own = tl.load(shifts + centers, centers < n_centers, -1.0)
    ahead, moving = tl.zeros((RANKED, _RIVALS), tl.int32), tl.zeros((_RIVALS,), tl.int32)
    for first in range(0, n_centers, _RIVALS):
        rivals = first + tl.arange(0, _RIVALS)
        theirs = tl.load(shifts + rivals, rivals < n_centers, -1.0)
        tied = (theirs[None, :] == own[:, None]) & (rivals[None, :] < centers[:, None])
        ahead += ((theirs[None, :] > own[:, None]) | tied).to(tl.int32)
        moving += (theirs > 0).to(tl.int32)
    rank, moved = tl.sum(ahead, 1), tl.sum(moving)
    count = tl.where(3 * moved <= n_centers, tl.cdiv(moved, TILE) * TILE, usual)
    tl.store(movers + rank, centers, centers < n_centers)
    tl.store(n_movers + 0 * rank, count, rank == count)
    tl.store(drift + 0 * rank, own + 2.0**-60, rank == count)
