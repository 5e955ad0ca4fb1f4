"""A stable counting sort of the rows that changed cluster, whose number only the card knows.

An *entry* is a row that joins a cluster, or the complement of one that leaves. Rows are cut into
segments of `span`, and `counts` and `cursors` have a cell for each cluster and segment. Where a
cluster's entries and slots land depends on timing, but their order does not.
"""

import triton
import triton.language as tl

from seedbed.kernels.gpu.counters import DOUBTFUL, ENTRIES, MOVED, SLOTS

BATCH, MOST_SEGMENTS, _PLACED = tl.constexpr(1024), tl.constexpr(1024), tl.constexpr(64)
#: The columns of `shares`: where a cluster's entries begin and end, and the same for its slots.
BEGIN, END, FIRST_SLOT, END_SLOT, SHARE = map(tl.constexpr, range(5))


@triton.jit(do_not_specialize=["weight_step", "most_doubts", "height"])
def list_moves(
    labels, booked, weights, weight_step, counters, most_doubts, height, span,
    listed, sizes, counts,
):  # fmt: skip
    """List each segment's entries. With more than `most_doubts` the labels are not yet final."""
    segment, segments = tl.program_id(0), tl.num_programs(0)
    begin, size, moved = segment * span, 0, 0
    end = tl.where(tl.load(counters + DOUBTFUL) <= most_doubts, begin + span, begin)
    for first in range(begin, tl.minimum(end, height), BATCH):
        rows = first + tl.arange(0, BATCH)
        new, old = (
            tl.load(labels + rows, rows < height, 0),
            tl.load(booked + rows, rows < height, 0),
        )
        joins = tl.load(weights + rows * weight_step, new != old, 0.0) > 0
        leaves = joins & (old >= 0)
        both = joins.to(tl.int32) * 0x10001 + leaves.to(tl.int32)  # rows, and below them entries
        at = listed + 2 * begin + size + (tl.cumsum(both, 0) & 0xFFFF)
        tl.store(at - 1, rows, joins)
        tl.store(at - 2, ~rows, leaves)
        tl.atomic_add(counts + new * segments + segment, 1, joins, sem="relaxed")
        tl.atomic_add(counts + old * segments + segment, 1, leaves, sem="relaxed")
        total = tl.sum(both)
        size, moved = size + (total & 0xFFFF), moved + (total >> 16)
        tl.debug_barrier()
        tl.store(booked + rows, new, (new != old) & ~joins)
    tl.store(sizes + segment, size)
    if moved > 0:
        tl.atomic_add(counters + MOVED, moved, sem="relaxed")


@triton.jit(do_not_specialize=["segments", "spare_slots", "least_stretch"])
def share_out(counts, cursors, segments, counters, spare_slots, least_stretch, shares, owners):
    """Give each cluster room for its entries, and slots to add them in. It clears `counts`."""
    cluster, each = tl.program_id(0), tl.arange(0, MOST_SEGMENTS)
    cells, live = cluster * segments + each, each < segments
    found = tl.load(counts + cells, live, 0)
    stretch = tl.maximum(tl.cdiv(2 * tl.load(counters + MOVED), spare_slots), least_stretch)
    size, begin, slot = tl.sum(found), 0, 0
    slots = tl.cdiv(size, stretch)
    if size > 0:
        begin = tl.atomic_add(counters + ENTRIES, size, sem="relaxed")
        slot = tl.atomic_add(counters + SLOTS, slots, sem="relaxed")
        tl.store(cursors + cells, begin + tl.cumsum(found, 0) - found, found > 0)
        tl.debug_barrier()
        tl.store(counts + cells, 0, found > 0)
        for first in range(0, slots, 128):
            places = first + tl.arange(0, 128)
            tl.store(owners + slot + places, cluster, places < slots)
    shares += cluster * SHARE
    tl.store(shares + BEGIN, begin)
    tl.store(shares + END, begin + size)
    tl.store(shares + FIRST_SLOT, slot)
    tl.store(shares + END_SLOT, slot + slots)


@triton.jit
def place(labels, booked, span, listed, sizes, cursors, entries):
    """Copy each segment's entries to their clusters, in order, and note the rows as booked."""
    segment, segments, order = tl.program_id(0), tl.num_programs(0), tl.arange(0, _PLACED)
    size = tl.load(sizes + segment)
    for first in range(0, size, _PLACED):
        live = first + order < size
        entry = tl.load(listed + 2 * segment * span + first + order, live, 0)
        cluster = tl.load(labels + entry, live & (entry >= 0), -1)
        cluster = tl.maximum(cluster, tl.load(booked + ~entry, entry < 0, -1))
        cursor = cursors + cluster * segments + segment
        at = tl.load(cursor, live, 0)
        counted = tl.where(order[:, None] < order[None, :], 1, 0x100)  # before, or from here on
        alike = tl.sum(tl.where(cluster[:, None] == cluster[None, :], counted, 0), 0)
        at += alike & 0xFF
        tl.store(entries + at, entry, live)
        tl.debug_barrier()
        tl.store(cursor, at + 1, live & (alike >> 8 == 1))
        tl.store(booked + entry, cluster, live & (entry >= 0))
        tl.debug_barrier()
