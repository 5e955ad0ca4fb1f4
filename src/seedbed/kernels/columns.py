"""Rows turned into tiles of columns, so that exact distances are taken a tile at a time.

Where rows are narrow or few, measuring all of them this way is quicker than screening.
"""

from typing import Any, NamedTuple

import numpy as np

from seedbed.kernels.jit import helper, inlined
from seedbed.kernels.nearest import load_panel
from seedbed.kernels.rows import DenseRows, copy_row, is_plain
from seedbed.kernels.sharing import Piece, shared
from seedbed.kernels.target import TILE
from seedbed.kernels.vectors import (
    as_doubles,
    as_floats,
    as_ints,
    count_from,
    double_tile,
    float_tile,
    greatest,
    least,
    load_tile,
    multiply_add,
    offset,
    on_stack,
    store,
    total,
)

#: The most rows and columns for which gains are first bounded in float32.
ROUGH_HEIGHT, _ROUGH_WIDTH = 1024, 256


class Columns(NamedTuple):
    """Cells as [tile, column, lane], by address. A last tile is filled up with its last row."""

    address: int  # or 0 for none
    item_size: int  # 4 if float32 holds every value, else 8
    width: int


@inlined
def turn_tile(rows: DenseRows, start: int, columns: Columns, first: int, cells: Any) -> None:
    """Write the tile that begins at row `start` where row `first`'s goes. `cells` holds a row."""
    floats = offset(as_floats(columns.address), first * rows.width)
    doubles = offset(as_doubles(columns.address), first * rows.width)
    for lane in range(TILE):
        copy_row(rows, min(start + lane, rows.height - 1), cells)
        for column in range(rows.width):
            if columns.item_size == 4:
                floats[column * TILE + lane] = cells[column]
            else:
                doubles[column * TILE + lane] = cells[column]


@shared
def turn_rows(rows: DenseRows, columns: Columns, piece: Piece) -> None:
    """The scratch holds a tile, with 4 more columns, in float32."""
    ids, panel = as_ints(on_stack(4 * TILE)), as_floats(piece.scratch)
    for start in range(piece.begin, piece.end, TILE):
        if not is_plain(rows):
            turn_tile(rows, start, columns, start, as_doubles(piece.scratch))
            continue
        store(ids, 0, least(count_from(start), rows.height - 1))
        load_panel(as_floats(rows.address), rows.width, ids, panel)
        for cell in range(0, TILE * rows.width, TILE):
            store(as_floats(columns.address), start * rows.width + cell, load_tile(panel, cell))


@inlined
def tile_squares(columns: Columns, start: int, point: Any, other: Any) -> tuple[Any, Any]:
    """The squared distances of the tile at row `start` to two points. One unused costs nothing."""
    first = second = double_tile(0.0)
    for column in range(columns.width):
        at = start * columns.width + column * TILE
        if columns.item_size == 4:
            line = double_tile(load_tile(as_floats(columns.address), at))
        else:
            line = load_tile(as_doubles(columns.address), at)
        gap, other_gap = line - point[column], line - other[column]
        first, second = multiply_add(gap, gap, first), multiply_add(other_gap, other_gap, second)
    return first, second


@helper
def bound_gains(
    columns: Columns,
    squares: Any,
    start: int,
    end: int,
    points: np.ndarray,
    candidates: np.ndarray,
    gains: np.ndarray,
) -> float:
    """Write to `gains` upper bounds on what each candidate would take off the rows' `squares`.

    Returns the most by which a bound can be over, or 0 if float32 cannot do the work.
    """
    width, cost = columns.width, float_tile(0.0)
    if columns.item_size != 4 or width > _ROUGH_WIDTH or end - start > ROUGH_HEIGHT:
        return 0.0
    near, trio = as_floats(on_stack(4 * ROUGH_HEIGHT)), as_floats(on_stack(12 * _ROUGH_WIDTH))
    for row in range(start, end, TILE):
        store(near, row - start, load_tile(squares, row))
        cost = cost + load_tile(near, row - start)
    # A row's gain is off by a share of its square, and a lane's sum takes one rounding a tile.
    margin = np.float64(total(cost)) * (width + ROUGH_HEIGHT // TILE + 16) * 2.0**-23
    if not 1e-30 < margin < 1e30:
        return 0.0
    for first in range(0, len(candidates), 3):
        for member in range(3):
            point = offset(points, candidates[min(first + member, len(candidates) - 1)] * width)
            for column in range(width):
                trio[3 * column + member] = point[column]
                if trio[3 * column + member] != point[column]:
                    return 0.0
        gain_a = gain_b = gain_c = float_tile(0.0)
        for row in range(start, end, TILE):
            a = b = c = load_tile(near, row - start)
            for column in range(width):
                line = load_tile(as_floats(columns.address), row * width + column * TILE)
                a = _less_square(a, line - trio[3 * column])
                b = _less_square(b, line - trio[3 * column + 1])
                c = _less_square(c, line - trio[3 * column + 2])
            gain_a, gain_b = gain_a + greatest(a, 0.0), gain_b + greatest(b, 0.0)
            gain_c = gain_c + greatest(c, 0.0)
        for member, gain in enumerate((total(gain_a), total(gain_b), total(gain_c))):
            gains[min(first + member, len(candidates) - 1)] = gain + margin
    return 2 * margin


@inlined
def _less_square(whole: Any, gap: Any) -> Any:
    return multiply_add(gap * -1.0, gap, whole)
