"""Sums in an order that the data alone decides, with no float atomics.

Each cluster's entries, as `moves.py` sorts them, are cut evenly into its *slots*. One kernel adds
up each slot, and another each cluster's slots.
"""

import triton
import triton.language as tl

from seedbed.kernels import totals
from seedbed.kernels.gpu.counters import SLOTS
from seedbed.kernels.gpu.exact import read
from seedbed.kernels.gpu.moves import BEGIN, END, END_SLOT, FIRST_SLOT, SHARE

COUNT, WEIGHT, WEIGHT_LOW, ERROR = map(
    tl.constexpr, (totals.COUNT, totals.WEIGHT, totals.WEIGHT_LOW, totals.ERROR)
)
MOVES, PEAK, PEAK_WEIGHT, TALLIES = map(
    tl.constexpr, (totals.MOVES, totals.PEAK, totals.PEAK_WEIGHT, totals.TALLIES)
)
_RUN = tl.constexpr(128)


@triton.jit
def add_exactly(high, low, value):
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
def _moves(entries, places, end, weights, weight_step):
    """The row of each entry, and its weight: negative if it is leaving, and 0 past the end."""
    entry = tl.load(entries + tl.minimum(places, end - 1))
    rows = tl.maximum(entry, ~entry)
    weight = tl.load(weights + rows * weight_step, places < end, 0.0)
    return rows, tl.where(entry < 0, -weight, weight)


