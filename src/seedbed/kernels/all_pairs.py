"""Every distance from dense rows to centres, by float64 differences in register tiles."""

import numpy as np

from seedbed.kernels.rows import DenseRows, copy_row
from seedbed.kernels.sharing import Piece, shared
from seedbed.kernels.target import TILE
from seedbed.kernels.vectors import (
    as_doubles,
    bits,
    double_tile,
    load_tile,
    multiply_add,
    offset,
    root,
    store_first,
)

#: Rows that share each load of a tile of centres.
TOGETHER = 4 if TILE == 32 else 2


@shared
def tiled_distances(
    rows: DenseRows, table: np.ndarray, block: int, out: np.ndarray, piece: Piece
) -> bool:
    """`table[tile, column, lane]` holds the centres. True if every distance is finite.

    The scratch holds `block` rows, a multiple of TOGETHER, in float64.
    """
    width, count, finite = rows.width, out.shape[1], (1 << TILE) - 1
    staged = as_doubles(piece.scratch)
    for start in range(piece.begin, piece.end, block):
        height = min(block, piece.end - start)
        for row in range((height + TOGETHER - 1) // TOGETHER * TOGETHER):
            copy_row(rows, start + min(row, height - 1), offset(staged, row * width))
        for tile in range(len(table)):
            centers = offset(table, tile * width * TILE)
            for row in range(0, height, TOGETHER):
                cells = offset(staged, row * width)
                first = second = third = fourth = double_tile(0.0)
                for column in range(width):
                    line = load_tile(centers, column * TILE)
                    gap, other = line - cells[column], line - cells[width + column]
                    first, second = (
                        multiply_add(gap, gap, first),
                        multiply_add(other, other, second),
                    )
                    if TOGETHER == 4:
                        gap, other = (
                            line - cells[2 * width + column],
                            line - cells[3 * width + column],
                        )
                        third, fourth = (
                            multiply_add(gap, gap, third),
                            multiply_add(other, other, fourth),
                        )
                for place, squares in enumerate((first, second, third, fourth)):
                    if place < min(TOGETHER, height - row):
                        finite &= bits(squares < np.inf)
                        at = (start + row + place) * count + tile * TILE
                        store_first(out, at, root(squares), count - tile * TILE)
    return finite == (1 << TILE) - 1
