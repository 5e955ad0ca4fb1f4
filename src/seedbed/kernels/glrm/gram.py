"""The two passes of the closed form: A'A, and then A times a narrow matrix."""

from typing import Any

import numpy as np

from seedbed.kernels.glrm.cells import Cells, read_rows
from seedbed.kernels.glrm.lines import ROWS, add_product, after, clear, first_line
from seedbed.kernels.jit import helper, inlined, kernel
from seedbed.kernels.target import TILE
from seedbed.kernels.vectors import (
    OCTET,
    as_doubles,
    as_floats,
    float_tile,
    fused,
    load_octet,
    load_tile,
    magnitude,
    octet,
    offset,
    prefetch,
    store,
    store_first,
    total,
)

_STRIP = 32
#: Rows whose products are summed in float32 before they join the float64 sums.
SINGLE_RUN = 4 * ROWS


@kernel
def write_gram(cells: Cells, gram: np.ndarray, scratch: np.ndarray) -> None:
    """Write A'A, at least its lower triangle, to a square whose side is padded to octets."""
    stride, rows, one = len(gram), first_line(scratch), np.int64(1)
    clear(rows, ROWS * stride)
    clear(offset(gram, 0), gram.size)
    for first in range(0, cells.height, ROWS):
        height = min(ROWS, cells.height - first)
        read_rows(cells, first, height, rows, stride)
        for at in range(0, stride, _STRIP):
            corner, strip = offset(gram, at * stride + at), offset(rows, at)
            shape = (len(cells.shift) - at, height, min(_STRIP, stride - at))
            add_product((corner, stride), (strip, one, stride), (strip, stride), shape)


@inlined
def _add_singles(out: Any, at: int, sums: Any, spare: Any) -> None:
    store(spare, 0, sums)
    for part in range(0, TILE, OCTET):
        store(out, at + part, load_octet(out, at + part) + octet(load_octet(spare, part)))


@helper
def _add_patch(out: Any, stride: int, left: Any, right: Any, height: int, spare: Any) -> None:
    """The products of an octet of columns with a tile of them. Both have rows a tile apart."""
    for at in range(0, OCTET * stride, stride):
        for part in range(0, TILE, OCTET):
            prefetch(out, at + part)
    a = b = c = d = e = f = g = h = float_tile(0.0)
    for row in range(height):
        strip, x = load_tile(right, row * TILE), offset(left, row * TILE)
        a, b = fused(x[0], strip, a), fused(x[1], strip, b)
        c, d = fused(x[2], strip, c), fused(x[3], strip, d)
        e, f = fused(x[4], strip, e), fused(x[5], strip, f)
        g, h = fused(x[6], strip, g), fused(x[7], strip, h)
    for index, sums in enumerate((a, b, c, d, e, f, g, h)):
        _add_singles(out, index * stride, sums, spare)


@kernel
def write_single_gram(cells: Cells, gram: np.ndarray, scratch: np.ndarray) -> None:
    """As `write_gram`, with float32 products, for a side that is padded to tiles."""
    side, row = len(gram), first_line(scratch)
    spare = as_floats(offset(row, side))
    strips = offset(spare, TILE)
    clear(row, side)
    clear(offset(gram, 0), gram.size)
    for first in range(0, cells.height, SINGLE_RUN):
        height = min(SINGLE_RUN, cells.height - first)
        for index in range(height):
            read_rows(cells, first + index, np.int64(1), row, side)
            for at in range(0, side, TILE):
                store(strips, at * SINGLE_RUN + index * TILE, load_tile(row, at))
        for at in range(0, side, TILE):
            right = offset(strips, at * SINGLE_RUN)
            for down in range(at, len(cells.shift), OCTET):
                left = offset(strips, (down - down % TILE) * SINGLE_RUN + down % TILE)
                _add_patch(offset(gram, down * side + at), side, left, right, height, spare)


@helper
def multiply_sparse(cells: Cells, span: Any, tile: Any, wide: Any, back: bool) -> None:
    """tile += A @ wide or, going `back`, wide += A' @ tile, for the rows in `span` (first, height).

    `tile` and `wide` are (pointer, row stride).
    """
    (first, height), stride = span, tile[1]
    for row in range(height):
        for at in range(cells.starts[first + row], cells.starts[first + row + 1]):
            column = cells.places[at]
            value = as_doubles(cells.address)[at] * cells.factor[column]
            to, source = offset(tile[0], row * stride), offset(wide[0], column * stride)
            if back:
                to, source = source, to
            for part in range(0, stride, OCTET):
                store(to, part, fused(value, load_octet(source, part), load_octet(to, part)))


@helper
def multiply_tile(
    cells: Cells, stays_sparse: bool, span: Any, factors: np.ndarray, out: Any, table: Any
) -> None:
    """out = A @ factors. Unless the rows stay sparse, they are left in `table`."""
    (first, height), (width, stride) = span, factors.shape
    wide = (offset(factors, 0), stride)
    clear(out, ROWS * stride)
    if stays_sparse:
        multiply_sparse(cells, span, (out, stride), wide, not stays_sparse)
    else:
        read_rows(cells, first, height, table, width)
        add_product((out, stride), (table, width, np.int64(1)), wide, (height, width, stride))


@kernel
def multiply_rows(
    cells: Cells, stays_sparse: bool, factors: np.ndarray, out: np.ndarray, scratch: np.ndarray
) -> float:
    """out = A @ factors, whose width is padded to octets. Returns the sum of its magnitudes."""
    sizes = octet(0.0)
    rank, stride, tile = out.shape[1], factors.shape[1], first_line(scratch)
    for first in range(0, cells.height, ROWS):
        height = min(ROWS, cells.height - first)
        multiply_tile(cells, stays_sparse, (first, height), factors, tile, after(tile, stride))
        for row in range(height):
            for at in range(0, rank, OCTET):
                values = load_octet(tile, row * stride + at)
                store_first(out, (first + row) * rank + at, values, rank - at)
                sizes = sizes + magnitude(values)
    return total(sizes)
