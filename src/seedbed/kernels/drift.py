"""What a move of the centres means for the bank and for the bounds."""

import numpy as np

from seedbed.kernels.jit import helper, kernel
from seedbed.kernels.nearest import GAP, LOCAL, OWN, RADIUS, Drift
from seedbed.kernels.rows import DenseRows, Points, distance
from seedbed.kernels.screen import DOWN, REACH, TINY, UP, Bank
from seedbed.kernels.vectors import as_doubles, as_longs, on_stack, root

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


@kernel
def plan_drift(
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


@kernel
def find_neighbours(
    centers: DenseRows, points: Points, scale: float, hidden: np.ndarray, drift: Drift
) -> None:
    """Tighten `drift` by the distances between centres: a far centre's move need not matter."""
    squares = as_doubles(on_stack(8 * (_NEIGHBOURS + 1)))
    nearest = as_longs(on_stack(8 * (_NEIGHBOURS + 1)))
    for center in range(centers.height):
        if hidden[center]:
            continue
        for rank in range(_NEIGHBOURS + 1):
            squares[rank], nearest[rank] = np.inf, -1
        for other in range(centers.height):
            square, rank = distance(centers, center, points, other), _NEIGHBOURS
            if square < squares[rank] and other != center and not hidden[other]:
                while rank > 0 and square < squares[rank - 1]:
                    squares[rank], nearest[rank] = squares[rank - 1], nearest[rank - 1]
                    rank -= 1
                squares[rank], nearest[rank] = square, other
        figures = drift.of_center[center]
        figures[LOCAL] = 0.0
        for rank in range(_NEIGHBOURS):
            if nearest[rank] >= 0:
                figures[LOCAL] = max(figures[LOCAL], drift.of_center[nearest[rank], OWN])
        figures[GAP] = min(root(squares[0]) * scale * DOWN - TINY, REACH)
        figures[RADIUS] = min(root(squares[_NEIGHBOURS]) * scale * DOWN - TINY, REACH)
