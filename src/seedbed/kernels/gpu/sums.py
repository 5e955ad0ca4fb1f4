"""Sums in an order that the data alone decides, with no float atomics.

Moves are sorted by cluster, and cut into *slots* at every cluster's start and every `stretch`
entries. One kernel adds up each slot, and another each cluster's slots.
"""

import triton
import triton.language as tl

from seedbed.kernels import totals
from seedbed.kernels.gpu.exact import read

_COUNT, _WEIGHT, _WEIGHT_LOW, _ERROR, _MOVES, _TALLIES = map(
    tl.constexpr,
    (totals.COUNT, totals.WEIGHT, totals.WEIGHT_LOW, totals.ERROR, totals.MOVES, totals.TALLIES),
)


@triton.jit
def _add_exactly(high, low, value):
    new_high = high + value
    taken = new_high - high
    return new_high, low + ((high - (new_high - taken)) + (value - taken))


@triton.jit
def _fold(high, low):
    """Add up the first axis. Cut to a common last place, the high parts add without rounding."""
    power = tl.max(tl.abs(high), 0).to(tl.int64, bitcast=True) >> 52 << 52
    power = power.to(tl.float64, bitcast=True) * (4 * high.shape[0])
    cut = (power + high) - power
    return tl.sum(cut, 0), tl.sum((high - cut) + low, 0)


@triton.jit
def _moves(entries, end, order, moved, n_moved, n_leaving, weights, weight_step):
    """The row of each entry, and its weight: negative if it is leaving, and 0 past the end."""
    place = tl.load(order + tl.minimum(entries, end - 1))
    rows = tl.load(moved + tl.where(place < n_moved, place, place - n_moved))
    weight = tl.load(weights + rows * weight_step, entries < end, 0.0)
    return rows, tl.where(place < n_leaving, -weight, weight)


