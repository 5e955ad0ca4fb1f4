"""A block of the table as kernels see it, and reading its tiles in working units."""

from typing import Any, NamedTuple

import numpy as np

from seedbed.kernels.glrm.lines import clear, first_line, padded
from seedbed.kernels.jit import helper, inlined, kernel
from seedbed.kernels.rows import DenseRows, any_octet, full_octet
from seedbed.kernels.vectors import (
    OCTET,
    as_doubles,
    as_floats,
    fused,
    greatest,
    least,
    load_first,
    load_octet,
    octet,
    offset,
    prefetch,
    store,
    store_first,
    where,
)

#: How cells are stored: dense with NaN for gaps, or CSR whose absent cells are zeros or gaps.
DOUBLES, SINGLES, HALVES, BYTES, SPARSE_ZEROS, SPARSE_GAPS = range(6)
_AHEAD = 512


class Cells(NamedTuple):
    form: int
    height: int
    address: int  #: of the block's first value; sparse values are float64
    starts: np.ndarray  #: CSR row pointers
    places: np.ndarray  #: CSR column indices
    shift: np.ndarray  #: a working value is (value - shift) * factor
    factor: np.ndarray


@inlined
def _scale_row(out: Any, values: Any, shift: Any, factor: Any, width: int) -> None:
    for at in range(0, width - OCTET + 1, OCTET):
        prefetch(values, at + _AHEAD)
        given = octet(load_octet(values, at))
        store(out, at, (given - load_octet(shift, at)) * load_octet(factor, at))
    for column in range(width - width % OCTET, width):
        out[column] = (values[column] - shift[column]) * factor[column]


@inlined
def _scale_narrow_row(out: Any, cells: Cells, row: int) -> None:
    width, shift, factor = len(cells.shift), offset(cells.shift, 0), offset(cells.factor, 0)
    none: Any = np.int64(0)
    rows = DenseRows(cells.address, 1 + (cells.form == HALVES), cells.height, width, none, none)
    for at in range(0, width - OCTET + 1, OCTET):
        store(out, at, (full_octet(rows, row, at) - load_octet(shift, at)) * load_octet(factor, at))
    rest = width % OCTET
    if rest:
        at = width - rest
        given = any_octet(rows, row, at) - load_first(shift, at, rest)
        store_first(out, at, given * load_first(factor, at, rest), rest)


@helper
def read_rows(cells: Cells, first: int, height: int, out: Any, stride: int) -> None:
    """Write rows out in full, `stride` apart. Not for SPARSE_GAPS."""
    width, shift, factor = len(cells.shift), offset(cells.shift, 0), offset(cells.factor, 0)
    for row in range(first, first + height):
        to = offset(out, (row - first) * stride)
        if cells.form == DOUBLES:
            _scale_row(to, offset(as_doubles(cells.address), row * width), shift, factor, width)
        elif cells.form == SINGLES:
            _scale_row(to, offset(as_floats(cells.address), row * width), shift, factor, width)
        elif cells.form != SPARSE_ZEROS:
            _scale_narrow_row(to, cells, row)
        else:
            for column in range(width):
                to[column] = -shift[column] * factor[column]
            for at in range(cells.starts[row], cells.starts[row + 1]):
                column = cells.places[at]
                to[column] = (as_doubles(cells.address)[at] - shift[column]) * factor[column]


@kernel
def describe_columns(cells: Cells, out: np.ndarray, scratch: np.ndarray) -> None:
    """Over each column's observed cells: count, origin, sum and squares about it, least, most."""
    width, values = len(cells.shift), first_line(scratch)
    count, origin, sums = offset(out, 0), offset(out, width), offset(out, 2 * width)
    squares, lowest, highest = offset(sums, width), offset(sums, 2 * width), offset(sums, 3 * width)
    clear(count, 4 * width)
    for column in range(width):
        lowest[column], highest[column] = np.inf, -np.inf
    stride, step = padded(width), len(scratch) // padded(width) - 1
    for first in range(0, cells.height, step):
        height = min(step, cells.height - first)
        read_rows(cells, first, height, values, stride)
        for at in range(0, width, OCTET):
            n, zero = load_first(count, at, width - at), load_first(origin, at, width - at)
            s, q = load_first(sums, at, width - at), load_first(squares, at, width - at)
            low, high = load_first(lowest, at, width - at), load_first(highest, at, width - at)
            for row in range(height):
                value = load_octet(values, row * stride + at)
                seen = value == value
                zero = where(n > 0.0, zero, where(seen, value, 0.0))
                gap = where(seen, value - zero, 0.0)
                n, s, q = where(seen, n + 1.0, n), s + gap, fused(gap, gap, q)
                low, high = least(value, low), greatest(value, high)
            store_first(count, at, n, width - at)
            store_first(origin, at, zero, width - at)
            store_first(sums, at, s, width - at)
            store_first(squares, at, q, width - at)
            store_first(lowest, at, low, width - at)
            store_first(highest, at, high, width - at)
