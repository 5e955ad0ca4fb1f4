"""The pass for quadratic loss without gaps, where every row has the same Hessian, 2YY'.

The table enters only through the products AY' and A'X, so sparse zeros cost nothing.
"""

from typing import Any

import numpy as np

from seedbed.kernels.glrm.cells import Cells
from seedbed.kernels.glrm.gram import multiply_sparse, multiply_tile
from seedbed.kernels.glrm.lines import (
    ROWS,
    add_product,
    after,
    clear,
    first_line,
    get,
    line_of,
    padded,
    sizing,
    to_lines,
    to_rows,
)
from seedbed.kernels.glrm.models import (
    RIDGE,
    Model,
    Penalty,
    add_hessian_times,
    copy_lines,
    copy_where,
    first_rows,
    minimize,
    spare_lines,
    start_tile,
    total_penalty,
)
from seedbed.kernels.jit import helper, kernel
from seedbed.kernels.vectors import (
    bits,
    offset,
)

#: A row has settled when a round moves it by less than the root of this share of its length.
_SETTLED = 1e-19


@sizing
def complete_lines(rank: int, dense_width: int) -> int:
    """Lines of scratch for `step_complete`."""
    return 3 * rank + spare_lines(rank) + padded(rank) + dense_width + 1


@helper
def _settle(model: Model, penalty: Penalty, x: Any, pulls: Any, active: int, work: Any) -> None:
    rank, trial, (rounds, effort) = model.rank, after(pulls, model.rank), work
    for _ in range(rounds):
        copy_lines(model.slope, pulls, rank)
        add_hessian_times(model, x, model.slope)
        copy_lines(trial, x, rank)
        minimize(model, penalty, model.hessian, trial, effort)
        moved, length = line_of(0.0), line_of(0.0)
        for axis in range(rank):
            move, size = get(trial, axis) - get(x, axis), model.hessian[axis * (axis + 3) // 2]
            moved = moved + move * move * size
            length = length + get(trial, axis) * get(trial, axis) * size
        copy_where(active, x, trial, rank)
        active &= bits(moved > length * _SETTLED)
        if not active:
            break


@kernel
def step_complete(
    cells: Cells,
    stays_sparse: bool,
    factors: np.ndarray,
    hessian: np.ndarray,
    penalty: Penalty,
    tiles: tuple[np.ndarray, np.ndarray, np.ndarray],
    momentum: float,
    work: tuple[int, int],
    products: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """Improve X, write [A X]'X to `products` unless that is empty, and return X's penalty.

    `tiles` are the new, present and previous X. A @ `factors` is the slope at zero or, for RIDGE,
    X itself. `work` is the most rounds, and the sweeps in each.
    """
    (width, stride), rank, one = factors.shape, tiles[0].shape[1], np.int64(1)
    pulls = first_line(scratch)
    slope, spare = after(pulls, 2 * rank), after(pulls, 3 * rank)
    model = Model(rank, slope, offset(hessian, 0), rank > 0, spare)
    by_row = (after(spare, spare_lines(rank)), stride)
    table = after(by_row[0], stride)
    penalties = 0.0
    clear(offset(products, 0), products.size)
    for first in range(0, cells.height, ROWS):
        height, at = min(ROWS, cells.height - first), first * rank
        x = offset(tiles[0], at)
        multiply_tile(cells, stays_sparse, (first, height), factors, by_row[0], table)
        if penalty.method == RIDGE:
            to_lines(x, by_row[0], stride, np.int64(ROWS), rank)
        else:
            to_lines(pulls, by_row[0], stride, np.int64(ROWS), rank)
            start_tile(x, offset(tiles[1], at), offset(tiles[2], at), momentum, penalty, model)
            _settle(model, penalty, x, pulls, first_rows(height), work)
            to_rows(by_row[0], stride, x, height, rank)
        penalties += total_penalty(penalty, x, model, height)
        if len(products):
            crossed, gram = (
                (offset(products, 0), stride),
                (offset(products, width * stride), stride),
            )
            add_product(gram, (by_row[0], one, stride), by_row, (rank, height, stride))
            if stays_sparse:
                multiply_sparse(cells, (first, height), by_row, crossed, stays_sparse)
            else:
                add_product(crossed, (table, one, width), by_row, (width, height, stride))
    return penalties
