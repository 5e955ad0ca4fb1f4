"""Exact nearest centres for dense rows, one block at a time.

Each row keeps an upper bound on the distance to its own centre, and for each group of centres a
lower bound on the distance to the rest of that group. A pass has four stages:

1. Loosen the bounds by how far the centres moved, and see which groups each row must look at.
2. Screen: gather the rows that need a group into full tiles, or sweep plain tiles over all
   groups if most are needed.
3. Settle the rows whose new bounds leave one centre.
4. Recheck the others' remaining candidates in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from seedbed.kernels.jit import helper, inlined
from seedbed.kernels.rows import DenseRows, Points, distance, expect
from seedbed.kernels.screen import (
    DOWN,
    FLOATS,
    REACH,
    TINY,
    UP,
    Bank,
    Screen,
    block_records,
    lower_bound,
    row_terms,
    scan_group,
    square_limit,
    step_scores,
    upper_bound,
)
from seedbed.kernels.sharing import Piece, atomic_add, stage
from seedbed.kernels.target import STEP, TILE
from seedbed.kernels.tiles import FETCHED_WHILE_SCORING, fill_panel, store_scores
from seedbed.kernels.vectors import (
    append,
    as_doubles,
    as_floats,
    as_ints,
    as_longs,
    bits,
    count_bits,
    count_from,
    float_tile,
    gather,
    greatest,
    int_tile,
    least,
    load_tile,
    lowest_bit,
    offset,
    on_stack,
    prefetch,
    root,
    store,
    where,
)

MAX_BLOCK = 2048
MAX_GROUPS = 64
_TILES = MAX_BLOCK // TILE


#: For each centre: how far it moved; the most that any other within RADIUS of it moved; and the
#: distance to the nearest other.
OWN, LOCAL, RADIUS, GAP = range(4)


class Bounds(NamedTuple):
    """Per-row state, padded to whole tiles. For a single pass the bounds are empty."""

    labels: np.ndarray
    upper: np.ndarray
    lower: np.ndarray  # [tile, group, lane]


class Drift(NamedTuple):
    """How far centres moved since the bounds were made."""

    of_center: np.ndarray  # [centre, one of the four figures below]
    of_group: np.ndarray
    group_of: np.ndarray
    sweep_above: float  # the share of (row, group) pairs past which plain tiles are quicker


class _Block(NamedTuple):
    """One block's share of the state, and its scratch space."""

    start: int
    height: int
    groups: int
    labels: Any
    upper: Any
    lower: Any
    panel: Any
    active: Any  # for each tile, the lanes whose label is in doubt
    wanted: Any  # [group, tile], the lanes that must look at the group
    ids: Any
    best: Any  # the least squared score so far
    second: Any  # a lower bound for the rest of its group
    winner: Any
    extras: Any  # [tile, length or residual, lane]


@inlined
def valid_lanes(remaining: int) -> int:
    return (1 << min(remaining, TILE)) - 1


@inlined
def _lower_at(block: _Block, row: int, group: int) -> int:
    return (row & -TILE) * block.groups + group * TILE + (row & (TILE - 1))


