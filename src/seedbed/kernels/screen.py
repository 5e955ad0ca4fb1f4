"""The screen: narrow copies of rows and centres, and proven bounds from their scores.

All of it is in one frame, (value - origin) * scale, which keeps float32 in range. There are two
forms; docs/exactness.md derives their margins.

- Floats: a record is the row in float32, and a score is a squared distance.
- Bytes: a record is the row rounded to bytes, then the size of one unit, the length of what
  rounding lost, and the squared length. A score is a lower bound on |c|^2 - 2 x.c.
"""

from typing import Any, NamedTuple

import numpy as np

from seedbed.kernels.jit import helper, inlined, kernel
from seedbed.kernels.rows import DenseRows, any_octet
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
)
from seedbed.kernels.vectors import (
    OCTET,
    as_bytes,
    as_doubles,
    as_floats,
    as_ints,
    float_tile,
    gather,
    greatest,
    int_tile,
    least,
    load_octet,
    load_tile,
    magnitude,
    octet,
    offset,
    peak,
    root,
    store,
    store_first,
    total,
    where,
)

#: Words after the bytes of a record.
BYTE_EXTRAS = 3
#: No lower bound exceeds this. Rows longer than it, and centres twice as long, go unscreened.
REACH = 2.0**54
#: Covers whatever underflows.
TINY = 2.0**-50
#: Four times the relative error of rounding a row or centre to float32.
CAST = 2.0**-22
#: Share of |x|^2 + |c|^2 that covers the float32 operations around a product of bytes.
SHAVE = 2.0**-19
#: Factors that push a bound past the rounding of the few operations that made it.
UP, DOWN = 1 + 2.0**-21, 1 - 2.0**-21

_BYTE_ZERO = BYTE_LEVELS + 1
_TO_INTEGER = 1.5 * 2.0**52


class Screen(NamedTuple):
    in_bytes: int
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
def _framed(rows: DenseRows, row: int, column: int, screen: Screen) -> Any:
    origin = load_octet(as_doubles(screen.origin), column)
    return (any_octet(rows, row, column) - origin) * screen.scale


@helper
def encode_rows(rows: DenseRows, screen: Screen, begin: int, end: int, records: Any) -> None:
    """Write the records of a run of rows."""
    for row in range(begin, end):
        record = offset(records, (row - begin) * screen.stride)
        if not screen.in_bytes:
            for column in range(0, rows.width, OCTET):
                store_first(record, column, _framed(rows, row, column, screen), rows.width - column)
            continue
        squares = largest = lost = octet(0.0)
        for column in range(0, rows.width, OCTET):
            values = _framed(rows, row, column, screen)
            squares, largest = squares + values * values, greatest(magnitude(values), largest)
        square = total(squares)
        unit = np.float64(np.float32(max(peak(largest), TINY) / BYTE_LEVELS))
        per_unit = 1.0 / unit
        for column in range(0, rows.width, OCTET):
            values = _framed(rows, row, column, screen)
            levels = (values * per_unit + _TO_INTEGER) - _TO_INTEGER
            store(as_bytes(record), column, levels + _BYTE_ZERO)
            residual = values - levels * unit
            lost = lost + residual * residual
        record[screen.words] = unit
        record[screen.words + 1] = root(total(lost))
        record[screen.words + 2] = square


@kernel
def encode(rows: DenseRows, screen: Screen, begin: int, end: int) -> None:
    """Fill in the stored records."""
    encode_rows(rows, screen, begin, end, offset(as_floats(screen.records), begin * screen.stride))


@inlined
def block_records(rows: DenseRows, screen: Screen, start: int, count: int, staging: Any) -> Any:
    if screen.records:
        return offset(as_floats(screen.records), start * screen.stride)
    encode_rows(rows, screen, start, start + count, staging)
    return staging