@triton.jit(do_not_specialize=["row_step", "weight_step"])
def add_slots(
    cells, by_column, by_row, row_step, width, weights, weight_step, points,
    counters, entries, shares, owners, slot_sums, slot_tally, slot_errors,
    ROWS: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """A program adds `STEP` columns of a slot at a time."""
    part, parts = tl.program_id(0), tl.num_programs(0)
    for slot in range(tl.program_id(1), tl.load(counters + SLOTS), tl.num_programs(1)):
        cluster = tl.load(owners + slot)
        share = shares + cluster * SHARE
        start, stop = tl.load(share + BEGIN), tl.load(share + END)
        first_slot = tl.load(share + FIRST_SLOT)
        size, slots = (stop - start).to(tl.int64), tl.load(share + END_SLOT) - first_slot
        begin = start + (size * (slot - first_slot) // slots).to(tl.int32)
        end = start + (size * (slot - first_slot + 1) // slots).to(tl.int32)
        columns = part * STEP + tl.arange(0, STEP)
        inside = columns < width
        center = tl.load(points + cluster.to(tl.int64) * width + columns, inside, 0.0)
        high, low = tl.zeros((ROWS, STEP), tl.float64), tl.zeros((ROWS, STEP), tl.float64)
        errors = tl.zeros((ROWS, STEP), tl.float64)
        for at in range(begin, end, ROWS):
            places = (at + tl.arange(0, ROWS))[:, None]
            rows, weight = _moves(entries, places, end, weights, weight_step)
            mask = (places < end) & inside[None, :]
            values = read(cells, by_column, by_row, row_step, width, rows, columns[None, :], mask)
            term, gaps = values * weight, tl.where(mask, values - center[None, :], 0.0)
            high, low = add_exactly(high, low, term)
            low += tl.fma(values, tl.broadcast_to(weight, (ROWS, STEP)), -term)
            errors += weight * (gaps * gaps)
        whole, rest = _fold(high, low)
        out = slot_sums + slot * 2 * tl.full((), width, tl.int64) + columns
        tl.store(out, whole, inside)
        tl.store(out + width, rest, inside)
        tl.store(slot_errors + slot * parts + part, tl.sum(tl.sum(errors, 1)))
        if part == 0:
            _weigh_slot(entries, begin, end, weights, weight_step, slot_tally + slot * TALLIES)


@triton.jit
def _weigh_slot(entries, begin, end, weights, weight_step, tally):
    mass, mass_low = tl.zeros((_RUN,), tl.float64), tl.zeros((_RUN,), tl.float64)
    count = tl.zeros((_RUN,), tl.int32)
    for at in range(begin, end, _RUN):
        _, signed = _moves(entries, at + tl.arange(0, _RUN), end, weights, weight_step)
        mass, mass_low = add_exactly(mass, mass_low, signed)
        count += (signed > 0).to(tl.int32) - (signed < 0).to(tl.int32)
    total, total_low = _fold(mass, mass_low)
    tl.store(tally + COUNT, tl.sum(count).to(tl.float64))
    tl.store(tally + WEIGHT, total)
    tl.store(tally + WEIGHT_LOW, total_low)


@triton.jit(do_not_specialize=["parts"])
def add_clusters(
    shares, slot_sums, slot_tally, slot_errors, parts, width, sums, padded_width, tally,
    ROWS: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """Add each cluster's slots to its `Totals`. Sums that have no rows count as zero."""
    cluster = tl.program_id(0)
    share, tally = shares + cluster * SHARE, tally + cluster.to(tl.int64) * TALLIES
    begin, end = tl.load(share + FIRST_SLOT), tl.load(share + END_SLOT)
    if begin < end:
        fields = tl.arange(0, TALLIES)
        new, before = tl.load(tally + fields), tl.load(tally + COUNT)
        weight, weight_low = tl.load(tally + WEIGHT), tl.load(tally + WEIGHT_LOW)
        moves = (tl.load(share + END) - tl.load(share + BEGIN)).to(tl.float64)
        count, error = tl.zeros((_RUN,), tl.float64), tl.zeros((_RUN,), tl.float64)
        mass, mass_low = tl.zeros((_RUN,), tl.float64), tl.zeros((_RUN,), tl.float64)
        for at in range(begin, end, _RUN):
            live = at + tl.arange(0, _RUN) < end
            each = slot_tally + (at + tl.arange(0, _RUN)) * TALLIES
            count += tl.load(each + COUNT, live, 0.0)
            mass, mass_low = add_exactly(mass, mass_low, tl.load(each + WEIGHT, live, 0.0))
            mass_low += tl.load(each + WEIGHT_LOW, live, 0.0)
        for at in range(begin * parts, end * parts, _RUN):
            places = at + tl.arange(0, _RUN)
            error += tl.load(slot_errors + places, places < end * parts, 0.0)
        after = before + tl.sum(count)
        for first in range(0, width, STEP):
            columns = first + tl.arange(0, STEP)
            inside = columns < width
            out = sums + cluster.to(tl.int64) * 2 * padded_width + columns
            kept = columns < tl.where(before > 0, width, 0)
            old, old_low = tl.load(out, kept, 0.0), tl.load(out + padded_width, kept, 0.0)
            high, low = tl.zeros((ROWS, STEP), tl.float64), tl.zeros((ROWS, STEP), tl.float64)
            for at in range(begin, end, ROWS):
                slots = (at + tl.arange(0, ROWS))[:, None]
                halves = slot_sums + slots.to(tl.int64) * 2 * width + columns[None, :]
                mask = (slots < end) & inside[None, :]
                high, low = add_exactly(high, low, tl.load(halves, mask, 0.0))
                low += tl.load(halves + width, mask, 0.0)
            whole, rest = _fold(high, low)
            whole, rest = add_exactly(whole, rest + old_low, old)
            tl.debug_barrier()
            tl.store(out, tl.where(after > 0, whole, 0.0), inside)
            tl.store(out + padded_width, tl.where(after > 0, rest, 0.0), inside)
        total, total_low = _fold(mass, mass_low)
        total, total_low = add_exactly(total, total_low + weight_low, weight)
        new = tl.where(fields == COUNT, after, new)
        new = tl.where(fields == WEIGHT, total, tl.where(fields == WEIGHT_LOW, total_low, new))
        new = tl.where(fields == ERROR, new + tl.sum(error), new)
        new = tl.where(fields == PEAK_WEIGHT, tl.maximum(new, weight + weight_low), new)
        new = tl.where(fields == MOVES, new + moves, tl.where(after > 0, new, 0.0))
        tl.debug_barrier()
        tl.store(tally + fields, new)
