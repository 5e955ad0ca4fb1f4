"""A turn of greedy k-means++ over a pool's lists, with no word from the host.

Candidate c would bring `rows[starts[c]:starts[c + 1]]` closer, to those `squares`. The candidate
past the last has an empty list, and stands for none.
"""

import triton
import triton.language as tl

#: The entries of a list that one program takes at a time, and the most programs for a list.
ENTRIES, MOST_PARTS = tl.constexpr(1024), tl.constexpr(128)
MOST_CANDIDATES = tl.constexpr(512)


@triton.jit(do_not_specialize=["weight_step"])
def add_gains(rows, squares, starts, candidates, reached, weights, weight_step, gains):
    """What each candidate's list would take off the cost, in a part for each program."""
    part, parts, place = tl.program_id(1), tl.num_programs(1), tl.program_id(0)
    candidate = tl.load(candidates + place)
    begin, end = tl.load(starts + candidate), tl.load(starts + candidate + 1)
    gain = tl.zeros((ENTRIES,), tl.float64)
    for at in range(begin + part * ENTRIES, end, parts * ENTRIES):
        entries = at + tl.arange(0, ENTRIES)
        row = tl.load(rows + entries, entries < end, 0)
        saved = tl.load(reached + row) - tl.load(squares + entries, entries < end, 0.0)
        weight = tl.load(weights + row * weight_step)
        gain += tl.where((entries < end) & (saved > 0), saved * weight, 0.0)
    tl.store(gains + place * parts + part, tl.sum(gain))


@triton.jit(do_not_specialize=["count", "turn", "owner"])
def adopt_best(
    rows, squares, starts, candidates, reached, count, gains, winners, turn, owners, owner
):
    """Give the first candidate with the most gain those rows of its list that it is nearer to.

    The turn's line of `winners` gets that candidate, and the last one that was tried.
    """
    part, parts = tl.program_id(0), tl.num_programs(0)
    winner, most = tl.load(candidates), tl.full((), -1.0, tl.float64)
    for place in range(count):
        each = tl.arange(0, MOST_PARTS)
        gain = tl.sum(tl.load(gains + place * parts + each, each < parts, 0.0))
        winner = tl.where(gain > most, tl.load(candidates + place), winner)
        most = tl.maximum(gain, most)
    tl.store(winners + 2 * turn, winner)
    tl.store(winners + 2 * turn + 1, tl.load(candidates + count - 1))
    begin, end = tl.load(starts + winner), tl.load(starts + winner + 1)
    for at in range(begin + part * ENTRIES, end, parts * ENTRIES):
        entries = at + tl.arange(0, ENTRIES)
        row = tl.load(rows + entries, entries < end, 0)
        square = tl.load(squares + entries, entries < end, 0.0)
        closer = (entries < end) & (square < tl.load(reached + row, entries < end, 0.0))
        tl.debug_barrier()
        tl.store(reached + row, square, closer)
        tl.store(owners + row, owner, closer)


@triton.jit(do_not_specialize=["size", "count"])
def next_trials(drawn, hurdles, size, reached, candidates, count):
    """Replace the candidates by the next that clear their hurdles, or by none if too few do."""
    places = tl.arange(0, MOST_CANDIDATES)
    unused = (places > tl.load(candidates + count - 1)) & (places < size)
    squares = tl.load(reached + tl.load(drawn + places, unused, 0))
    passed = unused & (squares > tl.load(hurdles + places, unused, 0.0))
    ranks = tl.cumsum(passed.to(tl.int32), 0) - 1
    tl.debug_barrier()
    if tl.max(ranks) + 1 >= count:
        tl.store(candidates + ranks, places, passed & (ranks < count))
    else:
        tl.store(candidates + places, size, places < count)
