"""Figures for each column or row, from which the working space is made."""

from typing import Any

import numpy as np

from seedbed.kernels.jit import kernel
from seedbed.kernels.rows import DenseRows, Rows, SparseRows, any_octet, by_layout, weight_of
from seedbed.kernels.vectors import OCTET, load_octet, offset, store


def _dense_gaps(rows: DenseRows, row: int, weight: float, center: Any, out: np.ndarray) -> None:
    for column in range(0, rows.width, OCTET):
        gap = any_octet(rows, row, column) - load_octet(center, column)
        for power, term in enumerate((gap * 0.0 + weight, gap * weight, gap * gap * weight)):
            at = power * out.shape[1] + column
            store(out, at, load_octet(out, at) + term)


def _sparse_gaps(rows: SparseRows, row: int, weight: float, center: Any, out: np.ndarray) -> None:
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        column = rows.columns[entry]
        gap = rows.values[entry] - center[column]
        out[0, column] += weight
        out[1, column] += weight * gap
        out[2, column] += weight * gap * gap


_add_gaps = by_layout(_dense_gaps, _sparse_gaps)


@kernel
def column_moments(rows: Rows, weights: np.ndarray, center: np.ndarray, out: np.ndarray) -> float:
    """Add the stored cells' weight, gap from `center` and squared gap to the three lines of `out`.

    Those and `center` are padded to whole octets. Returns the weight of all rows.
    """
    whole = 0.0
    for row in range(rows.height):
        weight = weight_of(weights, row)
        if weight:
            _add_gaps(rows, row, weight, offset(center, 0), out)
            whole += weight
    return whole
