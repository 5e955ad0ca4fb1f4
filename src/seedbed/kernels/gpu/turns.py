"""The turns of greedy k-means++ over a pool, with no word from the host.

Each candidate has a *map*: a bit for each row that it might bring closer. The bits of 128 rows lie
in four words, as four threads come by them in a product.
"""

import triton
import triton.language as tl

from seedbed.kernels.gpu.exact import squares_between
from seedbed.kernels.gpu.screen import by_thread, score_limit, scores_between

MOST_CANDIDATES, MAPPED = tl.constexpr(512), tl.constexpr(128)
#: The most words of a map that one program takes, so that its rows can be numbered in 16 bits.
MOST_WORDS, _WORDS = tl.constexpr(1024), tl.constexpr(256)
#: `state` has the turn, the programs that are done, and the candidate to adopt, which is negative
#: once too few are left. The candidates on trial follow.
TURN, DONE, WINNER, TRIED = map(tl.constexpr, range(4))


@triton.jit(do_not_specialize=["height"])
def write_limits(reached, lengths, errors, frame, width, limits, height, DEPTH: tl.constexpr):
    """The highest score with which a candidate could bring each row closer."""
    rows = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    live = rows < height
    square, scale = tl.load(reached + rows, live, 0.0), tl.load(frame + width)
    length, error = tl.load(lengths + rows, live, 0.0), tl.load(errors + rows, live, 0.0)
    limit = score_limit((tl.sqrt(square) * scale).to(tl.float32), length, error, DEPTH)
    tl.store(limits + rows, tl.where(square > 0, limit, -float("inf")), live)