@helper
def list_rows(masks: Any, height: int, ids: Any) -> int:
    """List the rows whose bits are set, then repeat the last so that whole tiles can be read."""
    count = 0
    for row in range(0, height, TILE):
        count = append(ids, count, count_from(row), masks[row // TILE])
    if count:
        last = int_tile(ids[count - 1])
        store(ids, count, last)
        store(ids, count + TILE, last)
    return count


@helper
def load_panel(records: Any, stride: int, ids: Any, panel: Any) -> None:
    fill_panel(records, stride, ids, panel)


@helper
def _loosen(block: _Block, drift: Drift) -> int:
    """Returns the number of (row, group) pairs that the bounds no longer rule out."""
    figures, needed = as_floats(on_stack(4 * 4 * TILE)), 0
    for row in range(0, block.height, TILE):
        tile, labels = row // TILE, offset(block.labels, row)
        fill_panel(drift.of_center, 4, labels, figures)
        upper = (load_tile(block.upper, row) + load_tile(figures, OWN * TILE)) * UP
        local = load_tile(figures, LOCAL * TILE)
        beyond = load_tile(figures, RADIUS * TILE) - upper
        floor = greatest(load_tile(figures, GAP * TILE) - upper, 0.0)
        store(block.upper, row, upper)
        valid, active = valid_lanes(block.height - row), 0
        for group in range(block.groups):
            at = row * block.groups + group * TILE
            lower = load_tile(block.lower, at)
            by_neighbours = greatest(least(lower - local, beyond), floor)
            lower = greatest(lower - drift.of_group[group], by_neighbours) * DOWN
            store(block.lower, at, lower)
            wanted = valid & ~bits(lower > upper)
            block.wanted[group * _TILES + tile] = wanted
            active |= wanted
        block.active[tile] = active
        if active and block.groups > 1:
            own = gather(drift.group_of, labels)
            for group in range(block.groups):
                wanted = block.wanted[group * _TILES + tile] | (active & bits(own == group))
                block.wanted[group * _TILES + tile] = wanted
                needed += count_bits(wanted)
        else:
            needed += count_bits(active)
    return needed


@helper
def _sweep(block: _Block, screen: Screen, bank: Bank, records: Any) -> None:
    for row in range(0, block.height + 2 * TILE, TILE):
        store(block.ids, row, least(count_from(row), block.height - 1))
    for row in range(0, block.height, TILE):
        block.active[row // TILE] = valid_lanes(block.height - row)
        if screen.stride < FETCHED_WHILE_SCORING:
            for word in range(0, TILE * screen.stride, 16):
                prefetch(records, (row + 4 * TILE) * screen.stride + word)
        load_panel(records, screen.stride, offset(block.ids, row), block.panel)
        length, base, slack = row_terms(screen, block.panel)
        best = runner_up = float_tile(np.inf)
        winner = int_tile(0)
        for group in range(block.groups):
            ahead = records, offset(block.ids, row + TILE), np.int64(0)
            first, second, slot = scan_group(screen, bank, block.panel, length, group, ahead)
            first = first + base
            if block.groups > 1:
                at = row * block.groups + group * TILE
                store(block.lower, at, lower_bound(screen, first, slack))
            better = first < best
            best, winner = where(better, first, best), where(better, slot, winner)
            runner_up = where(better, second, runner_up)
        store(block.best, row, best)
        store(block.second, row, lower_bound(screen, runner_up + base, slack))
        store(block.winner, row, winner)
        if screen.form != FLOATS:
            store(block.extras, 2 * row, length)
            store(block.extras, 2 * row + TILE, load_tile(block.panel, (screen.words + 1) * TILE))


@helper
def _visit(block: _Block, screen: Screen, bank: Bank, records: Any) -> None:
    found = as_floats(on_stack(5 * 4 * TILE))
    slots = as_ints(offset(found, 4 * TILE))
    for row in range(0, block.height, TILE):
        # A row's own centre will score under this, so nothing above it needs to be filed.
        slack = float_tile(np.inf if screen.form == FLOATS else TINY)
        store(block.best, row, square_limit(screen, load_tile(block.upper, row), slack))
        store(block.second, row, float_tile(0.0))
        store(block.winner, row, int_tile(0))
    for group in range(block.groups):
        count = list_rows(offset(block.wanted, group * _TILES), block.height, block.ids)
        for place in range(0, count, TILE):
            if 4 < screen.stride < FETCHED_WHILE_SCORING:
                for lane in range(TILE):
                    prefetch(records, block.ids[place + TILE + lane] * screen.stride)
            load_panel(records, screen.stride, offset(block.ids, place), block.panel)
            length, base, slack = row_terms(screen, block.panel)
            ahead = records, offset(block.ids, place + TILE), group << bank.shift
            first, second, slot = scan_group(screen, bank, block.panel, length, group, ahead)
            store(found, 0, first + base)
            store(found, TILE, lower_bound(screen, first + base, slack))
            store(found, 2 * TILE, lower_bound(screen, second + base, slack))
            store(found, 3 * TILE, length)
            store(slots, 0, slot)
            ids = offset(block.ids, place)
            better = bits(first + base < gather(block.best, ids)) & valid_lanes(count - place)
            for lane in range(TILE):  # a tile is filled up with copies of its last row
                block.lower[_lower_at(block, ids[lane], group)] = found[TILE + lane]
            while better:
                lane = lowest_bit(better)
                better, row = better & (better - 1), ids[lane]
                block.best[row], block.winner[row] = found[lane], slots[lane]
                block.second[row] = found[2 * TILE + lane]
                if screen.form != FLOATS:
                    at = row + (row & -TILE)
                    block.extras[at] = found[3 * TILE + lane]
                    block.extras[at + TILE] = block.panel[(screen.words + 1) * TILE + lane]


@helper
def _settle(block: _Block, screen: Screen, bank: Bank) -> int:
    """Label the active rows. Those still in doubt stay active, and their number is returned."""
    spare = as_ints(on_stack(4 * TILE))
    doubtful = 0
    for row in range(0, block.height, TILE):
        tile = row // TILE
        active, doubt = block.active[tile], 0
        slots, best = load_tile(block.winner, row), load_tile(block.best, row)
        own = slots >> bank.shift
        if active:
            upper = upper_bound(screen, bank, best, slots, offset(block.extras, 2 * row), spare)
            labels = gather(bank.center_of, offset(block.winner, row))
            store(block.upper, row, where(active, upper, load_tile(block.upper, row)))
            store(block.labels, row, where(active, labels, load_tile(block.labels, row)))
            second = load_tile(block.second, row)
            for group in range(block.groups):
                at = row * block.groups + group * TILE
                lower = where(active & bits(own == group), second, load_tile(block.lower, at))
                store(block.lower, at, lower)
                wanted = active & ~bits(lower > upper)
                block.wanted[group * _TILES + tile] = wanted
                doubt |= wanted
        for group in range(block.groups):
            wanted = block.wanted[group * _TILES + tile] | bits(own == group)
            block.wanted[group * _TILES + tile] = wanted & doubt
        block.active[tile] = doubt
        doubtful += count_bits(doubt)
    return doubtful


@helper
def _recheck(
    block: _Block, rows: DenseRows, points: Points, screen: Screen, bank: Bank, records: Any
) -> int:
    """Decide the rows in doubt. Returns the distances taken, or -1 if a row has no finite one."""
    exact = as_doubles(on_stack(8 * MAX_BLOCK))
    scores = as_floats(on_stack(4 * TILE * (STEP + 1)))
    far = offset(scores, TILE * STEP)
    for place in range(list_rows(block.active, block.height, block.ids)):
        exact[block.ids[place]], block.winner[block.ids[place]] = np.inf, -1
    taken = 0
    for group in range(block.groups):
        count = list_rows(offset(block.wanted, group * _TILES), block.height, block.ids)
        for place in range(0, count, TILE):
            ids, filled = offset(block.ids, place), min(TILE, count - place)
            for lane in range(filled):
                expect(rows, block.start + ids[lane])
                block.lower[_lower_at(block, ids[lane], group)] = REACH
            load_panel(records, screen.stride, ids, block.panel)
            length, base, slack = row_terms(screen, block.panel)
            limit = square_limit(screen, gather(block.upper, ids), slack)
            rest = float_tile(np.inf)
            end = min((group + 1) << bank.shift, len(bank.center_of))
            for slot in range(group << bank.shift, end):
                if slot % STEP == 0:
                    ahead = records, offset(ids, TILE), group << bank.shift
                    store_scores(
                        step_scores(screen, bank, block.panel, length, slot, ahead), scores
                    )
                center = bank.center_of[slot]
                square = load_tile(scores, slot % STEP * TILE) + base
                rest = where(square > limit, least(square, rest), rest)
                hits = valid_lanes(filled) & ~bits(square > limit) if center >= 0 else 0
                while hits:
                    row = ids[lowest_bit(hits)]
                    hits &= hits - 1
                    taken += 1
                    lost, loser = distance(rows, block.start + row, points, center), slot
                    if lost < exact[row] or (lost == exact[row] and center < block.labels[row]):
                        lost, exact[row] = exact[row], lost
                        loser, block.winner[row] = block.winner[row], slot
                        block.labels[row] = center
                    if loser >= 0:
                        at = _lower_at(block, row, loser >> bank.shift)
                        gap = root(lost) * screen.scale * DOWN - TINY
                        block.lower[at] = min(block.lower[at], gap)
            store(far, 0, lower_bound(screen, rest, slack))
            for lane in range(filled):
                at = _lower_at(block, ids[lane], group)
                block.lower[at] = min(block.lower[at], far[lane])
    for place in range(list_rows(block.active, block.height, block.ids)):
        row = block.ids[place]
        if not exact[row] < np.inf:
            return -1
        block.upper[row] = root(exact[row]) * screen.scale * UP + TINY
    return taken


@stage
def find_nearest(
    rows: DenseRows,
    points: Points,
    screen: Screen,
    bank: Bank,
    bounds: Bounds,
    drift: Drift,
    block_height: int,
    counts: np.ndarray,
    piece: Piece,
) -> bool:
    """Bring rows up to date. False if one is not a finite distance from any centre.

    Adds to `counts` the (row, group) pairs screened and the exact distances taken. The scratch
    holds a block's bounds if none are kept, a panel, and a block's records if none are stored.
    """
    groups = len(drift.of_group)
    masks = as_longs(on_stack(8 * _TILES * (MAX_GROUPS + 1)))
    floats = as_floats(on_stack(4 * 4 * MAX_BLOCK))
    ints = as_ints(on_stack(4 * (2 * MAX_BLOCK + 4 * TILE)))
    panel = offset(
        as_floats(piece.scratch), 0 if len(bounds.upper) else block_height * (1 + groups)
    )
    staging = offset(panel, (screen.stride + 4) * TILE)
    screened = rechecked = 0
    for start in range(piece.begin, piece.end, block_height):
        height = min(block_height, piece.end - start)
        upper, lower = offset(bounds.upper, start), offset(bounds.lower, start * groups)
        if not len(bounds.upper):
            upper, lower = as_floats(piece.scratch), offset(as_floats(piece.scratch), block_height)
        block = _Block(
            start,
            height,
            groups,
            offset(bounds.labels, start),
            upper,
            lower,
            panel,
            masks,
            offset(masks, _TILES),
            offset(ints, MAX_BLOCK),
            floats,
            offset(floats, MAX_BLOCK),
            ints,
            offset(floats, 2 * MAX_BLOCK),
        )
        needed = _loosen(block, drift) if drift.sweep_above > 0 else height * groups
        if not needed:
            continue
        records = block_records(rows, screen, start, height, staging)
        if needed > drift.sweep_above * height * groups:
            needed = height * groups
            _sweep(block, screen, bank, records)
        else:
            _visit(block, screen, bank, records)
        screened += needed
        if _settle(block, screen, bank):
            taken = _recheck(block, rows, points, screen, bank, records)
            if taken < 0:
                return False
            rechecked += taken
    atomic_add(counts, 0, screened)
    atomic_add(counts, 1, rechecked)
    return True
