"""What a move of the centres means for the bank and for the bounds."""

from typing import Any

import numpy as np

from seedbed.kernels.columns import Columns, tile_squares, turn_tile
from seedbed.kernels.jit import as_helper, helper
from seedbed.kernels.nearest import GAP, LOCAL, OWN, RADIUS, Drift, find_nearest
from seedbed.kernels.rows import DenseRows
from seedbed.kernels.screen import DOWN, REACH, TINY, UP, Bank, fill_bank
from seedbed.kernels.sharing import Crew, Job, Piece, leading, stage
from seedbed.kernels.target import TILE
from seedbed.kernels.vectors import (
    address,
    as_doubles,
    as_floats,
    as_longs,
    count_from,
    float_tile,
    greatest,
    least,
    load_tile,
    offset,
    on_stack,
    root,
    store,
    where,
)

_NEIGHBOURS = 7
_MIX = 0x2545F4914F6CDD1D


@helper
def _repeats_earlier(centers: np.ndarray, center: int, table: np.ndarray) -> bool:
    """Look a centre up in a hash table of those before it, and enter it if it is new."""
    width, cells = centers.shape[1], as_longs(centers)
    code = 0
    for column in range(0, width, 1 + width // 64):
        code = ((code >> 29) ^ code ^ cells[center * width + column]) * _MIX
    place = (((code >> 32) ^ code) * _MIX >> 32) & (len(table) - 1)
    for _ in range(16):  # missing a repeat costs only time
        other = table[place]
        if other < 0:
            table[place] = center
            return False
        column = 0
        while column < width and cells[other * width + column] == cells[center * width + column]:
            column += 1
        if column == width:
            return True
        place = (place + 1) & (len(table) - 1)
    return False


@helper
def _plan_drift(
    centers: np.ndarray,
    shift: np.ndarray,
    scale: float,
    bank: Bank,
    slot_of: np.ndarray,
    hidden: np.ndarray,
    table: np.ndarray,
    stale: np.ndarray,
    drift: Drift,
) -> None:
    """Fill in `drift`, and mark in `stale` the slots that `fill_bank` must write.

    Parked centres are hidden from the screen. So are copies of an earlier centre: they can never
    win, but would tie on every row.
    """
    for place in range(len(table)):
        table[place] = -1
    for group in range(len(drift.of_group)):
        drift.of_group[group] = 0.0
    for center in range(len(centers)):
        hide = centers[center, 0] == np.inf or _repeats_earlier(centers, center, table)
        moved = np.inf if hide != hidden[center] else shift[center]
        slot, hidden[center] = slot_of[center], hide
        stale[slot] = 0 if moved == 0 else -1 if hide else 1
        own = moved * scale * UP + TINY
        figures = drift.of_center[center]
        figures[OWN], figures[LOCAL], figures[RADIUS], figures[GAP] = own, np.inf, 0.0, 0.0
        if not hide:
            group = slot >> bank.shift
            drift.of_group[group] = max(drift.of_group[group], own)


@stage
def _find_neighbours(
    centers: DenseRows, scale: float, hidden: np.ndarray, drift: Drift, piece: Piece
) -> None:
    """Tighten `drift` by the distances between centres: a far centre's move need not matter.

    The scratch holds a tile of centres and one more in float64, then a tile of floats for each.
    """
    nearest = as_floats(on_stack(4 * TILE * (_NEIGHBOURS + 2)))
    tile, width = Columns(piece.scratch, 8, centers.width), centers.width
    cells = offset(as_doubles(piece.scratch), TILE * width)
    squares = as_floats(offset(cells, width))
    for start in range(piece.begin, piece.end, TILE):
        turn_tile(centers, start, tile, 0, cells)
        for rank in range(_NEIGHBOURS + 1):
            store(nearest, rank * TILE, float_tile(np.inf))
        for other in range(centers.height):
            square = float_tile(np.inf)
            if not hidden[other]:
                point = offset(as_doubles(centers.address), other * width)
                square = float_tile(tile_squares(tile, 0, point, point)[0] * (scale * scale))
                square = where(count_from(start) == other, np.inf, square)
            store(squares, other * TILE, square)
            for rank in range(_NEIGHBOURS + 1):
                kept = load_tile(nearest, rank * TILE)
                store(nearest, rank * TILE, least(square, kept))
                square = greatest(square, kept)
        radius, local = load_tile(nearest, _NEIGHBOURS * TILE), float_tile(0.0)
        for other in range(centers.height):
            within = load_tile(squares, other * TILE) < radius
            local = where(within, greatest(local, drift.of_center[other, OWN]), local)
        store(nearest, TILE, local)
        for lane in range(min(TILE, piece.end - start)):
            if not hidden[start + lane]:
                figures = drift.of_center[start + lane]
                figures[LOCAL] = nearest[TILE + lane]
                figures[GAP] = min(root(nearest[lane]) * DOWN - TINY, REACH)
                figures[RADIUS] = min(root(nearest[_NEIGHBOURS * TILE + lane]) * DOWN - TINY, REACH)


_fill_bank = as_helper(fill_bank)


@leading
def follow_and_search(crew: Crew, job: Job, arguments: tuple[Any, ...]) -> bool:
    """Prepare the bank and the drift for centres that moved by `shift`, then `find_nearest`.

    `neighbour_cycles` is what `_find_neighbours` would cost, or 0 to go without.
    """
    search, shift, slot_of, hidden, table, stale, refill, neighbour_cycles = arguments
    _, points, screen, bank, _, drift, _, counts = search
    if job[0] == 0:
        coordinates, count = points.coordinates, len(shift)
        centers = DenseRows(address(coordinates), 8, count, search[0].width, 0, 0)
        _plan_drift(coordinates, shift, screen.scale, bank, slot_of, hidden, table, stale, drift)
        for center in range(count if refill else 0):
            stale[slot_of[center]] = -1 if hidden[center] else 1
        _fill_bank(centers, screen, bank, stale, crew[1])
        if neighbour_cycles:
            tiles = 0, count, TILE, neighbour_cycles
            _find_neighbours(crew, tiles, (centers, screen.scale, hidden, drift))
        counts[0] = counts[1] = 0
    return find_nearest(crew, job, search)