@triton.jit(
    do_not_specialize=["row_step", "weight_step", "n_moved", "n_leaving", "n_clusters", "stretch"]
)
def add_slots(
    cells, by_column, by_row, row_step, width, weights, weight_step, points,
    order, moved, n_moved, n_leaving, starts, n_clusters, stretch, slot_sums, slot_tally,
    ROWS: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """`order` sorts the clusters that the `moved` rows leave, if any, and then those they join."""
    slot = tl.program_id(0)
    cluster, beyond = slot * 0, n_clusters
    while beyond - cluster > 1:
        middle = (cluster + beyond) // 2
        reached = middle + tl.load(starts + middle) // stretch <= slot
        cluster, beyond = tl.where(reached, middle, cluster), tl.where(reached, beyond, middle)
    begin = tl.maximum(tl.load(starts + cluster), (slot - cluster) * stretch)
    end = tl.minimum(tl.load(starts + cluster + 1), (slot - cluster + 1) * stretch)
    errors = tl.zeros((ROWS, STEP), tl.float64)
    for first in range(0, width, STEP):
        columns = first + tl.arange(0, STEP)
        inside = columns < width
        center = tl.load(points + cluster.to(tl.int64) * width + columns, inside, 0.0)
        high, low = tl.zeros((ROWS, STEP), tl.float64), tl.zeros((ROWS, STEP), tl.float64)
        for at in range(begin, end, ROWS):
            entries = (at + tl.arange(0, ROWS))[:, None]
            rows, weight = _moves(
                entries, end, order, moved, n_moved, n_leaving, weights, weight_step
            )
            mask = (entries < end) & inside[None, :]
            values = read(cells, by_column, by_row, row_step, width, rows, columns[None, :], mask)
            term, gaps = values * weight, tl.where(mask, values - center[None, :], 0.0)
            high, low = _add_exactly(high, low, term)
            low += tl.fma(values, tl.broadcast_to(weight, (ROWS, STEP)), -term)
            errors += weight * (gaps * gaps)
        whole, rest = _fold(high, low)
        out = slot_sums + slot.to(tl.int64) * 2 * width + columns
        tl.store(out, whole, inside)
        tl.store(out + width, rest, inside)
    mass, mass_low = tl.zeros((256,), tl.float64), tl.zeros((256,), tl.float64)
    count = tl.zeros((256,), tl.int32)
    for at in range(begin, end, 256):
        _, signed = _moves(
            at + tl.arange(0, 256), end, order, moved, n_moved, n_leaving, weights, weight_step
        )
        mass, mass_low = _add_exactly(mass, mass_low, signed)
        count += (signed > 0).to(tl.int32) - (signed < 0).to(tl.int32)
    total, total_low = _fold(mass, mass_low)
    slot_tally += slot * _TALLIES
    tl.store(slot_tally + _COUNT, tl.sum(count).to(tl.float64))
    tl.store(slot_tally + _WEIGHT, total)
    tl.store(slot_tally + _WEIGHT_LOW, total_low)
    tl.store(slot_tally + _ERROR, tl.sum(tl.sum(errors, 1)))


@triton.jit(do_not_specialize=["stretch"])
def add_clusters(
    starts, stretch, slot_sums, slot_tally, width, sums, padded_width, tally,
    ROWS: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """Add each cluster's slots to its `Totals`. Sums that have no rows count as zero."""
    cluster = tl.program_id(0)
    start, stop = tl.load(starts + cluster), tl.load(starts + cluster + 1)
    if start < stop:
        begin, end = cluster + start // stretch, cluster + stop // stretch + 1
        count, error = tl.zeros((256,), tl.float64), tl.zeros((256,), tl.float64)
        mass, mass_low = tl.zeros((256,), tl.float64), tl.zeros((256,), tl.float64)
        for at in range(begin, end, 256):
            live = at + tl.arange(0, 256) < end
            each = slot_tally + (at + tl.arange(0, 256)) * _TALLIES
            count += tl.load(each + _COUNT, live, 0.0)
            error += tl.load(each + _ERROR, live, 0.0)
            mass, mass_low = _add_exactly(mass, mass_low, tl.load(each + _WEIGHT, live, 0.0))
            mass_low += tl.load(each + _WEIGHT_LOW, live, 0.0)
        tally += cluster.to(tl.int64) * _TALLIES
        before = tl.load(tally + _COUNT)
        after = before + tl.sum(count)
        for first in range(0, width, STEP):
            columns = first + tl.arange(0, STEP)
            inside = columns < width
            high, low = tl.zeros((ROWS, STEP), tl.float64), tl.zeros((ROWS, STEP), tl.float64)
            for at in range(begin, end, ROWS):
                slots = (at + tl.arange(0, ROWS))[:, None]
                parts = slot_sums + slots.to(tl.int64) * 2 * width + columns[None, :]
                mask = (slots < end) & inside[None, :]
                high, low = _add_exactly(high, low, tl.load(parts, mask, 0.0))
                low += tl.load(parts + width, mask, 0.0)
            whole, rest = _fold(high, low)
            out = sums + cluster.to(tl.int64) * 2 * padded_width + columns
            kept = columns < tl.where(before > 0, width, 0)
            rest += tl.load(out + padded_width, kept, 0.0)
            whole, rest = _add_exactly(whole, rest, tl.load(out, kept, 0.0))
            tl.debug_barrier()
            tl.store(out, tl.where(after > 0, whole, 0.0), inside)
            tl.store(out + padded_width, tl.where(after > 0, rest, 0.0), inside)
        total, total_low = _fold(mass, mass_low)
        total_low += tl.load(tally + _WEIGHT_LOW)
        total, total_low = _add_exactly(total, total_low, tl.load(tally + _WEIGHT))
        fields = tl.arange(0, _TALLIES)
        new = tl.load(tally + fields)
        new = tl.where(fields == _COUNT, after, new)
        new = tl.where(fields == _WEIGHT, total, tl.where(fields == _WEIGHT_LOW, total_low, new))
        new = tl.where(fields == _ERROR, new + tl.sum(error), new)
        new = tl.where(
            fields == _MOVES, new + (stop - start).to(tl.float64), tl.where(after > 0, new, 0.0)
        )
        tl.debug_barrier()
        tl.store(tally + fields, new)
