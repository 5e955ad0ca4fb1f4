"""Reading rows in float64, and the distance that decides every label, bit for bit as on the CPU.

Rows are five arguments: `cells, by_column, by_row, row_step, width`. A step of 0 makes one
number serve every row, so that plain and scaled rows share a compilation. A program measures
`ROWS` rows, and has the loads of `OCTETS` times eight columns in flight.
"""

import triton
import triton.language as tl

from seedbed.kernels.gpu.counters import DOUBTFUL, FAULT

INF = tl.constexpr(float("inf"))
_NO_MARK = tl.constexpr(2**31 - 1)


@triton.jit
def read(cells, by_column, by_row, row_step, width, rows, columns, mask):
    """Cells in the working space, and 0 outside `mask`. `rows` must all exist."""
    values = tl.load(cells + rows.to(tl.int64) * width + columns, mask, 0.0)
    if values.dtype != tl.float64:
        values = values.to(tl.float32)
    values = values.to(tl.float64) * tl.load(by_column + columns, columns < width, 0.0)
    return values * tl.load(by_row + rows * row_step)


@triton.jit
def squares_between(
    cells, by_column, by_row, row_step, width, rows, points, which, live, OCTETS: tl.constexpr
):
    """Eight running sums, joined in pairs, and then the last columns one by one."""
    ROWS: tl.constexpr = rows.shape[0]
    starts, whole = points + which.to(tl.int64) * width, width // 8 * 8
    sums = tl.zeros((ROWS, 8), tl.float64)
    for first in range(0, whole, 8 * OCTETS):
        for octet in tl.static_range(OCTETS):
            columns = (first + 8 * octet + tl.arange(0, 8))[None, :]
            mask = live[:, None] & (columns < whole)
            gaps = read(cells, by_column, by_row, row_step, width, rows[:, None], columns, mask)
            gaps -= tl.load(starts[:, None] + columns, mask, 0.0)
            sums += gaps * gaps
    fours = tl.sum(tl.reshape(sums, (ROWS, 4, 2)), 2)
    total = tl.sum(tl.sum(tl.reshape(fours, (ROWS, 2, 2)), 2), 1)
    for column in range(whole, width):
        gap = read(cells, by_column, by_row, row_step, width, rows, column, live)
        gap -= tl.load(starts + column, live, 0.0)
        total += gap * gap
    return total


@triton.jit(do_not_specialize=["row_step", "label_step", "height"])
def own_squares(
    cells, by_column, by_row, row_step, width, points, labels, label_step, out, height,
    ROWS: tl.constexpr, OCTETS: tl.constexpr,
):  # fmt: skip
    """Each row's squared distance to the point that its label names."""
    places = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    rows, live = tl.minimum(places, height - 1), places < height
    which = tl.load(labels + rows * label_step)
    found = squares_between(
        cells, by_column, by_row, row_step, width, rows, points, which, live, OCTETS
    )
    tl.store(out + places, found, live)


