"""Rows turned into tiles of columns, so that exact distances are taken a tile at a time.

Where rows are narrow or few, measuring all of them this way is quicker than screening.
"""

from typing import Any, NamedTuple

from seedbed.kernels.jit import inlined
from seedbed.kernels.rows import DenseRows, copy_row
from seedbed.kernels.sharing import Piece, shared
from seedbed.kernels.target import TILE
from seedbed.kernels.vectors import (
    as_doubles,
    as_floats,
    double_tile,
    load_tile,
    multiply_add,
    offset,
)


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
    """The scratch holds a row in float64."""
    for start in range(piece.begin, piece.end, TILE):
        turn_tile(rows, start, columns, start, as_doubles(piece.scratch))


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
