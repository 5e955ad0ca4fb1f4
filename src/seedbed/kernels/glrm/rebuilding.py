"""Rows of XY, and their errors against the table."""

import numpy as np

from seedbed.kernels.glrm.cells import Cells, read_rows
from seedbed.kernels.glrm.lines import add_product, first_line
from seedbed.kernels.jit import kernel
from seedbed.kernels.vectors import (
    OCTET,
    least,
    load_first,
    load_octet,
    offset,
    store,
    store_first,
    where,
)

#: Rows that are held at once.
RUN = 16


@kernel
def write_product(
    x: np.ndarray, wide: np.ndarray, offsets: np.ndarray, out: np.ndarray, scratch: np.ndarray
) -> None:
    """out = offsets + x @ wide, both padded to octets. A row's bits do not depend on the others."""
    (rank, stride), width = wide.shape, out.shape[1]
    tile, right = first_line(scratch), (offset(wide, 0), stride)
    for first in range(0, len(x), RUN):
        height, left = min(RUN, len(x) - first), (offset(x, first * rank), rank, np.int64(1))
        for row in range(height):
            for at in range(0, stride, OCTET):
                store(tile, row * stride + at, load_octet(offsets, at))
        add_product((tile, stride), left, right, (height, rank, stride))
        for row in range(height):
            for at in range(0, width, OCTET):
                values = load_octet(tile, row * stride + at)
                store_first(out, (first + row) * width + at, values, width - at)


@kernel
def add_errors(
    cells: Cells,
    start: int,
    found: np.ndarray,
    columns: np.ndarray,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Compare `found` with the rows from `start`, where neither has a gap.

    `columns` has each one's usual value and greatest error. `sums` gets its count, its squared
    errors and those of the usual value. Both are padded to octets.
    """
    width, stride, tile = found.shape[1], sums.shape[1], first_line(scratch)
    for first in range(0, len(found), RUN):
        height = min(RUN, len(found) - first)
        read_rows(cells, start + first, height, tile, stride)
        for at in range(0, width, OCTET):
            usual, most = load_octet(columns, at), load_octet(columns, stride + at)
            count, errors = load_octet(sums, at), load_octet(sums, stride + at)
            plain = load_octet(sums, 2 * stride + at)
            for row in range(height):
                wanted = load_first(tile, row * stride + at, width - at)
                gap = load_first(found, (first + row) * width + at, width - at) - wanted
                seen, other = gap == gap, usual - wanted
                count = where(seen, count + 1.0, count)
                errors = where(seen, errors + least(gap * gap, most), errors)
                plain = where(seen, plain + least(other * other, most), plain)
            store(sums, at, count)
            store(sums, stride + at, errors)
            store(sums, 2 * stride + at, plain)