@kernel
def fill_bank(
    centers: DenseRows, screen: Screen, bank: Bank, stale: np.ndarray, record: np.ndarray
) -> None:
    """Encode each slot whose entry in `stale` is 1, and put out of reach each where it is -1."""
    for slot in range(len(stale)):
        if not stale[slot]:
            continue
        terms = offset(bank.terms, slot * TERMS)
        words = offset(bank.words, (slot - slot % STEP) * screen.words + slot % STEP)
        square = np.inf
        if stale[slot] > 0:
            center = np.int64(bank.center_of[slot])
            encode_rows(centers, screen, center, center + 1, offset(record, 0))
            square = 0.0
            for word in range(0 if screen.in_bytes else screen.words):
                square += np.float64(record[word]) * record[word]
                words[word * STEP] = record[word]
            if screen.in_bytes:
                square = record[screen.words + 2]
        if not square < 4 * REACH * REACH:
            for term in range(TERMS):
                terms[term] = 0.0
            for word in range(screen.words):
                words[word * STEP] = 0.0 if screen.in_bytes else np.inf
            terms[SQUARE] = np.inf
            continue
        residual = 0.0
        if screen.in_bytes:
            levels = -4 * screen.words * _BYTE_ZERO
            for column in range(4 * screen.words):
                levels += as_bytes(record)[column]
            for word in range(screen.words):
                centered = as_ints(record)[word] + (128 - _BYTE_ZERO) * 0x01010101
                as_ints(words)[word * STEP] = centered ^ 0x80808080
            as_ints(terms)[BIAS] = -_BYTE_ZERO * levels
            terms[UNIT], residual = -2 * record[screen.words], record[screen.words + 1]
        terms[SQUARE] = square * (1 - SHAVE)
        terms[LENGTH], terms[RESIDUAL] = -2 * (root(square) + residual), -2 * residual


@inlined
def row_terms(screen: Screen, panel: Any) -> tuple[Any, Any, Any]:
    """For a panel's rows: the length, what makes a score a squared distance, and the slack."""
    if screen.in_bytes:
        square = load_tile(panel, (screen.words + 2) * TILE)
        length = root(square)
        base, slack = square * (1 - SHAVE), float_tile(TINY)
    else:
        square = float_tile(0.0)
        for word in range(screen.words):
            values = load_tile(panel, word * TILE)
            square = square + values * values
        length = root(square)
        base, slack = float_tile(0.0), length * CAST + TINY
    return length, base, where(length < REACH, slack, np.inf)


@inlined
def step_scores(screen: Screen, bank: Bank, panel: Any, length: Any, slot: int) -> Any:
    centers = offset(bank.words, slot * screen.words)
    if screen.in_bytes:
        return byte_scores(panel, screen.words, centers, offset(bank.terms, slot * TERMS), length)
    return float_scores(panel, screen.words, centers)


@inlined
def scan_group(screen: Screen, bank: Bank, panel: Any, length: Any, group: int) -> Any:
    """The least two scores in a group, and the slot of the least."""
    begin = group << bank.shift
    first = second = float_tile(np.inf)
    winner = int_tile(begin)
    for slot in range(begin, min(begin + (1 << bank.shift), len(bank.center_of)), STEP):
        scores = step_scores(screen, bank, panel, length, slot)
        first, second, winner = keep_two_least(scores, slot, first, second, winner)
    return first, second, winner


@inlined
def drift_share(screen: Screen) -> float:
    """The most that float32 arithmetic can change a distance by, as a share of it."""
    return (16 if screen.in_bytes else screen.words + 16) * 2.0**-24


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
    if screen.in_bytes:
        residual = gather(offset(bank.terms, RESIDUAL), spare) * -0.5
        row_length, row_residual = load_tile(extras, 0), load_tile(extras, TILE)
        square = square + (row_residual * length + row_length * residual) * 4.0
        square = square + (row_length * row_length + length * length) * (3 * SHAVE)
        square = where(row_length < REACH, square, np.inf)
        length = float_tile(0.0)
    return least((root(square) + length * CAST + TINY) * (1 + drift_share(screen)), np.inf)