@triton.jit(do_not_specialize=["row_step", "count", "height"])
def all_distances(
    cells, by_column, by_row, row_step, width, points, count, out, fault, height,
    ROWS: tl.constexpr, OCTETS: tl.constexpr,
):  # fmt: skip
    places = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    rows, live = tl.minimum(places // count, height - 1), places // count < height
    which = places % count
    found = squares_between(
        cells, by_column, by_row, row_step, width, rows, points, which, live, OCTETS
    )
    tl.store(out + places, tl.sqrt(found).to(out.dtype.element_ty), live)
    tl.store(fault + 0 * places, 1, live & ~(found < INF))


@triton.jit
def _next_mark(marks, words, after, live):
    """Each row's first marked point past `after`. `marks` points to each row's words."""
    ROWS: tl.constexpr = after.shape[0]
    WORDS: tl.constexpr = 512 // ROWS
    found = tl.full((ROWS,), _NO_MARK, tl.int32)
    for first in range(0, words, WORDS):
        word = (first + tl.arange(0, WORDS))[None, :]
        passed = tl.maximum(after[:, None] - 32 * word + 1, 0)
        bits = tl.load(marks[:, None] + word, live[:, None] & (word < words) & (passed < 32), 0)
        bits &= tl.full((ROWS, WORDS), -1, tl.int32) << tl.minimum(passed, 31)
        lowest = (bits & (0 - bits)).to(tl.float32).to(tl.int32, bitcast=True)
        point = 32 * word + ((lowest >> 23) & 255) - 127
        found = tl.minimum(found, tl.min(tl.where(bits != 0, point, _NO_MARK), 1))
    return found


@triton.jit(do_not_specialize=["row_step", "words", "most"])
def decide(
    cells, by_column, by_row, row_step, width,
    points, frame, marks, words, listed, counters, most, labels, bounds,
    ROWS: tl.constexpr, OCTETS: tl.constexpr,
):  # fmt: skip
    """Label doubtful rows with the nearest of their marked points, and of equals the first.

    `bounds` comes with the radius that marked them, and leaves as a bound below the runner-up.
    """
    count = tl.minimum(tl.load(counters + DOUBTFUL), most)
    for start in range(tl.program_id(0) * ROWS, count, tl.num_programs(0) * ROWS):
        places = start + tl.arange(0, ROWS)
        rows, inside = tl.load(listed + tl.minimum(places, count - 1)), places < count
        own_marks, label = marks + places.to(tl.int64) * words, tl.zeros((ROWS,), tl.int32)
        best, second = tl.full((ROWS,), INF, tl.float64), tl.full((ROWS,), INF, tl.float64)
        point = _next_mark(own_marks, words, label - 1, inside)
        while tl.min(point) < _NO_MARK:
            live = point < _NO_MARK
            point = tl.where(live, point, 0)
            found = squares_between(
                cells, by_column, by_row, row_step, width, rows, points, point, live, OCTETS
            )
            found = tl.where(live, found, INF)
            closer = found < best
            second = tl.where(closer, best, tl.where(found < second, found, second))
            best, label = tl.where(closer, found, best), tl.where(closer, point, label)
            point = _next_mark(own_marks, words, point, live)
        runner_up = (tl.sqrt(second) * tl.load(frame + width)).to(tl.float32)
        bound = tl.minimum(tl.minimum(runner_up, tl.load(bounds + rows)), 2.0**60)
        tl.debug_barrier()
        tl.store(bounds + rows, tl.maximum(bound * (1 - 2.0**-20) - 2.0**-60, 0.0), inside)
        tl.store(labels + rows, label, inside)
        tl.store(counters + FAULT + 0 * places, 1, inside & ~(best < INF))


@triton.jit(do_not_specialize=["row_step", "words", "listed", "count"])
def list_marked(
    cells, by_column, by_row, row_step, width,
    points, marks, words, listed, count, starts, out_rows, out_points, out_squares,
    ROWS: tl.constexpr, OCTETS: tl.constexpr,
):  # fmt: skip
    """Measure every marked pair. Those of the i-th listed row are written from `starts[i]` on."""
    places = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    rows, inside = tl.load(listed + tl.minimum(places, count - 1)), places < count
    marks += places.to(tl.int64) * words
    at = tl.load(starts + places, inside, 0)
    point = _next_mark(marks, words, tl.full((ROWS,), -1, tl.int32), inside)
    while tl.min(point) < _NO_MARK:
        live = point < _NO_MARK
        point = tl.where(live, point, 0)
        found = squares_between(
            cells, by_column, by_row, row_step, width, rows, points, point, live, OCTETS
        )
        tl.store(out_rows + at, rows, live)
        tl.store(out_points + at, point, live)
        tl.store(out_squares + at, found, live)
        point, at = _next_mark(marks, words, point, live), at + 1
