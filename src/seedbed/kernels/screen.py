"""The screen: narrow copies of rows and centres, and proven bounds from their scores.

All of it is in one frame, (value - origin) * scale, which keeps float32 in range. A form is
named by the values in a 32-bit word; docs/exactness.md derives the margins.

- FLOATS: a record is the row in float32, and a score is a squared distance.
- SHORTS and BYTES: a record is the row rounded to integers, then the size of one unit, the length
  of what rounding lost, and the squared length. A score is a lower bound on |c|^2 - 2 x.c.
"""

from typing import Any, NamedTuple

import numpy as np

from seedbed.kernels.jit import helper, inlined, kernel
from seedbed.kernels.rows import DenseRows, any_octet, full_octet
from seedbed.kernels.sharing import Piece, shared
from seedbed.kernels.target import BYTE_LEVELS, STEP, TILE
from seedbed.kernels.tiles import (
    BIAS,
    LENGTH,
    RESIDUAL,
    SQUARE,
    TERMS,
    UNIT,
    byte_scores,
    float_scores,
    keep_two_least,
    short_scores,
)
from seedbed.kernels.vectors import (
    OCTET,
    as_bytes,
    as_doubles,
    as_floats,
    as_ints,
    as_shorts,
    float_tile,
    gather,
    greatest,
    int_tile,
    least,
    load_octet,
    load_tile,
    magnitude,
    multiply_add,
    octet,
    offset,
    on_stack,
    peak,
    prefetch,
    root,
    store,
    store_first,
    total,
    where,
)

FLOATS, SHORTS, BYTES = 1, 2, 4
#: Words after the integers of a record.
EXTRAS = 3
#: No lower bound exceeds this. Rows longer than it, and centres twice as long, go unscreened.
REACH = 2.0**54
#: Covers whatever underflows.
TINY = 2.0**-50
#: Four times the relative error of rounding a row or centre to float32.
CAST = 2.0**-22
#: Share of |x|^2 + |c|^2 that covers the float32 operations around a product of integers.
SHAVE = 2.0**-19
#: Factors that push a bound past the rounding of the few operations that made it.
UP, DOWN = 1 + 2.0**-21, 1 - 2.0**-21

_BYTE_ZERO = BYTE_LEVELS + 1
_TO_INTEGER = 1.5 * 2.0**23
#: No row of shorts is longer, so that the product of two fits in 32 bits.
_SHORT_LENGTH = 46_000


class Screen(NamedTuple):
    form: int
    words: int  # of a record, that are multiplied
    stride: int  # of a record, in all
    records: int  # their address, or 0 if each block is encoded when it is needed
    origin: int  # the address of float64 values, padded to whole octets
    scale: float


class Bank(NamedTuple):
    """Centres in slots, laid out for the tiles. Groups are runs of 2**shift slots."""

    words: np.ndarray  # [step, word, slot in step]
    terms: np.ndarray  # [slot, term]
    center_of: np.ndarray  # -1 for an unused slot
    shift: int


@inlined
def _frame_row(rows: DenseRows, row: int, screen: Screen, out: Any) -> Any:
    """Write a row in float32, and return its squared length, lane by lane."""
    origin, whole, squares = as_doubles(screen.origin), rows.width & -OCTET, octet(0.0)
    for column in range(0, whole, OCTET):
        values = (full_octet(rows, row, column) - load_octet(origin, column)) * screen.scale
        store(out, column, values)
        squares = multiply_add(values, values, squares)
    if whole < rows.width:
        values = (any_octet(rows, row, whole) - load_octet(origin, whole)) * screen.scale
        store_first(out, whole, values, rows.width - whole)
        squares = multiply_add(values, values, squares)
    return squares


