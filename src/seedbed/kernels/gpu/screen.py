"""Ruling centres out with half-precision products. docs/gpu.md derives the margins.

A *record* is a row or centre in the frame, clamped and rounded to float16. Beside it are its
squared length and its `error`, the distance to what it stands for. Records are `DEPTH` wide, and
are multiplied `STEP` columns at a time, `ROWS` rows against `TILE` centres.
"""

import triton
import triton.language as tl

from seedbed.kernels.gpu.counters import DOUBTFUL, UNSETTLED
from seedbed.kernels.gpu.exact import INF, read

#: The squared length given to the records that fill up the last tile of centres.
ABSENT = tl.constexpr(2.0**100)
_BOX, _LEAST_NORMAL = tl.constexpr(2.0**15), tl.constexpr(2.0**-14)
#: float16's rounding error, with room for float32's.
_HALF = tl.constexpr(1.0625 * 2.0**-11)
_UP, _DOWN = tl.constexpr(1 + 2.0**-20), tl.constexpr(1 - 2.0**-20)
_LAST_KEY = tl.constexpr(0x7F000000)


@triton.jit
def encode_rows(
    cells, by_column, by_row, row_step, width, frame, records, lengths, errors, places, height,
    DEPTH: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """`frame` holds the origin and then the scale. A row that is not finite has infinite error."""
    ROWS: tl.constexpr = places.shape[0]
    rows, live = tl.minimum(places, height - 1)[:, None], places < height
    length, error = tl.zeros((ROWS, STEP), tl.float64), tl.zeros((ROWS, STEP), tl.float64)
    for first in range(0, DEPTH, STEP):
        columns = (first + tl.arange(0, STEP))[None, :]
        mask, stored = live[:, None] & (columns < width), live[:, None] & (columns < DEPTH)
        values = read(cells, by_column, by_row, row_step, width, rows, columns, mask)
        values = (values - tl.load(frame + columns, columns < width, 0.0)) * tl.load(frame + width)
        single = values.to(tl.float32)
        # No subnormal is kept, so it does not matter what the tensor cores make of one.
        single = tl.where(tl.abs(single) >= _LEAST_NORMAL, single, 0.0)
        half = tl.minimum(tl.maximum(single, -_BOX), _BOX).to(tl.float16)
        tl.store(records + rows.to(tl.int64) * DEPTH + columns, half, stored)
        rounded = half.to(tl.float32).to(tl.float64)
        length += rounded * rounded
        error += (values - rounded) * (values - rounded)
    square = tl.sum(length, 1)
    missed = (tl.sqrt(tl.sum(error, 1)) + tl.sqrt(square) * 2.0**-40).to(tl.float32)
    tl.store(lengths + places, square.to(tl.float32), live)
    tl.store(errors + places, tl.where(missed < INF, missed * _UP + 2.0**-40, INF), live)


@triton.jit(do_not_specialize=["row_step", "height"])
def encode(
    cells, by_column, by_row, row_step, width, frame, records, lengths, errors, height,
    DEPTH: tl.constexpr, ROWS: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    places = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    encode_rows(
        cells, by_column, by_row, row_step, width,
        frame, records, lengths, errors, places, height, DEPTH, STEP,
    )  # fmt: skip


@triton.jit
def _slack(DEPTH: tl.constexpr):
    """The share of two squared lengths by which a score can be off, if every addition truncates."""
    return (2 * DEPTH + 32) * 2.0**-23


@triton.jit
def _blur(length, error, DEPTH: tl.constexpr):
    """How much the rounding of a row, and of any centre near it, can lengthen their distance."""
    return (error + _HALF * (tl.sqrt(length) + error) + DEPTH**0.5 * _LEAST_NORMAL) * _UP


@triton.jit
def _below(score, blur):
    """A bound below the distance to any centre that has at least this score."""
    return tl.maximum(tl.sqrt(tl.maximum(score, 0.0)) * _DOWN - blur, 0.0) * (1 - _HALF)


@triton.jit
def score_limit(radius, length, error, DEPTH: tl.constexpr):
    """The highest score that a centre within this radius of a row can have."""
    reach = radius * (1 + _HALF) + _blur(length, error, DEPTH)
    return reach * reach * _UP


@triton.jit
def scores_between(held, starts, length, bank, bank_lengths, centers, DEPTH: tl.constexpr):
    """Bounds below the squared distances between records. `held` has the first columns."""
    STEP: tl.constexpr = held.shape[1]
    columns = tl.arange(0, STEP)
    right = bank + centers.to(tl.int64)[None, :] * DEPTH + columns[:, None]
    if STEP == DEPTH:
        products = tl.dot(held, tl.load(right))
    else:
        products = tl.zeros((held.shape[0], centers.shape[0]), tl.float32)
        for first in range(0, DEPTH, STEP):
            left = tl.load(starts[:, None] + first + columns[None, :])
            products = tl.dot(left, tl.load(right + first), products)
    kept = 1 - _slack(DEPTH)
    both = (length * kept)[:, None] + (tl.load(bank_lengths + centers) * kept)[None, :]
    return tl.fma(products, tl.full(products.shape, -2.0, tl.float32), both)


@triton.jit
def _append(listed, counter, rows, chosen):
    """The order of the list depends on timing, and nothing depends on the order."""
    ones = chosen.to(tl.int32)
    count = tl.sum(ones)
    if count > 0:
        start = tl.atomic_add(counter, count, sem="relaxed")
        tl.store(listed + start + tl.cumsum(ones, 0) - 1, rows, chosen)


@triton.jit
def by_thread(scores):
    """As [row, thread, score]. Four threads share a row of a product, two columns at a time."""
    ROWS: tl.constexpr = scores.shape[0]
    TILE: tl.constexpr = scores.shape[1]
    dealt = tl.permute(tl.reshape(scores, (ROWS, TILE // 8, 4, 2)), (0, 2, 1, 3))
    return tl.reshape(dealt, (ROWS, 4, TILE // 4))


@triton.jit(do_not_specialize=["height"])
def sift(
    records, lengths, errors, bank, bank_lengths, bank_errors,
    movers, n_movers, drift, labels, bounds, unsettled, counters, height,
    DEPTH: tl.constexpr, ROWS: tl.constexpr, STEP: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """Lower each row's bound, and list the rows whose own centre is no longer inside it.

    The `movers` are screened. No other centre has moved further than `drift`.
    """
    places = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    rows, live = tl.minimum(places, height - 1), places < height
    unsure, fall = live, tl.load(drift)
    if fall < INF:
        starts, own = records + rows.to(tl.int64) * DEPTH, tl.load(labels + rows)
        length, error = tl.load(lengths + rows), tl.load(errors + rows)
        held = tl.load(starts[:, None] + tl.arange(0, STEP)[None, :])
        least = tl.full((ROWS, 4), ABSENT, tl.float32)
        for first in range(0, tl.load(n_movers), TILE):
            centers = tl.load(movers + first + tl.arange(0, TILE))
            scores = scores_between(held, starts, length, bank, bank_lengths, centers, DEPTH)
            scores = tl.where(centers[None, :] == own[:, None], ABSENT, scores)
            least = tl.minimum(least, tl.min(by_thread(scores), 2))
        PART: tl.constexpr = 16 if STEP == 16 else 32
        squares = tl.zeros((ROWS, PART), tl.float32)
        for first in range(0, DEPTH, PART):
            columns = (first + tl.arange(0, PART))[None, :]
            gaps = tl.load(starts[:, None] + columns).to(tl.float32)
            gaps -= tl.load(bank + own.to(tl.int64)[:, None] * DEPTH + columns).to(tl.float32)
            squares = tl.fma(gaps, gaps, squares)
        above = tl.sqrt(tl.sum(squares, 1) * (1 + _slack(DEPTH)))
        above += error + tl.load(bank_errors + own)
        bound = (tl.load(bounds + rows) - fall) * _DOWN
        bound = tl.minimum(bound, _below(tl.min(least, 1), _blur(length, error, DEPTH)))
        tl.debug_barrier()
        tl.store(bounds + rows, bound, live)
        unsure = live & ~(above * _UP < bound)
    _append(unsettled, counters + UNSETTLED, rows, unsure)


@triton.jit(do_not_specialize=["n_centers", "score_bits", "height"])
def search(
    records, lengths, errors, bank, bank_lengths, bank_errors,
    n_centers, score_bits, listed, labels, bounds, doubtful, counters, height,
    DEPTH: tl.constexpr, ROWS: tl.constexpr, STEP: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """Screen the listed rows, or with None all of them, against every centre.

    A row that is decided gets a bound below its runner-up. Any other is listed as doubtful, and
    gets a bound above its nearest centre. `score_bits` is -TILE, which as a constant would make
    a key cost two instructions.
    """
    count = height if listed is None else tl.load(counters + UNSETTLED)
    if tl.program_id(0) * ROWS < count:
        places = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
        rows, live = tl.minimum(places, count - 1), places < count
        if listed is not None:
            rows = tl.load(listed + rows)
        starts, length = records + rows.to(tl.int64) * DEPTH, tl.load(lengths + rows)
        held, error = tl.load(starts[:, None] + tl.arange(0, STEP)[None, :]), tl.load(errors + rows)
        best = tl.full((ROWS, 4), _LAST_KEY, tl.int32)
        second = best
        tile = tl.zeros((ROWS, 4), tl.int32)
        # Every thread uses the slots of the first, which are constants, until the end.
        nth = tl.arange(0, TILE // 4)[None, None, :]
        slots = (nth >> 1 << 3) | (nth & 1)
        for first in range(0, n_centers, TILE):
            centers = first + tl.arange(0, TILE)
            scores = scores_between(held, starts, length, bank, bank_lengths, centers, DEPTH)
            # A key is a score with its slot in the last bits. Negative scores come first, in the
            # wrong order among themselves, but they all count as zero.
            keys = (by_thread(scores.to(tl.int32, bitcast=True)) & score_bits) | slots
            least = tl.min(keys, 2)
            # Taken from itself and one more, the least key wraps round to be the greatest.
            gaps = (keys + ~least[:, :, None]).to(tl.uint32, bitcast=True)
            next_least = tl.min(gaps, 2).to(tl.int32, bitcast=True) - ~least
            second = tl.minimum(tl.minimum(second, next_least), tl.maximum(best, least))
            tile, best = tl.where(least < best, first, tile), tl.minimum(best, least)
        best |= 2 * tl.arange(0, 4)[None, :]
        winner = tl.min(best, 1)
        won = best == winner[:, None]
        label = tl.max(tl.where(won, tile, 0), 1) + (winner & (TILE - 1))
        runner_up = (tl.min(tl.where(won, second, best), 1) & -TILE).to(tl.float32, bitcast=True)
        square = tl.maximum((winner | (TILE - 1)).to(tl.float32, bitcast=True), 0.0)
        square += 2 * _slack(DEPTH) * (length + tl.load(bank_lengths + label))
        above = (tl.sqrt(square) + error + tl.load(bank_errors + label)) * _UP
        below = _below(runner_up, _blur(length, error, DEPTH))
        tl.store(labels + rows, label, live)
        tl.store(bounds + rows, tl.where(above < below, below, above), live)
        _append(doubtful, counters + DOUBTFUL, rows, live & ~(above < below))


@triton.jit(do_not_specialize=["n_centers", "words", "listed", "n_listed", "most"])
def mark(
    records, lengths, errors, bank, bank_lengths,
    n_centers, radii, marks, words, listed, n_listed, most, sizes,
    DEPTH: tl.constexpr, ROWS: tl.constexpr, STEP: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """For at `most` so many listed rows, set a bit for each centre that may be within the radius.

    Programs share out rows, and then centres. If they do not share centres, `sizes` can count.
    """
    count = tl.minimum(tl.load(n_listed), most)
    for start in range(tl.program_id(0) * ROWS, count, tl.num_programs(0) * ROWS):
        places = start + tl.arange(0, ROWS)
        rows, live = tl.load(listed + tl.minimum(places, count - 1)), places < count
        starts, length = records + rows.to(tl.int64) * DEPTH, tl.load(lengths + rows)
        held = tl.load(starts[:, None] + tl.arange(0, STEP)[None, :])
        limit = score_limit(tl.load(radii + rows), length, tl.load(errors + rows), DEPTH)
        size = tl.zeros((ROWS,), tl.int32)
        out = marks + places.to(tl.int64)[:, None] * words + tl.arange(0, TILE // 32)[None, :]
        for first in range(tl.program_id(1) * TILE, n_centers, tl.num_programs(1) * TILE):
            slots = tl.arange(0, TILE)
            scores = scores_between(held, starts, length, bank, bank_lengths, first + slots, DEPTH)
            near = ((scores <= limit[:, None]) & (first + slots < n_centers)[None, :]).to(tl.int32)
            bits = tl.reshape(near << (slots % 32)[None, :], (ROWS, TILE // 32, 32))
            tl.store(out + first // 32, tl.sum(bits, 2), live[:, None])
            size += tl.sum(near, 1)
        if sizes is not None:
            tl.store(sizes + places, size, live)