@triton.jit(do_not_specialize=["count", "height"])
def draw_maps(
    records, lengths, limits, bank, bank_lengths, count, maps, words, height,
    DEPTH: tl.constexpr, ROWS: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """A program holds `ROWS` candidates while the rows pass."""
    candidates = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    kept = tl.minimum(candidates, count - 1)
    starts, length = bank + kept.to(tl.int64) * DEPTH, tl.load(bank_lengths + kept)
    held = tl.load(starts[:, None] + tl.arange(0, STEP)[None, :])
    out = maps + kept.to(tl.int64)[:, None] * words + tl.arange(0, 4)[None, :]
    for first in range(tl.program_id(1) * MAPPED, height, tl.num_programs(1) * MAPPED):
        slots = tl.arange(0, MAPPED)
        rows = tl.minimum(first + slots, height - 1)
        scores = scores_between(held, starts, length, records, lengths, rows, DEPTH)
        limit = tl.load(limits + first + slots, first + slots < height, -float("inf"))
        near = by_thread((scores <= limit[None, :]).to(tl.int32))
        bits = tl.sum(near << tl.arange(0, 32)[None, None, :], 2)
        tl.store(out + first // 32, bits, (candidates < count)[:, None])


@triton.jit
def mapped_row(word, bit):
    return (word >> 2 << 7) + (bit >> 1 << 3) + ((word & 3) << 1) + (bit & 1)


@triton.jit
def _list_rows(words, count, listed):
    """Write out the rows that these words mark, and return how many there are."""
    size = tl.zeros((), tl.int32)
    for first in range(0, count, _WORDS):
        word = first + tl.arange(0, _WORDS)
        bits = tl.load(words + word, word < count, 0)
        ones = bits - ((bits >> 1) & 0x55555555)
        ones = (ones & 0x33333333) + ((ones >> 2) & 0x33333333)
        ones = (((ones + (ones >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24
        at = listed + size + tl.cumsum(ones, 0) - ones
        for nth in range(0, tl.max(ones)):
            lowest = bits & (0 - bits)
            bit = ((lowest.to(tl.float32).to(tl.int32, bitcast=True) >> 23) & 255) - 127
            tl.store(at + nth, mapped_row(word, bit).to(tl.int16), bits != 0)
            bits ^= lowest
        size += tl.sum(ones)
    tl.debug_barrier()
    return size


@triton.jit
def _is_last(state):
    """Whether all other programs are done, so that what they wrote can be read."""
    tl.debug_barrier()
    done = tl.atomic_add(state + DONE, 1, sem="acq_rel")
    return done == tl.num_programs(0) * tl.num_programs(1) - 1


@triton.jit(do_not_specialize=["row_step", "span", "weight_step", "trials"])
def try_candidates(
    cells, by_column, by_row, row_step, width, points, maps, words, span, scratch, reached,
    state, trials, weights, weight_step, gains,
    ROWS: tl.constexpr, OCTETS: tl.constexpr,
):  # fmt: skip
    """The winner is the first of the candidates on trial that would take most off the cost."""
    part, parts = tl.program_id(1), tl.num_programs(1)
    if tl.load(state + WINNER) >= 0:
        listed = scratch + (part * tl.num_programs(0) + tl.program_id(0)).to(tl.int64) * span * 32
        for trial in range(tl.program_id(0), trials, tl.num_programs(0)):
            candidate = tl.load(state + TRIED + trial)
            own = maps + candidate.to(tl.int64) * words + part * span
            size = _list_rows(own, tl.minimum(span, words - part * span), listed)
            gain, which = tl.zeros((ROWS,), tl.float64), tl.zeros((ROWS,), tl.int32) + candidate
            for first in range(0, size, ROWS):
                live = first + tl.arange(0, ROWS) < size
                rows = part * span * 32 + tl.load(listed + first + tl.arange(0, ROWS), live, 0)
                before, weight = tl.load(reached + rows), tl.load(weights + rows * weight_step)
                saved = before - squares_between(
                    cells, by_column, by_row, row_step, width, rows, points, which, live, OCTETS
                )
                gain += tl.where(live & (saved > 0), saved * weight, 0.0)
            tl.store(gains + trial * parts + part, tl.sum(gain))
            tl.debug_barrier()
        if _is_last(state):
            tl.store(state + WINNER, tl.load(state + TRIED + _most_gain(gains, trials, parts)))
            tl.store(state + DONE, 0)


@triton.jit
def _most_gain(gains, trials, parts):
    best, most = tl.zeros((), tl.int32), tl.full((), -1.0, tl.float64)
    for first in range(0, trials, 8):
        each, sums = first + tl.arange(0, 8), tl.zeros((8, 128), tl.float64)
        for start in range(0, parts, 128):
            part = (start + tl.arange(0, 128))[None, :]
            inside = (each < trials)[:, None] & (part < parts)
            sums += tl.load(gains + each[:, None] * parts + part, inside, 0.0, volatile=True)
        whole = tl.sum(sums, 1)
        top = tl.max(whole)
        best = tl.where(top > most, tl.min(tl.where(whole == top, each, trials - 1)), best)
        most = tl.maximum(top, most)
    return best


@triton.jit(do_not_specialize=["row_step", "span", "trials", "first_owner", "count"])
def adopt_winner(
    cells, by_column, by_row, row_step, width, points, maps, words, span, scratch, reached,
    state, trials, owners, first_owner, winners, drawn, hurdles, count,
    ROWS: tl.constexpr, OCTETS: tl.constexpr,
):  # fmt: skip
    """Give the winner its rows, and put on trial the next candidates that clear their hurdles."""
    part, winner, turn = tl.program_id(1), tl.load(state + WINNER), tl.load(state + TURN)
    if winner >= 0:
        listed = scratch + (part * tl.num_programs(0) + tl.program_id(0)).to(tl.int64) * span * 32
        own, which = maps + winner.to(tl.int64) * words, tl.zeros((ROWS,), tl.int32) + winner
        size = _list_rows(own + part * span, tl.minimum(span, words - part * span), listed)
        for first in range(tl.program_id(0) * ROWS, size, tl.num_programs(0) * ROWS):
            live = first + tl.arange(0, ROWS) < size
            rows = part * span * 32 + tl.load(listed + first + tl.arange(0, ROWS), live, 0)
            before = tl.load(reached + rows, live, 0.0)
            square = squares_between(
                cells, by_column, by_row, row_step, width, rows, points, which, live, OCTETS
            )
            tl.debug_barrier()
            tl.store(reached + rows, square, square < before)
            tl.store(owners + rows, first_owner + turn, square < before)
        if _is_last(state):
            tl.store(winners + turn, winner)
            _next_trials(drawn, hurdles, count, reached, state, trials)
            tl.store(state + TURN, turn + 1)
            tl.store(state + DONE, 0)


@triton.jit
def _next_trials(drawn, hurdles, count, reached, state, trials):
    places = tl.arange(0, MOST_CANDIDATES)
    unused = (places > tl.load(state + TRIED + trials - 1)) & (places < count)
    squares = tl.load(reached + tl.load(drawn + places, unused, 0), volatile=True)
    passed = unused & (squares > tl.load(hurdles + places, unused, 0.0))
    ranks = tl.cumsum(passed.to(tl.int32), 0) - 1
    tl.debug_barrier()
    tl.store(state + TRIED + ranks, places, passed & (ranks < trials))
    first = tl.min(tl.where(passed, places, MOST_CANDIDATES))
    tl.store(state + WINNER, tl.where(tl.max(ranks) + 1 >= trials, first, -1))


@triton.jit(do_not_specialize=["words"])
def unpack(words, count, marked):
    """A map as a byte for each row."""
    word = (tl.program_id(0) * 32 + tl.arange(0, 32))[:, None]
    bit = tl.arange(0, 32)[None, :]
    bits = tl.load(words + word, word < count, 0)
    tl.store(marked + mapped_row(word, bit), ((bits >> bit) & 1).to(tl.int8), word < count)