@helper
def encode_rows(rows: DenseRows, screen: Screen, begin: int, end: int, records: Any) -> None:
    """Write the records of a run of rows."""
    rounds, size = screen.form != FLOATS, rows.width * rows.item_size
    padded = (rows.width + TILE - 1) & -TILE
    floats = as_floats(on_stack(4 * (padded if rounds else TILE)))
    if rounds:
        store(floats, padded - TILE, float_tile(0.0))
    for row in range(begin, end):
        record = offset(records, (row - begin) * screen.stride)
        squares = _frame_row(rows, row, screen, floats if rounds else record)
        if not rounds:
            continue
        for line in range(2 * size, 3 * size, 64):
            prefetch(as_bytes(rows.address), row * size + line)
        largest = lost = float_tile(0.0)
        for column in range(0, padded, TILE):
            largest = greatest(magnitude(load_tile(floats, column)), largest)
        square, top = total(squares), max(peak(largest), TINY)
        unit = np.float32(top / BYTE_LEVELS)
        if screen.form == SHORTS:
            unit = np.float32(max(top / 32_760, root(square) / _SHORT_LENGTH))
        for column in range(0, padded, TILE):
            values, left = load_tile(floats, column), screen.words * screen.form - column
            levels = multiply_add(values, 1 / unit, _TO_INTEGER) - _TO_INTEGER
            if screen.form == SHORTS:
                store_first(as_shorts(record), column, levels, left)
            else:
                store_first(as_bytes(record), column, levels + _BYTE_ZERO, left)
            residual = multiply_add(levels, -unit, values)
            lost = multiply_add(residual, residual, lost)
        record[screen.words] = unit
        record[screen.words + 1] = root(total(lost)) * 1.001 + root(square) * CAST + TINY
        record[screen.words + 2] = square


@shared
def encode(rows: DenseRows, screen: Screen, piece: Piece) -> None:
    """Fill in the stored records."""
    encode_rows(
        rows,
        screen,
        piece.begin,
        piece.end,
        offset(as_floats(screen.records), piece.begin * screen.stride),
    )


@inlined
def block_records(rows: DenseRows, screen: Screen, start: int, count: int, staging: Any) -> Any:
    if screen.records:
        return offset(as_floats(screen.records), start * screen.stride)
    encode_rows(rows, screen, start, start + count, staging)
    return staging


@kernel
def fill_bank(
    centers: DenseRows, screen: Screen, bank: Bank, stale: np.ndarray, room: np.ndarray
) -> None:
    """Encode each slot whose entry in `stale` is 1, and put out of reach each where it is -1."""
    record = as_floats(room)
    for slot in range(len(stale)):
        if not stale[slot]:
            continue
        terms = offset(bank.terms, slot * TERMS)
        words = offset(bank.words, (slot - slot % STEP) * screen.words + slot % STEP)
        square = np.inf
        if stale[slot] > 0:
            center = np.int64(bank.center_of[slot])
            encode_rows(centers, screen, center, center + 1, record)
            square = 0.0 if screen.form == FLOATS else record[screen.words + 2]
            for word in range(screen.words if screen.form == FLOATS else 0):
                square += np.float64(record[word]) * record[word]
        if not square < 4 * REACH * REACH:
            for term in range(TERMS):
                terms[term] = 0.0
            for word in range(screen.words):
                words[word * STEP] = np.inf if screen.form == FLOATS else 0.0
            terms[SQUARE] = np.inf
            continue
        if screen.form == BYTES:  # rows are unsigned and centres signed
            levels = -4 * screen.words * _BYTE_ZERO
            for column in range(4 * screen.words):
                levels += as_bytes(record)[column]
                as_bytes(record)[column] -= _BYTE_ZERO
            as_ints(terms)[BIAS] = -_BYTE_ZERO * levels
        for word in range(screen.words):
            as_ints(words)[word * STEP] = as_ints(record)[word]
        residual = 0.0
        if screen.form != FLOATS:
            terms[UNIT], residual = -2 * record[screen.words], record[screen.words + 1]
        terms[SQUARE] = square * (1 - SHAVE)
        terms[LENGTH], terms[RESIDUAL] = -2 * (root(square) + residual), -2 * residual


