"""Each row's distance to the centres chosen so far, and what a further centre would gain.

One tiled pass lists, for each of a pool of candidates, the rows that it might bring closer, with
a lower bound on each squared distance. Trials then walk those lists and never the whole data.
"""

from typing import Any, NamedTuple

import numpy as np

from seedbed.kernels.columns import Columns, bound_gains, tile_squares
from seedbed.kernels.jit import helper, inlined, kernel
from seedbed.kernels.nearest import MAX_BLOCK, list_rows, load_panel, valid_lanes
from seedbed.kernels.rows import DenseRows, Points, Rows, distance, expect, look_ahead, weight_of
from seedbed.kernels.screen import (
    REACH,
    UP,
    Bank,
    Screen,
    block_records,
    drift_share,
    row_terms,
    square_limit,
    step_scores,
)
from seedbed.kernels.sharing import Crew, Job, Piece, leading, shared, stage
from seedbed.kernels.target import STEP, TILE
from seedbed.kernels.tiles import store_scores
from seedbed.kernels.vectors import (
    OCTET,
    append,
    as_floats,
    as_ints,
    as_longs,
    bits,
    double_tile,
    float_tile,
    gather,
    greatest,
    lane,
    least,
    load_first,
    load_tile,
    octet,
    offset,
    on_stack,
    root,
    store,
    total,
    where,
)

#: What `walk_lists` does.
BOUND, MEASURE, ADOPT = range(3)
#: Rows that a draw searches one by one, after finding their run by bisection.
RUN = 256
#: Columns round a little differently from `distance`, and that must not count as coming closer.
_CLOSER = 1 - 2.0**-44
_TILES = MAX_BLOCK // TILE
_LINE = MAX_BLOCK + 2 * TILE + 16


class Reach(NamedTuple):
    """Per-row state, padded to whole tiles: the squared distance to the nearest chosen centre."""

    squares: np.ndarray
    owners: np.ndarray
    weights: np.ndarray


class Lists(NamedTuple):
    """Blocks have equal room. A list that did not fit has no span, and stands for all rows."""

    spans: np.ndarray  # [candidate, block, begin or end], -1 for none
    members: np.ndarray  # [block, place], counted from the block's first row
    squares: np.ndarray
    block_height: int
    columns: Columns = Columns(0, 0, 0)  # if there are any, they serve in place of lists


@inlined
def keep_list(
    lists: Lists,
    candidate: int,
    block: int,
    used: int,
    members: Any,
    squares: Any,
    count: int,
    factor: float,
) -> int:
    """Copy a list into its block's room, if it fits, and return how much of that is now used."""
    span = offset(lists.spans, (candidate * lists.spans.shape[1] + block) * 2)
    if used + count > lists.members.shape[1]:
        span[0] = -1
        return used
    first = block * lists.members.shape[1] + used
    kept_members, kept_squares = offset(lists.members, first), offset(lists.squares, first)
    for place in range(count):
        kept_members[place], kept_squares[place] = members[place], squares[place] * factor
    span[0], span[1] = used, used + count
    return used + count