@inlined
def row_terms(screen: Screen, panel: Any) -> tuple[Any, Any, Any]:
    """For a panel's rows: the length, what makes a score a squared distance, and the slack."""
    if screen.form != FLOATS:
        square = load_tile(panel, (screen.words + 2) * TILE)
        length = root(square)
        base, slack = square * (1 - SHAVE), float_tile(TINY)
    else:
        square = float_tile(0.0)
        for word in range(screen.words):
            values = load_tile(panel, word * TILE)
            square = multiply_add(values, values, square)
        length = root(square)
        base, slack = float_tile(0.0), length * CAST + TINY
    return length, base, where(length < REACH, slack, np.inf)


@inlined
def step_scores(
    screen: Screen, bank: Bank, panel: Any, length: Any, slot: int, upcoming: tuple[Any, Any, int]
) -> Any:
    """`upcoming` is the records, the next tile's ids, and the slot that this tile began at."""
    records, ids, first_slot = upcoming
    ahead = records, screen.stride, ids, (slot - first_slot) // STEP * screen.words
    centers, terms = offset(bank.words, slot * screen.words), offset(bank.terms, slot * TERMS)
    if screen.form == BYTES:
        return byte_scores(panel, screen.words, centers, ahead, terms, length)
    if screen.form == SHORTS:
        return short_scores(panel, screen.words, centers, ahead, terms, length)
    return float_scores(panel, screen.words, centers, ahead)


@inlined
def scan_group(
    screen: Screen, bank: Bank, panel: Any, length: Any, group: int, upcoming: tuple[Any, Any, int]
) -> Any:
    """The least two scores in a group, and the slot of the least."""
    begin = group << bank.shift
    first = second = float_tile(np.inf)
    winner = int_tile(begin)
    for slot in range(begin, min(begin + (1 << bank.shift), len(bank.center_of)), STEP):
        scores = step_scores(screen, bank, panel, length, slot, upcoming)
        first, second, winner = keep_two_least(scores, slot, first, second, winner)
    return first, second, winner


@inlined
def drift_share(screen: Screen) -> float:
    """The most that float32 arithmetic can change a distance by, as a share of it."""
    return (screen.words + 16 if screen.form == FLOATS else 16) * 2.0**-24


@inlined
def lower_bound(screen: Screen, square: Any, slack: Any) -> Any:
    """A distance that the true one cannot be under. `square` is a score plus its base."""
    distance = root(least(greatest(square, 0.0), REACH * REACH))
    return greatest(distance * (1 - drift_share(screen)) - slack, 0.0)


@inlined
def square_limit(screen: Screen, distance: Any, slack: Any) -> Any:
    """A score plus its base above this proves that a centre is further than `distance`."""
    widened = (distance + slack) * (1 + 2 * drift_share(screen))
    return where(widened < REACH, widened * widened, np.inf)


@inlined
def upper_bound(
    screen: Screen, bank: Bank, square: Any, slots: Any, extras: Any, spare: Any
) -> Any:
    """A distance to the centres in `slots` that the true one cannot be over.

    `extras` points to the first row's residual, and `spare` is room for a tile of integers.
    """
    store(spare, 0, slots * TERMS)
    length = gather(offset(bank.terms, LENGTH), spare) * -0.5
    if screen.form != FLOATS:
        residual = gather(offset(bank.terms, RESIDUAL), spare) * -0.5
        row_length, row_residual = load_tile(extras, 0), load_tile(extras, TILE)
        square = square + (row_residual * length + row_length * residual) * 4.0
        square = square + (row_length * row_length + length * length) * (3 * SHAVE)
        square = where(row_length < REACH, square, np.inf)
        length = float_tile(0.0)
    return least((root(square) + length * CAST + TINY) * (1 + drift_share(screen)), np.inf)