@inlined
def _select(reach: Reach, safe: np.ndarray, start: int, height: int, masks: Any) -> None:
    """Mark the rows that are further from their centre than its entry in `safe`."""
    for row in range(0, height, TILE):
        squares = load_tile(reach.squares, start + row)
        marked = bits(squares > 0.0)
        if len(safe):
            marked = bits(squares > gather(safe, offset(reach.owners, start + row)))
        masks[row // TILE] = marked & valid_lanes(height - row)


@inlined
def _prepare_tile(
    screen: Screen, records: Any, ids: Any, squares: Any, panel: Any, figures: Any
) -> None:
    """Load a panel, and note its rows' lengths, bases, limits, and what a bound must give up."""
    load_panel(records, screen.stride, ids, panel)
    length, base, slack = row_terms(screen, panel)
    near = root(float_tile(squares * (screen.scale * screen.scale))) * UP
    store(figures, 0, length)
    store(figures, TILE, base)
    store(figures, 2 * TILE, square_limit(screen, near, slack))
    store(figures, 3 * TILE, slack * (near + slack) * 3.0)


@shared
def survey_dense(
    rows: DenseRows,
    screen: Screen,
    bank: Bank,
    reach: Reach,
    safe: np.ndarray,
    lists: Lists,
    piece: Piece,
) -> None:
    """Make the lists. The scratch holds a block's panels, and its records if none are stored."""
    masks = as_longs(on_stack(8 * _TILES))
    ids = as_ints(on_stack(4 * _LINE))
    terms = as_floats(on_stack(4 * 4 * MAX_BLOCK))
    scores = as_floats(on_stack(4 * STEP * TILE))
    # For each candidate of a step, the tiles that it might reach, with their scores.
    reached = as_longs(on_stack(8 * STEP * (2 * _TILES + 2)))
    kept = as_floats(on_stack(4 * STEP * _LINE))
    hit_rows, hit_squares = as_ints(on_stack(4 * _LINE)), as_floats(on_stack(4 * _LINE))
    counts = offset(reached, STEP * 2 * _TILES)
    panels, pitch = as_floats(piece.scratch), screen.stride + 4
    staging = offset(panels, pitch * lists.block_height)
    shrink, unscale = 1 - 3 * drift_share(screen), 1 / (screen.scale * screen.scale)
    for start in range(piece.begin, piece.end, lists.block_height):
        block, height = start // lists.block_height, min(lists.block_height, piece.end - start)
        _select(reach, safe, start, height, masks)
        count = list_rows(masks, height, ids)
        records = block_records(rows, screen, start, height if count else 0, staging)
        used = 0
        for slot in range(0, len(lists.spans), STEP):
            for member in range(STEP):
                counts[member] = 0
            for place in range(0, count, TILE):
                panel, figures = offset(panels, place * pitch), offset(terms, 4 * place)
                if slot == 0:
                    squares = gather(offset(reach.squares, start), offset(ids, place))
                    _prepare_tile(screen, records, offset(ids, place), squares, panel, figures)
                length, ahead = load_tile(figures, 0), (records, offset(ids, place + TILE), 0)
                if slot:  # the records have all been read
                    ahead = records, ids, -MAX_BLOCK
                store_scores(step_scores(screen, bank, panel, length, slot, ahead), scores)
                base, limit = load_tile(figures, TILE), load_tile(figures, 2 * TILE)
                valid = valid_lanes(count - place)
                for member in range(STEP):  # without a branch, which would be unpredictable
                    square, found = load_tile(scores, member * TILE) + base, counts[member]
                    hits, at = valid & ~bits(square > limit), 2 * (member * _TILES + found)
                    store(kept, member * _LINE + found * TILE, square)
                    reached[at], reached[at + 1], counts[member] = place, hits, found + (hits != 0)
            for member in range(min(STEP, len(lists.spans) - slot)):
                listed = 0
                for found in range(counts[member]):
                    at = 2 * (member * _TILES + found)
                    place, hits = reached[at], reached[at + 1]
                    square = least(load_tile(kept, member * _LINE + found * TILE), REACH * REACH)
                    floor = greatest(square * shrink - load_tile(terms, 4 * place + 3 * TILE), 0.0)
                    append(hit_squares, listed, floor, hits)
                    listed = append(hit_rows, listed, load_tile(ids, place), hits)
                used = keep_list(
                    lists, slot + member, block, used, hit_rows, hit_squares, listed, unscale
                )


@helper
def _measure_list(
    rows: Rows,
    points: Points,
    candidate: int,
    start: int,
    count: int,
    members: Any,
    squares: Any,
    nearest: Any,
) -> None:
    """Replace each lower bound that could still matter by the distance itself."""
    ahead = look_ahead(rows)
    for place in range(count):
        if place + ahead < count:
            later = members[place + ahead]
            if squares[place + ahead] < nearest[later]:
                expect(rows, start + later)
        if squares[place] < nearest[members[place]]:
            squares[place] = distance(rows, start + members[place], points, candidate)


@helper
def _try_columns(
    columns: Columns, reach: Reach, start: int, end: int, point: Any, other: Any
) -> tuple[float, float]:
    gains = other_gains = double_tile(0.0)
    for row in range(start, end, TILE):
        nearest = load_tile(reach.squares, row) * _CLOSER
        squares, other_squares = tile_squares(columns, row, point, other)
        saved, other_saved = (
            greatest(nearest - squares, 0.0),
            greatest(nearest - other_squares, 0.0),
        )
        if len(reach.weights):
            weights = load_tile(reach.weights, row)
            saved, other_saved = saved * weights, other_saved * weights
        gains, other_gains = gains + saved, other_gains + other_saved
    return total(gains), total(other_gains)


@helper
def _adopt_columns(
    columns: Columns, reach: Reach, start: int, end: int, point: Any, owner: int
) -> None:
    for row in range(start, end, TILE):
        nearest, squares = (
            load_tile(reach.squares, row),
            tile_squares(columns, row, point, point)[0],
        )
        closer = squares < nearest * _CLOSER
        store(reach.owners, row, where(closer, owner, load_tile(reach.owners, row)))
        store(reach.squares, row, where(closer, squares, nearest))


@shared
def walk_lists(
    rows: Rows,
    points: Points,
    reach: Reach,
    lists: Lists,
    candidates: np.ndarray,
    action: int,
    owner: int,
    gains: np.ndarray,
    piece: Piece,
) -> None:
    """Write what each candidate gains in each block to `gains[block, candidate's place]`.

    BOUND gives an upper bound, and MEASURE the gain itself. ADOPT makes a measured candidate
    the centre numbered `owner`. Without lists, a last place says how far the bounds can be over.
    """
    for start in range(piece.begin, piece.end, lists.block_height):
        block, height = start // lists.block_height, min(lists.block_height, piece.end - start)
        nearest, owners = offset(reach.squares, start), offset(reach.owners, start)
        if lists.columns.address:
            end, slack = start + height, 0.0
            if action == BOUND and not len(reach.weights):
                rough = lists.columns, reach.squares, start, end, points.coordinates, candidates
                slack = bound_gains(*rough, gains[block])
            gains[block, -1] = slack
            for index in range(0, 0 if slack else len(candidates), 2):
                second = min(index + 1, len(candidates) - 1)
                point = offset(points.coordinates, candidates[index] * rows.width)
                other = offset(points.coordinates, candidates[second] * rows.width)
                if action == ADOPT:
                    _adopt_columns(lists.columns, reach, start, end, point, owner)
                else:
                    found = _try_columns(lists.columns, reach, start, end, point, other)
                    gains[block, index], gains[block, second] = found
            continue
        gains[block, -1] = 0.0
        for index in range(len(candidates)):
            candidate = candidates[index]
            span = offset(lists.spans, (candidate * lists.spans.shape[1] + block) * 2)
            gain = 0.0
            if span[0] < 0:
                for row in range(height):
                    square = distance(rows, start + row, points, candidate)
                    gain += weight_of(reach.weights, start + row) * max(nearest[row] - square, 0.0)
                    if action == ADOPT and square < nearest[row]:
                        nearest[row], owners[row] = square, owner
                gains[block, index] = gain
                continue
            first, count = block * lists.members.shape[1] + span[0], np.int64(span[1] - span[0])
            members, squares = offset(lists.members, first), offset(lists.squares, first)
            if action == MEASURE:
                _measure_list(rows, points, candidate, start, count, members, squares, nearest)
            if action == ADOPT:
                for place in range(count):
                    if squares[place] < nearest[members[place]]:
                        nearest[members[place]], owners[members[place]] = squares[place], owner
                continue
            for place in range(count):
                row = members[place]
                saved = greatest(nearest[row] - squares[place], 0.0)
                gain += weight_of(reach.weights, start + row) * saved
            gains[block, index] = gain


_walk = stage(walk_lists.function)


@helper
def _gain(gains: np.ndarray, place: int) -> float:
    gain = 0.0
    for block in range(len(gains)):
        gain += gains[block, place]
    return gain


@helper
def _greatest_place(values: np.ndarray) -> int:
    first = 0
    for place in range(len(values)):
        first = place if values[place] > values[first] else first
    return first


@leading
def take_turns(crew: Crew, job: Job, arguments: tuple[Any, ...]) -> bool:
    """Fill in `winners` as the turns of k-means++ do, without Python between the walks.

    `cycles` is a candidate's cost by action. `accepted` and `bounds` have a place for each trial.
    """
    state, owner, drawn, hurdles, cycles, winners, accepted, bounds, gains = arguments
    rows, _, reach, lists = state
    trials, unused, listed = len(accepted), 0, lists.members.size > 0
    for turn in range(len(winners) if job[0] == 0 else 0):
        count = 0
        while count < trials and unused < len(drawn):
            accepted[count] = unused
            count += turn == 0 or reach.squares[drawn[unused]] > hurdles[unused]
            unused += 1
        if count < trials:
            break
        # One call serves each action, as every copy of the walk would have to be compiled.
        action, first, last = BOUND, 0, trials
        if trials == 1:
            action = MEASURE if listed else ADOPT
        best, most = 0, -1.0
        while True:
            walk = 0, rows.height, lists.block_height, (last - first) * cycles[action]
            _walk(crew, walk, (*state, accepted[first:last], action, owner + turn, gains))
            if action == ADOPT:
                break
            for place in range(first, last):
                bounds[place] = _gain(gains, place - first)
            if action == MEASURE:
                if bounds[first] > most or (bounds[first] == most and first < best):
                    best, most = first, bounds[first]
                bounds[first] = -2.0
            first = _greatest_place(bounds)
            if action == BOUND and not listed:  # a clear winner need not be measured
                top, slack = bounds[first], _gain(gains, -1)
                bounds[first] = -2.0
                if not slack or top - slack > bounds[_greatest_place(bounds)]:
                    best, most = first, np.inf
                bounds[first] = top
            action = MEASURE
            if not (bounds[first] > most or (bounds[first] == most and first < best)):
                action, first = ADOPT, best
            last = first + 1
        winners[turn] = accepted[best]
    return True


@inlined
def _masses(values: np.ndarray, weights: np.ndarray, row: int) -> Any:
    masses = load_first(values, row, len(values) - row)
    if len(weights):
        factors = load_first(weights, row, len(values) - row)
        return where(factors > 0.0, masses * factors, 0.0)
    return masses


@kernel
def draw_rows(
    values: np.ndarray, weights: np.ndarray, shares: np.ndarray, ends: np.ndarray, out: np.ndarray
) -> float:
    """Find the row at each share, in [0, 1), of the total of value times weight, and return that.

    A row without mass is never found. `ends` is room for one number for each run of rows.
    """
    whole = 0.0
    for run in range(len(ends)):
        sums = octet(0.0)
        for row in range(run * RUN, min((run + 1) * RUN, len(values)), OCTET):
            sums = sums + _masses(values, weights, row)
        whole += total(sums)
        ends[run] = whole
    for draw in range(len(shares) if 0 < whole < np.inf else 0):
        target = shares[draw] * whole
        low, high = 0, len(ends) - 1
        while low < high:
            middle = (low + high) // 2
            if ends[middle] > target or ends[middle] == whole:
                high = middle
            else:
                low = middle + 1
        before = passed = ends[low - 1] if low else 0.0
        first = 0
        for row in range(low * RUN, min((low + 1) * RUN, len(values)), OCTET):
            mass = total(_masses(values, weights, row))
            if mass > 0:
                first, before, passed = row, passed, passed + mass
                if passed > target:
                    break
        masses = _masses(values, weights, first)
        for place in range(OCTET):
            if lane(masses, place) > 0:
                out[draw], before = first + place, before + lane(masses, place)
                if before > target:
                    break
    return whole
